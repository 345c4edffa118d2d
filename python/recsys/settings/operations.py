"""The `[schedule]` section, and the `[experiments.NAME]` sections."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from cronsim import CronSim, CronSimError
from msgspec import Meta, Struct

from recsys.errors import InputError
from recsys.settings.placements import Placement
from recsys.settings.ranking import Ranking

OFF = "off"
#: The most items that an export gives a user.
MAX_EXPORT_N = 1000
_NAME = re.compile(r"[\w.-]{1,30}")
#: An event's `variant` names an arm of each, in at most 512 characters.
_MOST_EXPERIMENTS = 8


class Schedule(Struct, frozen=True, forbid_unknown_fields=True):
    """When `recsys up` does its periodic work: cron expressions in TIMEZONE, or "off"."""

    train: str = "0 3 * * *"
    export: str = "0 5 * * *"
    #: Destinations of `recsys export`. Without one, nothing is exported.
    export_to: str | tuple[str, ...] = ()
    export_n: Annotated[int, Meta(ge=1, le=MAX_EXPORT_N)] = 10
    hidden: str = "* * * * *"
    #: A SQL table or a file that lists the items to hide.
    hidden_from: str | None = None

    def __post_init__(self) -> None:
        for task in ("train", "export", "hidden"):
            if (cron := getattr(self, task)) != OFF:
                try:
                    if len(cron.split()) != 5:  # CronSim would read a sixth field as seconds.
                        raise CronSimError("it must have five fields")
                    CronSim(cron, datetime.now(UTC))
                except CronSimError as error:
                    raise ValueError(
                        f"{task} = {cron!r}: {str(error).lower()}; write minute, hour, day, month"
                        f' and weekday, as in "0 3 * * *", or "{OFF}"'
                    ) from None

    @property
    def destinations(self) -> tuple[str, ...]:
        return (self.export_to,) if isinstance(self.export_to, str) else self.export_to

    @property
    def crons(self) -> dict[str, str]:
        """The tasks that are on."""
        needs = {"train": True, "export": self.export_to, "hidden": self.hidden_from}
        wanted = {task: getattr(self, task) for task, given in needs.items() if given}
        return {task: cron for task, cron in wanted.items() if cron != OFF}


class Arm(Struct, frozen=True, forbid_unknown_fields=True):
    #: Its part of the users, relative to the shares of the other arms.
    share: Annotated[float, Meta(gt=0, le=1e9)] = 1
    #: What it changes in `[ranking]`.
    ranking: dict[str, str | int | float] = {}
    #: What it changes in `[placements.NAME]`, by name.
    placements: dict[str, dict[str, Any]] = {}


#: Experiment -> arm -> its settings.
Experiments = Mapping[str, Mapping[str, Arm]]


def check_experiments(
    experiments: Experiments, ranking: Ranking, placements: Mapping[str, Placement]
) -> None:
    if len(experiments) > _MOST_EXPERIMENTS:
        raise ValueError(f"at most {_MOST_EXPERIMENTS} experiments can run at once")
    owners: dict[str, str] = {}
    for experiment, arms in experiments.items():
        if len(arms) < 2:
            raise ValueError(f"experiments.{experiment} needs at least two arms")
        for name in (experiment, *arms):
            if not _NAME.fullmatch(name):
                raise ValueError(
                    f"{name!r} cannot name an experiment or an arm: use up to 30 letters, digits,"
                    " dots, dashes and underscores"
                )
        for name, arm in arms.items():
            try:
                ranking.overridden(arm.ranking)
                for placement, changes in arm.placements.items():
                    if placement not in placements:
                        raise InputError(f"there is no placement {placement!r}")
                    placements[placement].overridden(changes).check(ranking)
            except InputError as error:
                raise ValueError(f"experiments.{experiment}.{name}: {error}") from None
            saved = [
                f"placements.{p}.{field}" for p, each in arm.placements.items() for field in each
            ]
            for field in (*arm.ranking, *saved):
                if (owner := owners.setdefault(field, experiment)) != experiment:
                    raise ValueError(
                        f"the experiments {owner} and {experiment} both change {field},"
                        " and every user is in both"
                    )
