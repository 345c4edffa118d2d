"""A/B tests of revenue on generated purchases, without Redis."""

import numpy as np

from recsys.experiments.report import report
from recsys.experiments.sums import BUCKETS, REVENUE_UNITS, Purchases
from recsys.settings.operations import Arm

ORDER_VALUES = {
    "log-normal, sigma 1": lambda rng, count: rng.lognormal(3, 1, count),
    "log-normal, sigma 2": lambda rng, count: rng.lognormal(3, 2, count),
    "Pareto, index 1.5": lambda rng, count: 10 * (1 + rng.pareto(1.5, count)),
}


def revenue_trial(seed, users, values, share=0.5, lift=0.0):
    """The arm that has this `share` of the users, whose orders are worth `lift` more.

    One user in twenty buys, twice on average.
    """
    rng = np.random.default_rng(seed)
    orders = (rng.random(users) < 0.05) * rng.geometric(0.5, users)
    buyers = np.repeat(np.arange(users), orders)
    other, bucket = rng.random(users) < share, rng.integers(BUCKETS, size=users)
    spent = np.bincount(buyers, ORDER_VALUES[values](rng, len(buyers)), users) * (1 + lift * other)

    def purchases(mine):
        measures = np.ones(users), orders > 0, spent * REVENUE_UNITS
        return Purchases(*(np.bincount(bucket[mine], each[mine], BUCKETS) for each in measures))

    found = {"control": purchases(~other), "other": purchases(other)}
    return report("trial", {}, dict.fromkeys(found, Arm()), found).arms[1]
