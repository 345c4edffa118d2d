"""Click-through rates, lifts and the check of the split, from each arm's sums.

One user's clicks are not independent, so the interval takes users as the sampled units, not items
shown. Buckets of users are independent as users are, so the delta method over the buckets' sums
estimates the same variance. It also allows for a user who appears in two arms.
"""

import math
from collections.abc import Mapping

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys.experiments.revenue import PerUser, conversion, revenue_per_user
from recsys.experiments.sums import NO_PURCHASES, NOTHING, REVENUE_UNITS, Purchases, Sums
from recsys.settings.operations import Arm

_CONFIDENCE = 0.95
#: The p-value of the sample ratio mismatch test. It is low, since reports are read repeatedly.
_SPLIT_ALARM = 0.001
_FEWEST_CLICKING = 5


class ArmReport(Struct, frozen=True):
    arm: str
    users: int
    impressions: int
    clicks: int
    ctr: float | None
    #: Relative to the baseline: 0.1 is a rate 10% higher.
    lift: float | None
    #: The lift's 95% interval; None until a few users have clicked in both arms.
    interval: tuple[float, float] | None
    #: Whether the interval leaves out 0.
    significant: bool
    #: The arm's users who bought anything, and all that they spent, less refunds.
    buyers: int
    revenue: float
    conversion: PerUser
    revenue_per_user: PerUser


class ExperimentReport(Struct, frozen=True):
    experiment: str
    #: In the settings now, as opposed to known only from the logs.
    running: bool
    baseline: str
    #: The baseline first.
    arms: list[ArmReport]
    warning: str | None
    #: It was in the settings, and no longer is.
    ended: bool


def report(
    experiment: str,
    found: Mapping[str, Sums],
    planned: Mapping[str, Arm],
    purchases: Mapping[str, Purchases] | None = None,
    ended: bool = False,
) -> ExperimentReport:
    """The baseline is the arm called `control`, else the first planned, else the first by name."""
    names = sorted(dict.fromkeys([*planned, *sorted(found)]), key=lambda name: name != "control")
    sums = {name: found.get(name, NOTHING) for name in names}
    bought = {name: (purchases or {}).get(name, NO_PURCHASES) for name in names}
    baseline = names[0]
    arms = [_arm(baseline, sums[baseline], None, bought[baseline], None)] + [
        _arm(name, sums[name], sums[baseline], bought[name], bought[baseline]) for name in names[1:]
    ]
    users = {name: each.users for name, each in sums.items()}
    running, warning = bool(planned) and not ended, _split_warning(users, planned)
    return ExperimentReport(experiment, running, baseline, arms, warning, ended)


def _arm(
    name: str,
    sums: Sums,
    baseline: Sums | None,
    bought: Purchases,
    baseline_bought: Purchases | None,
) -> ArmReport:
    shown, clicked = int(sums.shown.sum()), int(sums.clicked.sum())
    lift = interval = None
    if shown and baseline and baseline.clicked.any():
        ratio = clicked / shown * int(baseline.shown.sum()) / int(baseline.clicked.sum())
        lift = ratio - 1
        if (margin := _margin(sums, baseline)) is not None:
            interval = ratio * math.exp(-margin) - 1, ratio * math.exp(margin) - 1
    significant = interval is not None and not interval[0] <= 0 <= interval[1]
    rate = clicked / shown if shown else None
    return ArmReport(
        *(name, sums.users, shown, clicked, rate, lift, interval, significant),
        buyers=int(bought.buyers.sum()),
        revenue=float(bought.revenue.sum()) / REVENUE_UNITS,
        conversion=conversion(bought, baseline_bought),
        revenue_per_user=revenue_per_user(bought, baseline_bought),
    )


def _margin(arm: Sums, baseline: Sums) -> float | None:
    """Half the width of the interval of the logarithm of the ratio of the two rates."""
    clicking = min(np.count_nonzero(arm.clicked), np.count_nonzero(baseline.clicked))
    if clicking < _FEWEST_CLICKING:
        return None
    from scipy.special import stdtrit

    def influence(sums: Sums) -> NDArray[np.float64]:
        surplus = sums.clicked / sums.clicked.sum() - sums.shown / sums.shown.sum()
        # A bucket pulls the rate towards itself, which hides part of a heavy user's surplus.
        return np.asarray(surplus / np.sqrt(1 - sums.shown / sums.shown.sum()))

    error = np.linalg.norm(influence(arm) - influence(baseline))
    return float(stdtrit(clicking - 1, (1 + _CONFIDENCE) / 2) * error)


def _split_warning(users: Mapping[str, int], planned: Mapping[str, Arm]) -> str | None:
    if planned and (strays := [name for name in users if name not in planned]):
        return f"the split has changed: the settings lack arms of the logs ({', '.join(strays)})"
    counts = np.array(list(users.values()))
    shares = np.array([planned[name].share if planned else 1 for name in users], float)
    shares /= shares.sum()
    expected = shares * counts.sum()
    if len(counts) < 2 or expected.min() < 5:  # Too few for the chi-squared test.
        return None
    from scipy.special import chdtrc

    if chdtrc(len(counts) - 1, ((counts - expected) ** 2 / expected).sum()) >= _SPLIT_ALARM:
        return None

    def split(parts: NDArray[np.float64]) -> str:
        return " : ".join(f"{100 * part:.1f}" for part in parts)

    return (
        f"the split is off: users are divided {split(counts / counts.sum())}, where"
        f" {split(shares)} is {'planned' if planned else 'assumed'}. Unless that is intended,"
        " find the cause before you trust the lift"
    )
