"""Conversion and revenue per user, over all of an arm's users, and their lifts.

Order values have heavy tails. An arm that lacks a large order then has both a low mean and a low
variance, so a test with each arm's own variance raises false alarms, above all in a small arm.
The variance is therefore pooled over both arms, as it would be by shuffling users between them.
"""

import math

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys.experiments.sums import REVENUE_UNITS, Purchases

#: For an interval of 95%.
_Z = 1.96
_FEWEST_BUYERS = 5


class PerUser(Struct, frozen=True):
    """A mean over an arm's users."""

    mean: float | None
    #: Relative to the baseline: 0.1 is a mean 10% higher.
    lift: float | None = None
    #: The lift's 95% interval; None until a few users have bought in both arms.
    interval: tuple[float, float] | None = None
    #: Whether the interval leaves out 0.
    significant: bool = False


def conversion(arm: Purchases, baseline: Purchases | None) -> PerUser:
    """The share of users who bought."""
    return _compared(arm, baseline, "buyers", 1)


def revenue_per_user(arm: Purchases, baseline: Purchases | None) -> PerUser:
    return _compared(arm, baseline, "revenue", REVENUE_UNITS)


def _compared(arm: Purchases, baseline: Purchases | None, measure: str, unit: int) -> PerUser:
    if not (users := float(arm.users.sum())):
        return PerUser(None)
    mine: NDArray[np.float64] = getattr(arm, measure) / unit
    mean = float(mine.sum()) / users
    if baseline is None or not (theirs := getattr(baseline, measure) / unit).any():
        return PerUser(mean)
    others = float(baseline.users.sum())
    base = float(theirs.sum()) / others
    lift = mean / base - 1
    if min(arm.buyers.sum(), baseline.buyers.sum()) < _FEWEST_BUYERS:
        return PerUser(mean, lift)
    pooled = (mean * users + base * others) / (users + others)
    residuals = np.append(mine - pooled * arm.users, theirs - pooled * baseline.users)
    margin = _Z * float(np.linalg.norm(residuals)) / math.sqrt(users * others) / base
    return PerUser(mean, lift, (max(lift - margin, -1), lift + margin), abs(lift) > margin)
