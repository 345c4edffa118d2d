"""How many users acted on each item lately, at every half-life at once."""

from typing import get_args

import numpy as np

from recsys.serve.items import NO_ROWS, Items, Numbers, Rows, distinct, grown
from recsys.settings.ranking import HalfLife

HALF_LIVES: tuple[HalfLife, ...] = get_args(HalfLife)
_DAY = 86400
_SECONDS = np.array([300, 1800, 3 * 3600, _DAY, 7 * _DAY, 60 * _DAY, 3650 * _DAY], np.float64)
_DAILY = HALF_LIVES.index("1d")
_LEADERS, _ORDERS = 120, 64


class Popularity:
    """A count is kept as log2(Σ 2^(time / half-life)).

    That never overflows, needs no rewriting as time passes, and ignores the order of arrival.
    Counts are read as of the newest action and not the wall clock, so an old log still ranks.
    """

    def __init__(self, items: Items) -> None:
        self._items = items
        self._levels: Numbers = np.zeros((0, len(_SECONDS)))
        self._leaders: Rows = np.zeros((len(_SECONDS), 0), np.intp)
        self._pool = NO_ROWS
        self._orders: dict[bytes, Rows] = {}
        self._touched: list[Rows] = []
        self.now = -1e18
        self.grow()

    def grow(self) -> None:
        self._levels = grown(self._levels, len(self._items.luck), -np.inf)

    def observe(self, rows: Rows, times: Numbers) -> None:
        for column, seconds in enumerate(_SECONDS):
            np.logaddexp2.at(self._levels[:, column], rows, times / seconds)
        self.now = max(self.now, float(times.max()))
        self._touched.append(rows)
        if len(self._touched) > 100:
            self._settle()

    def logs(self, rows: Rows) -> Numbers:
        """log2 of the decayed counts: a column for each half-life."""
        return self._levels.take(rows, axis=0) - self.now / _SECONDS

    def signals(self, rows: Rows) -> Numbers:
        """log(1 + count) for each half-life, then the share of the count that is a day old."""
        # Below the floor a count is as good as 0, and exp2 leaves its fast path.
        counts = np.exp2(np.maximum(self.logs(rows), -60, dtype=np.float32))
        rising = counts[:, _DAILY : _DAILY + 1] / (counts[:, -1:] + 5)
        return np.concatenate([np.log1p(counts), rising], axis=1, dtype=np.float64)

    def counted(self, rows: Rows) -> Rows:
        """Those that anyone has acted on."""
        return rows[self._levels[:, -1].take(rows) > -np.inf]

    def best(self, rows: Rows, weights: Numbers, count: int) -> Rows:
        """Those with the highest weighted signals, best first."""
        return rows.take(self._items.best(rows, self.signals(rows) @ weights, count))

    def leaders_at(self, column: int) -> Rows:
        """The top items of one half-life, in no order."""
        self._settle()
        rows: Rows = self._leaders[column]
        return rows

    def leaders_by(self, weights: Numbers) -> Rows:
        """The top items of every half-life, best first by their weighted signals."""
        self._settle()
        if (key := weights.tobytes()) not in self._orders:
            if len(self._orders) >= _ORDERS:
                self._orders.clear()
            self._orders[key] = self.best(self._pool, weights, len(self._pool))
        return self._orders[key]

    def _settle(self) -> None:
        if self._touched:
            # Decay keeps the order, so only an item that was acted on can join the leaders.
            rows = distinct(np.concatenate([self._pool, *self._touched]))
            costs = -(self.logs(rows).T + self._items.luck.take(rows))
            self._leaders = rows.take(
                costs.argpartition(min(_LEADERS, len(rows) - 1))[:, :_LEADERS]
            )
            self._pool, self._touched = distinct(self._leaders.flatten()), []
            self._orders.clear()
