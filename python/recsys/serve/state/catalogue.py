"""The catalogue in memory, arranged for filters and for ranking by tags."""

import time
from collections.abc import Sequence
from itertools import compress
from math import inf
from typing import Any

import numpy as np

from recsys.events.items import Item
from recsys.kernels import union
from recsys.serve.state.columns import Columns
from recsys.serve.state.item_rows import NO_ROWS, ItemRows, Numbers, Rows, grown
from recsys.serve.state.labels import Labels
from recsys.serve.state.packed_items import PackedItem, PackedItems

#: How many of an item's tags count in ranking. Filters see them all.
_RANKED_TAGS = 24
#: More items than this at one instant are an import, and not news.
_NEWEST = 200
#: What a checkpoint holds: arrays by row, other arrays, and the parts that dump themselves.
_BY_ROW = ("tag_table", "tag_norms", "visible_from", "visible_until", "published", "in_a_channel")
_ARRAYS = ("tag_rarity", "newest", "_newest")
_PARTS = ("by_row", "columns", "tags", "channels")


class Catalogue:
    def __init__(self, items: ItemRows, synced: bool = False) -> None:
        self._items = items
        #: Whether the catalogue is known to be whole, so that no id outside it may be shown.
        self.synced = synced
        self.by_row = PackedItems()
        self.columns = Columns(items, self.by_row)
        self.tags, self.channels = Labels(), Labels()
        #: How rare each tag is, by number, and each item's numbers padded with 0.
        self.tag_rarity: Numbers = np.zeros(1)
        self.tag_table = np.zeros((0, 1), np.int32)
        self.tag_norms: Numbers = np.zeros(0)
        #: Each item's `visible_period`.
        self.visible_from: Numbers = np.zeros(0)
        self.visible_until: Numbers = np.zeros(0)
        #: Which rows may be shown at the time last given to `advance`, and from and until when.
        self.visible = np.zeros(0, bool)
        self._now, self._steady = 0.0, (inf, -inf)
        #: `published`, or else the time of the item's first edit.
        self.published: Numbers = np.zeros(0)
        self.in_a_channel = np.zeros(0, bool)
        #: How often each item's fields, other than its properties, have changed.
        self.revisions = np.zeros(0, np.int32)
        #: The latest items, newest first, after those still to be published. Imports are left out.
        self.newest = self._newest = NO_ROWS
        self.grow()

    def grow(self) -> None:
        size = len(self._items.tie_breaker)
        self.tag_table = grown(self.tag_table, size, 0)
        self.tag_norms = grown(self.tag_norms, size, 0)
        self.visible_from = grown(self.visible_from, size, -inf)
        self.visible_until = grown(self.visible_until, size, -inf if self.synced else inf)
        self.published = grown(self.published, size, -inf)
        self.in_a_channel = grown(self.in_a_channel, size, False)
        self.revisions = grown(self.revisions, size, 0)
        self.visible = grown(self.visible, size, not self.synced)
        self.columns.grow()

    def dump(self) -> Any:
        dumped = {name: getattr(self, name)[: len(self._items.ids)] for name in _BY_ROW}
        dumped |= {name: getattr(self, name) for name in _ARRAYS}
        return dumped | {name: getattr(self, name).dump() for name in _PARTS}

    def restore(self, dumped: Any) -> None:
        """Fill a new catalogue from `dump`. Its `ItemRows` must have been restored before."""
        for name in (*_BY_ROW, *_ARRAYS):
            setattr(self, name, dumped[name].copy())
        for name in _PARTS:
            getattr(self, name).restore(dumped[name])
        self.grow()
        self._now, self._steady = time.time(), (-inf, inf)
        self._set_visible(slice(None))

    def edit(self, rows: Rows, items: Sequence[Item]) -> None:
        """Replace the items at these rows. No row may come twice."""
        old = list(map(self.by_row.get, rows.tolist()))
        new = list(map(PackedItem.of, items))
        self.columns.edit(rows, filter(None, old), new)
        self.by_row.put(rows.tolist(), new)
        # A change of price or stock leaves the rest alone, which is costly under a large tag.
        if places := [at for at, item in enumerate(new) if not item.same_fields(old[at])]:
            self._arrange(rows.take(places), [old[at] for at in places], [new[at] for at in places])

    def _arrange(self, rows: Rows, before: Sequence[Item | None], items: Sequence[Item]) -> None:
        if edited := list(compress(rows.tolist(), before)):
            old = list(filter(None, before))
            self.by_row.move_to_end(rows.tolist())
            self.tags.remove(edited, [item.tags or () for item in old])
            self.channels.remove(edited, [item.channels or () for item in old])
        self.revisions[rows] += 1
        self.channels.add(rows, [item.channels or () for item in items])
        self._set_tags(rows, *self.tags.add(rows, [item.tags or () for item in items]))
        self.tag_rarity = np.log1p(len(self.by_row) / (self.tags.sizes + 1))
        self.tag_rarity[0] = 0
        periods = np.fromiter(map(Item.visible_period, items), (np.float64, 2))
        self.visible_from[rows], self.visible_until[rows] = periods.T
        self._set_visible(rows)
        self.published[rows] = [i.time if i.published is None else i.published for i in items]
        self.in_a_channel[rows] = [bool(item.channels) for item in items]

        candidates = union([self._newest, rows])
        kept = _NEWEST + int(np.count_nonzero(self.visible_from.take(candidates) > time.time()))
        self._newest = self.newest = self.latest(candidates, kept + 1)
        if len(self._newest) > kept:
            times = self.published.take(self._newest)
            self.newest = self._newest[times > times[-1]]

    def advance(self, now: float) -> list[int]:
        """Make `visible` hold for this time. Returns the rows that changed."""
        if self._steady[0] <= now < self._steady[1]:
            self._now = now
            return []
        before, self._now, self._steady = self.visible.copy(), now, (-inf, inf)
        self._set_visible(slice(None))
        return np.flatnonzero(before != self.visible).tolist()

    def _set_visible(self, rows: Rows | slice) -> None:
        starts, ends = self.visible_from[rows], self.visible_until[rows]
        self.visible[rows] = (starts <= self._now) & (self._now < ends)
        for times in starts, ends:
            past, (since, until) = times <= self._now, self._steady
            self._steady = times[past].max(initial=since), times[~past].min(initial=until)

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
