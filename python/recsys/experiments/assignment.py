"""Putting users into arms, and the `variant` text that records it.

A variant is `EXPERIMENT:ARM` for each experiment, joined by commas. Any other text, such as a
log's own `C2`, is an arm of the experiment called `variant`.
"""

import hashlib
import math
from collections.abc import Mapping
from typing import NamedTuple

from recsys.settings.operations import Arm, Experiments

UNNAMED = "variant"


class Assignment(NamedTuple):
    #: None when no experiment runs.
    variant: str | None
    #: What the user's arms change in `[ranking]`.
    ranking: dict[str, str | int | float]


def assign(experiments: Experiments, user: str) -> Assignment:
    """The user's arm in every experiment. It depends on the names and the shares alone."""
    labels, ranking = [], {}
    for experiment, arms in experiments.items():
        arm = _arm(experiment, arms, user)
        labels.append(arm if experiment == UNNAMED else f"{experiment}:{arm}")
        ranking.update(arms[arm].ranking)
    return Assignment(",".join(labels) or None, ranking)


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
