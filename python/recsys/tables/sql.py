"""Connections to SQL databases, with errors that name the fix and never show a password."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from recsys.errors import InputError, RecsysError, UnavailableError

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

# What a URL that names no driver gets. The `sql` extra installs these.
_DRIVERS = {
    "sqlite": "sqlite",
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_SCHEME = re.compile(r"([a-z]+)(\+\w+)?://")
_PASSWORD = re.compile(r"(://[^:/]*):.*@", re.DOTALL)
_SECRET_OPTION = re.compile(r"(?i)([?&][\w-]*(?:pass|pwd|secret|token|key|sig|cred)[\w-]*=)[^&]*")
_INSTALL = 'in the project\'s folder, run: pip install ".[sql]"'


def is_database(url: str) -> bool:
    """Whether this is one of the known databases, or any other written `dialect+driver://`."""
    match = _SCHEME.match(url)
    if match is None or match[1].startswith("redis"):
        return False
    return match[1] in _DRIVERS or match[2] is not None


def redact(url: str) -> str:
    """Any URL, fit for a message."""
    return _PASSWORD.sub(r"\1:***@", _SECRET_OPTION.sub(r"\1***", url))


@contextmanager
def connect(url: str) -> Iterator["Connection"]:
    """A SQLAlchemy connection. Database errors inside the block come out as ours."""
    engine = _engine(url)
    from sqlalchemy.exc import SQLAlchemyError

    def explain(error: Exception) -> str:
        # The driver's own error leaves out the statement and its rows.
        reason = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return f"{redact(url)}: {reason}"

    try:
        connection = engine.connect()
    except (SQLAlchemyError, TypeError) as error:  # A driver's TypeError is an unknown option.
        raise UnavailableError(f"cannot connect to {explain(error)}") from None
    try:
        with connection:
            yield connection
    except (SQLAlchemyError, engine.dialect.loaded_dbapi.Error) as error:
        raise RecsysError(explain(error)) from None


def _engine(url: str) -> "Engine":
    try:
        import sqlalchemy
    except ImportError:
        raise RecsysError(f"SQL databases need the sql extra; {_INSTALL}") from None
    try:
        parsed = sqlalchemy.make_url(url)
        if "@" in (parsed.host or ""):  # Part of the password would be looked up, and shown.
            raise InputError(f"{redact(url)}: write the @ in the password as %40")
        parsed = parsed.set(drivername=_DRIVERS.get(parsed.drivername, parsed.drivername))
        return sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.NullPool)
    except InputError:
        raise
    except ImportError as error:
        fix = f"run: pip install {error.name}" if "+" in url.partition(":")[0] else _INSTALL
        raise RecsysError(f"the database driver {error.name} is not installed; {fix}") from None
    except (sqlalchemy.exc.ArgumentError, ValueError):
        example = "postgresql://user:password@host/database"
        raise InputError(f"{redact(url)} is not a database URL such as {example}") from None
