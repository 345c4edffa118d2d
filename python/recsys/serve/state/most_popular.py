"""The most popular items, kept up without looking at the others."""

import numpy as np

from recsys.kernels import union
from recsys.serve.state.item_rows import NO_ROWS, Mask, Numbers, Rows
from recsys.serve.state.popularity import HALF_LIVES, Popularity

_KEPT, _ORDERS = 120, 64


class MostPopular:
    """Of the whole site, or of the `eligible` items."""

    def __init__(self, popularity: Popularity, eligible: Mask | None = None) -> None:
        self._popularity, self._eligible = popularity, eligible
        self._top: Rows = np.zeros((len(HALF_LIVES), 0), np.intp)
        self._pool = NO_ROWS
        self._orders: dict[bytes, Rows] = {}
        self._settled = 0
        if eligible is not None:
            self._settled = len(popularity.touched)
            self._admit(popularity.counted(np.flatnonzero(eligible)))

    def at(self, column: int) -> Rows:
        """The top items of one half-life, in no order."""
        self.settle()
        rows: Rows = self._top[column]
        return rows

    def by(self, weights: Numbers) -> Rows:
        """The top items of every half-life, best first by their weighted signals."""
        self.settle()
        if (key := weights.tobytes()) not in self._orders:
            if len(self._orders) >= _ORDERS:
                self._orders.clear()
            self._orders[key] = self._popularity.best(self._pool, weights, len(self._pool))
        return self._orders[key]

    def follow(self, joined: Rows) -> bool:
        """Take in a change of `eligible`. False if too many of the top have left it."""
        assert self._eligible is not None
        if len(counted := self._popularity.counted(joined)):
            self._admit(counted)
        return int(np.count_nonzero(~self._eligible.take(self._pool))) < _KEPT // 4

    def settle(self, beyond: int = 0) -> None:
        """Take in the actions since the last time, if there are more than `beyond`."""
        touched = self._popularity.touched
        if len(touched) > self._settled + beyond:
            # Decay keeps the order, so only an item that was acted on can join the top.
            rows = np.frombuffer(touched[self._settled :], np.int32).astype(np.intp)
            self._settled = len(touched)
            self._admit(rows if self._eligible is None else rows[self._eligible.take(rows)])

    def _admit(self, rows: Rows) -> None:
        self._orders.clear()
        if len(rows):
            rows = union([self._pool, rows])
            costs = -(self._popularity.logs(rows).T + self._popularity.items.tie_breaker.take(rows))
            places = costs.argpartition(min(_KEPT, len(rows) - 1))[:, :_KEPT]
            self._top = rows.take(places)
            self._pool = union([self._top.ravel()])
