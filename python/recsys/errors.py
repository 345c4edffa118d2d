"""Errors that a user can act on. The command line prints these without a traceback."""


class RecsysError(Exception):
    """The root of our errors; the message names the cause and, where there is one, the fix."""


class SettingsError(RecsysError):
    """A setting is unknown or has a bad value."""


class InputError(RecsysError, ValueError):
    """A record, file or request cannot be read."""


class ConflictError(InputError):
    """A request contradicts an earlier one."""


class NothingToLearnError(InputError):
    """History holds nothing that this kind of model learns from."""


class LogError(RecsysError):
    """A log cannot be read without skipping or repeating records."""


class MissingLogError(LogError):
    """The file or topic that a setting names does not exist."""


class StoreError(RecsysError):
    """Redis is unsafe to write to, or holds something that we did not put there."""


class UnavailableError(RecsysError):
    """A server cannot be reached now; trying again later may work."""


class MissingExtraError(RecsysError):
    """An optional dependency is not installed."""

    def __init__(self, what: str, extra: str) -> None:
        fix = f'in the project\'s folder, run: pip install ".[{extra}]"'
        super().__init__(f"{what} needs the {extra} extra; {fix}")


def plain_message(error: Exception) -> str:
    """A decoding error's text, with msgspec's `$.field` as the user wrote it."""
    return str(error).replace("`$.", "`")
