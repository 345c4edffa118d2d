"""Putting users into arms, and the `variant` text that records it.

A variant is `EXPERIMENT:ARM` for each experiment, joined by commas. Any other text, such as a
log's own `C2`, is an arm of the experiment called `variant`.
"""

import hashlib
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from recsys.settings.operations import Arm, Experiments

UNNAMED = "variant"


class Assignment(NamedTuple):
    #: None when no experiment runs.
    variant: str | None
    #: What the user's arms change in `[ranking]`.
    ranking: dict[str, str | int | float]


def assign(experiments: Experiments, user: str, placement: str | None = None) -> Assignment:
    """The user's arm in every experiment. It depends on the names and the shares alone.

    An experiment that changes only other placements is left out, so that this list's clicks do not
    dilute its figures.
    """
    labels, ranking = [], {}
    for experiment, arms in experiments.items():
        changed = {name for each in arms.values() for name in each.placements}
        if changed and placement not in changed and not any(a.ranking for a in arms.values()):
            continue
        arm = _arm(experiment, arms, user)
        labels.append(arm if experiment == UNNAMED else f"{experiment}:{arm}")
        ranking.update(arms[arm].ranking)
    return Assignment(",".join(labels) or None, ranking)


def placement_changes(experiments: Experiments, variant: str, placement: str) -> dict[str, Any]:
    """What the arms of a variant from `assign` change in a placement."""
    arms = (experiments[experiment][arm] for experiment, arm in arms_of(variant).items())
    return {
        name: value for arm in arms for name, value in arm.placements.get(placement, {}).items()
    }


def arms_of(variant: str) -> dict[str, str]:
    """Experiment -> arm."""
    parts = [part.rpartition(":") for part in variant.split(",")]
    found = {experiment or UNNAMED: arm for experiment, _, arm in parts if arm}
    return found if len(found) == len(parts) else {UNNAMED: variant}


def _arm(experiment: str, arms: Mapping[str, Arm], user: str) -> str:
    # Each arm draws a waiting time at the rate of its share, and the first wins. So the order of
    # the arms does not matter, and raising an arm's share moves no user out of it.
    def wait(arm: str) -> float:
        text = f"{experiment}:{arm}:{user}".encode(errors="surrogatepass")
        draw = int.from_bytes(hashlib.blake2b(text, digest_size=6).digest())
        return -math.log((draw + 0.5) / 2**48) / arms[arm].share

    return min(arms, key=wait)
