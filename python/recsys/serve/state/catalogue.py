"""The catalogue in memory, arranged for filters and for ranking by tags."""

import time
from collections.abc import Sequence
from math import inf

import numpy as np
from msgspec import structs

from recsys.events.items import Item
from recsys.serve.state.item_rows import NO_ROWS, ItemRows, Mask, Numbers, Rows, distinct, grown
from recsys.serve.state.labels import Labels

#: How many of an item's tags count in ranking. Filters see them all.
_RANKED_TAGS = 24
#: More items than this at one instant are an import, and not news.
_NEWEST = 200


def _without_content(item: Item) -> Item:
    return structs.replace(item, text=None, vector=None) if item.text or item.vector else item


class Catalogue:
    def __init__(self, items: ItemRows) -> None:
        self._items = items
        #: Each merged item by its row, in the order of their last edits. No text or vector.
        self.by_row: dict[int, Item] = {}
        self.tags, self.channels = Labels(), Labels()
        #: How rare each tag is, by number, and each item's numbers padded with 0.
        self.tag_rarity: Numbers = np.zeros(1)
        self.tag_table = np.zeros((0, 1), np.int32)
        self.tag_norms: Numbers = np.zeros(0)
        #: Each item's `visible_period`.
        self.visible_from: Numbers = np.zeros(0)
        self.visible_until: Numbers = np.zeros(0)
        #: `published`, or else the time of the item's first edit.
        self.published: Numbers = np.zeros(0)
        self.in_a_channel = np.zeros(0, bool)
        #: The latest items, newest first, after those still to be published. Imports are left out.
        self.newest = self._newest = NO_ROWS
        self.grow()

    def grow(self) -> None:
        size = len(self._items.tie_breaker)
        self.tag_table = grown(self.tag_table, size, 0)
        self.tag_norms = grown(self.tag_norms, size, 0)
        self.visible_from = grown(self.visible_from, size, -inf)
        self.visible_until = grown(self.visible_until, size, inf)
        self.published = grown(self.published, size, -inf)
        self.in_a_channel = grown(self.in_a_channel, size, False)

    def edit(self, rows: Rows, items: Sequence[Item]) -> None:
        """Replace the items at these rows. No row may come twice."""
        listed = rows.tolist()
        if edited := list(filter(self.by_row.__contains__, listed)):
            old = list(map(self.by_row.pop, edited))
            self.tags.remove(edited, [item.tags or () for item in old])
            self.channels.remove(edited, [item.channels or () for item in old])
        self.by_row.update(zip(listed, map(_without_content, items), strict=True))
        self.channels.add(rows, [item.channels or () for item in items])
        self._set_tags(rows, *self.tags.add(rows, [item.tags or () for item in items]))
        self.tag_rarity = np.log1p(len(self.by_row) / (self.tags.sizes + 1))
        self.tag_rarity[0] = 0
        periods = np.fromiter(map(Item.visible_period, items), (np.float64, 2))
        self.visible_from[rows], self.visible_until[rows] = periods.T
        self.published[rows] = [i.time if i.published is None else i.published for i in items]
        self.in_a_channel[rows] = [bool(item.channels) for item in items]

        candidates = distinct(np.append(self._newest, rows))
        kept = _NEWEST + int(np.count_nonzero(self.visible_from.take(candidates) > time.time()))
        self._newest = self.newest = self.latest(candidates, kept + 1)
        if len(self._newest) > kept:
            times = self.published.take(self._newest)
            self.newest = self._newest[times > times[-1]]

    def visible(self, now: float) -> tuple[Mask, float]:
        """Which rows may be shown now, and the time at which that next changes."""
        starts, ends = self.visible_from, self.visible_until
        started, running = starts <= now, now < ends
        visible = started & running
        visible[0] = False
        return visible, min(starts[~started].min(initial=inf), ends.min(initial=inf, where=running))

    def latest(self, rows: Rows, count: int) -> Rows:
        """The last `count` of these to come out, newest first."""
        if len(rows) > 4 * count:
            times = self.published.take(rows)
            rows = rows[times >= np.partition(times, -count)[-count]]
        order = np.lexsort((self._items.tie_breaker.take(rows), self.published.take(rows)))
        return rows.take(order[::-1][:count])

    def _set_tags(self, rows: Rows, places: Rows, numbers: Rows) -> None:
        columns = np.arange(len(places)) - places.searchsorted(places)
        ranked = columns < _RANKED_TAGS
        counts = np.bincount(places[ranked], minlength=len(rows))
        if (more := counts.max() - self.tag_table.shape[1]) > 0:
            self.tag_table = np.pad(self.tag_table, ((0, 0), (0, more)))
        self.tag_table[rows] = 0
        self.tag_table[rows.take(places[ranked]), columns[ranked]] = numbers[ranked]
        self.tag_norms[rows] = np.where(counts, counts.clip(1) ** -0.5, 0)
