"""From a placement's name, a user and a caller's options to the request that is answered."""

from typing import Any

from recsys.errors import InputError, SettingsError
from recsys.events.actions import vocabulary
from recsys.experiments.assignment import assign, placement_changes
from recsys.serve.popular import counted_action
from recsys.serve.request import Request
from recsys.settings import Settings
from recsys.settings.placements import Placement


class UnknownPlacementError(InputError):
    """No placement has that name."""


def named(settings: Settings, name: str) -> Placement:
    if name not in settings.placements:
        known = ", ".join(settings.placements) or "none: they come from ./recsys.toml, at the start"
        raise UnknownPlacementError(
            f"there is no placement {name!r:.60}; the settings have {known}"
        )
    return settings.placements[name]


def for_user(settings: Settings, name: str, user: str | None) -> tuple[Placement, str | None]:
    """The placement as the user's arms change it, and the variant that names those arms."""
    placement = named(settings, name)
    if user is None or not settings.experiments:
        return placement, None
    variant, ranking = assign(settings.experiments, user, name)
    changes = variant and placement_changes(settings.experiments, variant, name)
    if ranking:
        placement = placement.overridden({"ranking": ranking})
    return placement.overridden(changes) if changes else placement, variant


def as_request(placement: Placement, given: dict[str, Any]) -> Request:
    """The caller's options replace the saved ones, but `filter` and `exclude` add to them."""
    saved = placement.request_options
    given = {name: value for name, value in given.items() if value is not None}
    request = Request(**saved | given)
    if placement.filter and given.get("filter"):
        # On its own first, so that it cannot close the parenthesis and undo the saved filter.
        _parse(given["filter"], "filter")
        request.filter = f"({request.filter}\n) AND ({placement.filter}\n)"
    if placement.exclude and "exclude" in given:
        request.exclude = [*placement.exclude, *(request.exclude or ())]
    if placement.var and "var" in given:
        request.var = Request(var=placement.var | given["var"]).var
    if placement.ranking and "ranking" in given:
        request.ranking = placement.ranking | given["ranking"]
    if placement.list != "recommendations":
        request.ranking = {**(request.ranking or {}), "source": None}
    return request


def check_requests(settings: Settings) -> None:
    """Raise SettingsError for what the settings alone cannot see, such as bad SQL."""
    versions = {f"placements.{name}": each for name, each in settings.placements.items()}
    for experiment, arms in settings.experiments.items():
        for arm_name, arm in arms.items():
            for name, changes in arm.placements.items():
                where = f"experiments.{experiment}.{arm_name}.placements.{name}"
                versions[where] = settings.placements[name].overridden(changes)
    for where, placement in versions.items():
        try:
            as_request(placement, {})
            counted_action(placement.action, vocabulary(settings))
            _parse(placement.filter, "filter")
            _parse(placement.boost, "boost")
        except InputError as error:
            raise SettingsError(f"bad setting: {where}: {error}") from None


def _parse(expression: str | None, label: str) -> None:
    if expression:
        from recsys.serve.expressions.syntax import parse  # Loads sqlglot.

        parse(expression, label)
