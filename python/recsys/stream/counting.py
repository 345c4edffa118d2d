"""Operators that drop repeated events, and that count events into sorted sets."""

from collections import defaultdict
from collections.abc import Callable, Sequence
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
    def __init__(self) -> None:
        self.counts: dict[str, dict[str, int]] = defaultdict(dict)
        #: Rows with an id travel one by one, since only Redis knows which are repeats.
        self.guarded: dict[str, list[Any]] = defaultdict(list)


@operator
def count(
    step_id: str, up: Stream[Batch[Events]], by: str, member: str, into: Callable[[str], Key]
) -> Stream[Batch[Sequence[Write]]]:
    """For each event, add 1 to its `member` field in the sorted set `into(its "by" field)`.

    Events that share an `id` and an item count once.
    """

    def add(tally: _Tally, events: Events) -> None:
        groups, members, counts = getattr(events, by), getattr(events, member), tally.counts
        if events.has_ids:
            keys = repeats.keys(events.id, events.item)
            columns = zip(groups, members, keys, events.time.tolist(), strict=True)
            for group, name, key, time in columns:
                if key:
                    tally.guarded[group] += (1, name, key, time)
                else:
                    counts[group][name] = counts[group].get(name, 0) + 1
            return
        # A Counter of pairs takes half as long again, in making and hashing them.
        for group, name in zip(groups, members, strict=True):
            amounts = counts[group]
            amounts[name] = amounts.get(name, 0) + 1

    def finish(tally: _Tally) -> Sequence[Write]:
        writes = [
            Write("zincr", [into(group)], [part for m, n in amounts.items() for part in (n, m)])
            for group, amounts in tally.counts.items()
        ]
        for group, flat in tally.guarded.items():
            args = [1] * (len(flat) // 2)
            args[1::2] = flat[1::4]
            writes.append(Write("zincr", [into(group)], args, ids=flat[2::4], times=flat[3::4]))
        return writes

    def present(events: Events) -> Events:
        for name in {by, member}.intersection(OPTIONAL_FIELDS):
            events = events.where(value is not None for value in getattr(events, name))
        return events

    return fold(
        "tally", transform("present", deduplicate("once", up), present), _Tally, add, finish
    )
