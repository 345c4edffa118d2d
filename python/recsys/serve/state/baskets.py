"""Baskets: which items are bought together. The lines of an order are a set, in no order."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from recsys.serve.state.item_rows import NO_ROWS, ItemRows, Numbers, Rows
from recsys.serve.state.popularity import Popularity

#: A basket counts half after this many seconds.
HALF_LIFE = 90 * 86400
#: A basket with more lines is a restock, and says nothing about what goes together.
MAX_LINES = 200
#: An item's neighbours come from its last so many baskets, and this many of them are kept.
_BASKETS, _NEIGHBOURS = 500, 200
#: How many of each item's last baskets are searched for those that it shares with another.
_SEARCHED = 2000
#: Added to an item's total of basket weights, so that a single basket is weak evidence.
_PRIOR = 0.2
#: The items whose neighbours are cached, at 3 KB each.
_CACHED = 10_000


class Baskets:
    def __init__(self, items: ItemRows) -> None:
        self._items = items
        #: The decayed count of each item's baskets. Unlike popularity, it counts a user's repeats.
        self.orders = Popularity(items)
        self._numbers: dict[int, int] = {}
        #: By a basket's number: its rows, and its time.
        self._lines: list[array[int]] = []
        self._times = array("d")
        #: By row: the numbers of its baskets.
        self._of_item: defaultdict[int, array[int]] = defaultdict(partial(array, "i"))
        self._neighbours: dict[int, tuple[Rows, Numbers]] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def observe(
        self, baskets: Sequence[Hashable], rows: Sequence[int], times: Sequence[float]
    ) -> list[bool]:
        """Take in purchases, oldest first. For each, whether it is the only line of its basket."""
        numbers, added = [], []
        for at, (basket, row, time) in enumerate(zip(baskets, rows, times, strict=True)):
            number = self._numbers.setdefault(hash(basket), len(self._lines))
            if number == len(self._lines):
                self._lines.append(array("i"))
                self._times.append(time)
            lines = self._lines[number]
            if len(lines) <= MAX_LINES and row not in lines:
                lines.append(row)
                self._of_item[row].append(number)
                added.append(at)
            numbers.append(number)
        if added:
            self.orders.observe(np.take(rows, added), np.take(times, added))
        if self._neighbours:
            for number in set(numbers):
                for row in self._lines[number]:
                    self._neighbours.pop(row, None)
        return [len(self._lines[number]) == 1 for number in numbers]

    def neighbours(self, row: int) -> tuple[Rows, Numbers]:
        """The items most bought with this one, and the weighted share of its baskets with each.

        A basket weighs 1 / its size, decayed from the item's latest basket. So the shares change
        only when one of the item's own baskets does, and can be cached until then.
        """
        if row not in self._of_item:
            return NO_ROWS, np.zeros(0)
        if (found := self._neighbours.get(row)) is None:
            if len(self._neighbours) >= _CACHED:
                self._neighbours.clear()
            found = self._neighbours[row] = self._count(self._of_item[row], [row])
        return found

    def with_several(self, rows: Sequence[int]) -> tuple[Rows, Numbers]:
        """Like `neighbours`, from the baskets that hold at least two of these items."""
        joined = b"".join([self._of_item[row][-_SEARCHED:] for row in rows if row in self._of_item])
        numbers, counts = np.unique(np.frombuffer(joined, np.int32), return_counts=True)
        return self._count(numbers[counts > 1].tolist(), rows)

    def _count(self, baskets: Sequence[int], given: Sequence[int]) -> tuple[Rows, Numbers]:
        usable = (n for n in reversed(baskets) if 1 < len(self._lines[n]) <= MAX_LINES)
        if not (numbers := list(islice(usable, _BASKETS))):
            return NO_ROWS, np.zeros(0)
        lines = [self._lines[number] for number in numbers]
        sizes, times = np.array(list(map(len, lines))), np.frombuffer(self._times).take(numbers)
        weights = np.exp2((times - times.max()) / HALF_LIFE) / sizes
        rows, places = np.unique(np.frombuffer(b"".join(lines), np.int32), return_inverse=True)
        shares = np.bincount(places, weights.repeat(sizes)) / (weights.sum() + _PRIOR)
        others = (rows[:, None] != given).all(axis=1)
        rows, shares = rows[others].astype(np.intp), shares[others]
        best = self._items.best(rows, shares, _NEIGHBOURS)
        return rows.take(best), shares.take(best)
