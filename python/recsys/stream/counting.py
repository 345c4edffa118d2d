"""Operators that drop repeated events, and that count events into sorted sets."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import bytewax.operators as op
from bytewax.dataflow import Stream, operator

from recsys.events import repeats
from recsys.events.columns import Events
from recsys.events.records import OPTIONAL_FIELDS
from recsys.store import Key, Write
from recsys.stream.batches import Batch
from recsys.stream.operators import fold, transform


@operator
def deduplicate(step_id: str, up: Stream[Batch[Events]]) -> Stream[Batch[Events]]:
    """Drop the copies inside a span that have the same `id`, item and time.

    Redis judges the other repeats, given `Write.ids`: only it knows what earlier spans held.
    """

    def step(batch: Batch[Events]) -> Batch[Events]:
        events = batch.rows
        if not events.has_ids:
            return batch
        # The ids alone settle the usual case, in which none comes twice.
        ids, unexamined, seen = batch.span.states.setdefault(step_id, (set(), [], set()))
        known = len(ids)
        ids.update(events.id)
        if len(ids) == known + len(events):
            unexamined.append((events.id, events.item, events.time))
            return batch
        while unexamined:
            seen.update(zip(*unexamined.pop(), strict=True))
        keep = []
        for copy in zip(events.id, events.item, events.time.tolist(), strict=True):
            keep.append(not copy[0] or copy not in seen)
            seen.add(copy)
        return batch.holding(events.where(keep))

    return op.flat_map_batch("repeats", up, lambda batches: map(step, batches))


class _Tally:
    """A span's events for `count`. Arrow groups them in half the time that dictionaries take."""

    def __init__(self, by: str, member: str) -> None:
        self._by, self._member = by, member
        self._groups: list[Any] = []
        self._members: list[Any] = []
        #: Rows with an id travel one by one, since only Redis knows which are repeats.
        self._guarded: dict[str, list[Any]] = defaultdict(list)

    def add(self, events: Events) -> None:
        if events.has_ids:
            groups, members = getattr(events, self._by), getattr(events, self._member)
            keys = repeats.keys(events.id, events.item)
            columns = zip(groups, members, keys, events.time.tolist(), strict=True)
            for group, name, key, time in columns:
                if key:
                    self._guarded[group] += (1, name, key, time)
            events = events.where(not key for key in keys)
        if len(events):
            self._groups.append(events.column(self._by))
            self._members.append(events.column(self._member))

    def writes(self, into: Callable[[str], Key]) -> Sequence[Write]:
        writes = [Write("zincr", [into(group)], args) for group, args in self._counts().items()]
        for group, flat in self._guarded.items():
            args = [1] * (len(flat) // 2)
            args[1::2] = flat[1::4]
            writes.append(Write("zincr", [into(group)], args, ids=flat[2::4], times=flat[3::4]))
        return writes

    def _counts(self) -> dict[str, list[Any]]:
        """For each group, its counts and members in turn."""
        from recsys.analytics.arrays import pair_counts  # Loads Arrow.

        found: dict[str, list[Any]] = defaultdict(list)
        if self._groups:
            for group, member, count in zip(*pair_counts(self._groups, self._members), strict=True):
                found[group] += (count, member)
        return found


@operator
def count(
    step_id: str, up: Stream[Batch[Events]], by: str, member: str, into: Callable[[str], Key]
) -> Stream[Batch[Sequence[Write]]]:
    """For each event, add 1 to its `member` field in the sorted set `into(its "by" field)`.

    Events that share an `id` and an item count once.
    """

    def present(events: Events) -> Events:
        for name in {by, member}.intersection(OPTIONAL_FIELDS):
            events = events.where(value is not None for value in getattr(events, name))
        return events

    events = transform("present", deduplicate("once", up), present)
    tally = partial(_Tally, by, member)
    return fold("tally", events, tally, _Tally.add, partial(_Tally.writes, into=into))
