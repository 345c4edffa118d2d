"""A/B tests on generated traffic, without Redis: the same visits, split again and again."""

from functools import cache

import numpy as np

from recsys.demo.generate import News
from recsys.experiments import assign
from recsys.experiments.report import report
from recsys.experiments.sums import BUCKETS, Sums, place
from recsys.settings.operations import Arm

ARMS = {"control": Arm(), "other": Arm()}


@cache
def _buckets(readers):
    return np.array([place(str(reader)).bucket for reader in range(readers)])


def sums(members, shown, clicked):
    """An arm's sums, from a mask of its readers and every reader's counts."""
    buckets = _buckets(len(members))[members]
    totals = (np.bincount(buckets, each[members], BUCKETS).astype(int) for each in (shown, clicked))
    return Sums(np.count_nonzero(shown[members]), *totals)


def trial(seed, readers, visits, lift=0.0):
    """The report on one generated site, whose readers in the arm `other` click `lift` more."""
    news, rng = News(seed, readers=readers, articles=200), np.random.default_rng([seed, 1])
    experiment = {f"trial-{seed}": ARMS}
    other = np.array([assign(experiment, str(r)).variant.endswith("other") for r in range(readers)])
    visitors = news.visitors(visits, rng)
    lists = news.lists(visitors, news.start + 3600, rng)
    rates = news.click_rates(visitors, lists) * (1 + lift * other[visitors, None])
    shown = np.bincount(visitors, (lists >= 0).sum(axis=1), readers)
    clicked = np.bincount(visitors, (rng.random(lists.shape) < rates).sum(axis=1), readers)
    found = {"control": sums(~other, shown, clicked), "other": sums(other, shown, clicked)}
    return report("trial", found, ARMS)


def naive_alarm(found):
    """What a test that takes each item shown as independent would say."""
    a, b = found.arms
    variance = sum(arm.ctr * (1 - arm.ctr) / arm.impressions for arm in (a, b))
    return abs(a.ctr - b.ctr) > 1.96 * variance**0.5
