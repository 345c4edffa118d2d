"""Exact counts of actions by local day, action and item, for the popular list.

Each day is a hash of counts by cell: an action and an item. Every write also adds an entry to a
short feed, so that a server reads a day once and then only its changes. A day's empty field holds
the id of the last entry that changed it. A day expires once no list can ask for it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import date, datetime, tzinfo
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from recsys.events import repeats
from recsys.events.columns import Events
from recsys.settings.placements import POPULAR_DAYS
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import placements as keys
from recsys.store.writes import Write

#: The id of an entry of the feed. They ascend.
EntryId = tuple[int, ...]
NO_ENTRY: EntryId = ()

_EPOCH = date(1970, 1, 1).toordinal()
#: In every time zone, midnight falls on a multiple of this many seconds.
_QUARTER = 900
_decode = msgspec.msgpack.Decoder(list[tuple[int, list[str], list[int]]]).decode


class Counts(NamedTuple):
    """All of a day's counts up to an entry of the feed, or what that entry added to them."""

    day: int
    entry: EntryId
    cells: list[str]
    amounts: NDArray[np.int64]


class Additions:
    """What a span adds."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[int, str]] = Counter()
        #: Day, cell, key and time. Only Redis knows which of the events with an id are repeats.
        self.with_ids: list[tuple[int, str, str, float]] = []


def day_of(time: float, zone: tzinfo) -> int:
    return datetime.fromtimestamp(time, zone).toordinal() - _EPOCH


def _cells(actions: Iterable[str], items: Iterable[str]) -> list[str]:
    return [f"{len(action)}:{action}{item}" for action, item in zip(actions, items, strict=True)]


def split_cell(cell: str) -> tuple[str, str]:
    """The action and the item. Either may hold any character, so the first is counted."""
    length, _, rest = cell.partition(":")
    return rest[: int(length)], rest[int(length) :]


def add(zone: tzinfo, additions: Additions, events: Events) -> None:
    quarters = (events.time // _QUARTER).tolist()
    days = map({each: day_of(each * _QUARTER, zone) for each in set(quarters)}.get, quarters)
    cells = _cells(events.action, events.item)
    rows: Iterable[Any] = zip(days, cells, strict=True)
    if not events.has_ids:
        additions.counts.update(rows)
        return
    copies = repeats.keys(events.id, events.item)
    for (day, cell), key, time in zip(rows, copies, events.time.tolist(), strict=True):
        if key:
            additions.with_ids.append((day, cell, key, time))
        else:
            additions.counts[day, cell] += 1


def writes(additions: Additions) -> list[Write]:
    def args(rows: Sequence[tuple[int, str, int]]) -> list[Any]:
        heads = {
            # Two more days allow for any time zone.
            day: (keys.popular_day(day).name, (day + POPULAR_DAYS + 2) * 86400)
            for day in {row[0] for row in rows}
        }
        return [arg for row in rows for arg in heads[row[0]] + row]

    feed, with_ids = [keys.POPULAR_CHANGES], additions.with_ids
    return [
        Write("popular", feed, args([(*where, n) for where, n in additions.counts.items()])),
        Write(
            "popular",
            feed,
            args([(day, cell, 1) for day, cell, _, _ in with_ids]),
            ids=[row[2] for row in with_ids],
            times=[row[3] for row in with_ids],
        ),
    ]


@translate_errors()
def read_day(store: Store, day: int) -> Counts:
    found = store.client.hgetall(store.name(keys.popular_day(day)))
    entry = _entry_id(found.pop(b"", None))
    amounts = np.fromiter(map(int, found.values()), np.int64, len(found))
    return Counts(day, entry, list(map(bytes.decode, found)), amounts)


@translate_errors()
def item_counts(
    store: Store, item: str, actions: Sequence[str], days: Iterable[int]
) -> list[list[int]]:
    """For each day, the item's count of each action."""
    cells = _cells(actions, [item] * len(actions))
    batch = store.client.pipeline(transaction=False)
    for day in days:
        batch.hmget(store.name(keys.popular_day(day)), cells)
    return [[int(count or 0) for count in counts] for counts in batch.execute()]


@translate_errors()
def changes_after(store: Store, entry: EntryId) -> tuple[list[Counts], EntryId] | None:
    """The later changes and the feed's last entry. None if the feed no longer has `entry`."""
    if entry == NO_ENTRY:
        return None
    found = store.client.xrange(store.name(keys.POPULAR_CHANGES), "{}-{}".format(*entry))
    if not found or _entry_id(found[0][0]) != entry:
        return None
    changes = [
        Counts(day, _entry_id(id), cells, np.array(amounts, np.int64))
        for id, fields in found[1:]
        for day, cells, amounts in _decode(fields[b"days"])
    ]
    return changes, _entry_id(found[-1][0])


@translate_errors()
def last_entries(store: Store, days: Iterable[int]) -> tuple[EntryId, list[EntryId]]:
    """The feed's last entry, and then the last one that changed each of the days."""
    batch = store.client.pipeline(transaction=False)
    batch.xrevrange(store.name(keys.POPULAR_CHANGES), count=1)
    for day in days:
        batch.hget(store.name(keys.popular_day(day)), "")
    newest, *of_days = batch.execute()
    return _entry_id(newest[0][0] if newest else None), list(map(_entry_id, of_days))


def _entry_id(written: bytes | None) -> EntryId:
    return tuple(map(int, written.split(b"-"))) if written else NO_ENTRY
