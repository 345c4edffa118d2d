"""How many users acted on each item lately, at every half-life at once."""

from array import array
from typing import get_args

import numpy as np

from recsys.kernels import popularity_signals
from recsys.serve.state.item_rows import ItemRows, Numbers, Rows, grown
from recsys.settings.ranking import HalfLife

HALF_LIVES: tuple[HalfLife, ...] = get_args(HalfLife)
_DAY = 86400
_SECONDS = np.array([300, 1800, 3 * 3600, _DAY, 7 * _DAY, 60 * _DAY, 3650 * _DAY], np.float64)
_DAILY = HALF_LIVES.index("1d")
#: Added to an item's longest count, so that a few users do not make it a rising one.
_PRIOR = 5


class Popularity:
    """A count is kept as log2(Σ 2^(time / half-life)).

    That never overflows, needs no rewriting as time passes, and ignores the order of arrival.
    Counts are read as of the newest action and not the wall clock, so an old log still ranks.
    """

    def __init__(self, items: ItemRows) -> None:
        self.items = items
        self._levels: Numbers = np.zeros((0, len(_SECONDS)))
        #: By row: the time of the first action on it.
        self.firsts: Numbers = np.zeros(0)
        #: The row of each action, in order of arrival.
        self.touched = array("i")
        self.now = -1e18
        self._now_levels = self.now / _SECONDS
        self.grow()

    def grow(self) -> None:
        self._levels = grown(self._levels, len(self.items.tie_breaker), -np.inf)
        self.firsts = grown(self.firsts, len(self._levels), np.inf)

    def observe(self, rows: Rows, times: Numbers) -> None:
        for column, seconds in enumerate(_SECONDS):
            np.logaddexp2.at(self._levels[:, column], rows, times / seconds)
        np.minimum.at(self.firsts, rows, times)
        self.now = max(self.now, float(times.max()))
        self._now_levels = self.now / _SECONDS
        self.touched.frombytes(rows.astype(np.int32).tobytes())

    def logs(self, rows: Rows) -> Numbers:
        """log2 of the decayed counts: a column for each half-life."""
        return self._levels.take(rows, axis=0) - self._now_levels

    def totals(self, rows: Rows) -> Numbers:
        """The counts at the longest half-life."""
        totals: Numbers = np.exp2(self._levels[rows, -1] - self.now / _SECONDS[-1])
        return totals

    def signals(self, rows: Rows) -> Numbers:
        """log(1 + count) for each half-life, then the share of the count that is a day old.

        One user is no trend, so all but the longest count leave one out. Otherwise the first click
        after a quiet night would be the most popular thing on the site.
        """
        return popularity_signals(self._levels, self._now_levels, _DAILY, _PRIOR, rows)

    def counted(self, rows: Rows) -> Rows:
        """Those that anyone has acted on."""
        return rows.compress(self._levels[rows, -1] > -np.inf)

    def best(self, rows: Rows, weights: Numbers, count: int) -> Rows:
        """Those with the highest weighted signals, best first."""
        return rows.take(self.items.best(rows, self.signals(rows) @ weights, count))
