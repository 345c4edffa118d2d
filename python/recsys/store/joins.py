"""A join's state: the records that may still find a partner, and an outbox of their changes.

`pending` maps a join key to its records in order of arrival. A record is fields that each end in
FIELD, then a stamp of eight digits and RECORD. The stamp is in minutes of event time, the last one
of a key is its greatest, and the key expires when the watermark is far enough past that. A record
that came too late to be joined has an empty stamp. The first field is empty in a left record, RIGHT
in a right one, and RIGHT twice in one that the outbox has been told about as expired.

Each entry of `outbox` names the one before it, which shows when a shard has lost its tail.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from msgspec import Struct

from recsys.store import full
from recsys.store.connection import Store, translate_errors
from recsys.store.constants import FIELD, GROUP, RECORD, RIGHT, STAMP_DIGITS
from recsys.store.keys import Key, analytics
from recsys.store.packing import packed
from recsys.store.shards import in_shard
from recsys.store.writes import Write, binary

_PARTS = ("pending", "due", "closed", "outbox", "head")
_MOST_BYTES = 24 << 20
#: Each page waits for a job's script, so it must hold more than a script adds.
_PAGE_BYTES, _PAGE_ENTRIES = 4 << 20, 1024


class OutboxEntry(Struct, frozen=True):
    """Some keys, what each held, and what was added to it. GROUP separates the keys' parts."""

    id: int
    previous: int
    expiry: bool
    #: The join's watermark.
    clock: float
    keys: bytes
    before: bytes
    added: bytes


def keys(name: str, shard: int = 0) -> list[Key]:
    return [in_shard(analytics.join(name, part), shard) for part in _PARTS]


def adding(
    name: str,
    shard: int,
    minutes: float,
    join_keys: Any,
    records: Any,
    runs: Sequence[int],
    earliest: Sequence[int],
    effort: int | None,
    crowded: int,
    window: float | None,
) -> Write:
    """Add each key's records. `runs` holds a stamp, how many keys in a row have it, and so on.

    `earliest` has the stamp of each key's earliest time. lua/ops/joins.lua explains the rest.
    """
    args = [minutes, packed(join_keys), packed(records), runs, earliest, effort or False]
    return Write("join", keys(name, shard), [*args, crowded, window or False])


def expiring(name: str, minutes: float, marked_only: bool, closing: bool, spare: int) -> Write:
    return Write("join_expiry", keys(name), [minutes, binary(RIGHT * marked_only), closing, spare])


def waiting(store: Store, name: str) -> list[int]:
    """The shards whose outboxes hold entries."""
    with translate_errors():
        pipeline = store.client.pipeline(transaction=False)
        for outbox in store.names(analytics.join(name, "outbox")):
            pipeline.xlen(outbox)
        return [shard for shard, length in enumerate(pipeline.execute()) if length]


def entries(store: Store, name: str, shard: int, start: int) -> tuple[list[OutboxEntry], bool]:
    """Entries from the id `start` that each follow the one before, and whether more wait."""
    outbox = store.names(analytics.join(name, "outbox"))[shard]
    found: list[OutboxEntry] = []
    size, count = 0, 4
    with translate_errors():
        while size < _MOST_BYTES and (page := store.client.xrange(outbox, start, count=count)):
            for number, fields in page:
                entry = OutboxEntry(
                    int(number.partition(b"-")[0]),
                    int(fields[b"previous"]),
                    fields[b"kind"] == b"expiry",
                    float(fields[b"clock"]),
                    *(fields[part] for part in (b"keys", b"before", b"added")),
                )
                if found and entry.previous != found[-1].id:
                    return found, True
                found.append(entry)
                size += len(entry.before) + len(entry.added)
            start = found[-1].id + 1
            count = min(max(_PAGE_BYTES * len(found) // size, 4), _PAGE_ENTRIES)
    return found, size >= _MOST_BYTES


def pending(store: Store, name: str, join_keys: Sequence[bytes]) -> Iterator[tuple[bytes, ...]]:
    """The records of these keys, each as its key, side, time and kept fields."""
    with translate_errors():
        for shard in store.names(analytics.join(name, "pending")) if join_keys else ():
            for key, value in zip(join_keys, store.client.hmget(shard, join_keys), strict=True):
                for record in (value or b"").split(RECORD)[:-1]:
                    yield key, *record.split(FIELD)[:-1]


def scan(store: Store, name: str) -> Iterator[tuple[bytes, bytes]]:
    """Every pending key with its records. One may come twice."""
    with translate_errors():
        for shard in store.names(analytics.join(name, "pending")):
            yield from store.client.hscan_iter(shard, count=2000)


@translate_errors()
def put(store: Store, name: str, shard: int, key: bytes, records: bytes) -> None:
    """Store a key's records outside any span, unless it has some."""
    pending, due = (store.names(each)[shard] for each in keys(name)[:2])
    stamp = int(records[-1 - STAMP_DIGITS : -1])
    store.client.zadd(due, {GROUP.join([b"%d" % stamp, key, b""]): stamp}, gt=True)
    store.client.hsetnx(pending, key, records)


@translate_errors()
def remove(store: Store, name: str, join_keys: Sequence[bytes]) -> None:
    for shard in store.names(analytics.join(name, "pending")):
        for start in range(0, len(join_keys), 2000):
            store.client.hdel(shard, *join_keys[start : start + 2000])


def trim(store: Store, name: str, shard: int, end: int) -> None:
    with translate_errors():
        outbox = store.names(analytics.join(name, "outbox"))[shard]
        store.client.xtrim(outbox, minid=end, approximate=False)


@translate_errors()
def rename(
    store: Store, name: str, names: Mapping[str, str], shard_of: Callable[[bytes], int]
) -> None:
    """Move the pending records of each key whose first field has a new name."""
    new = {old.encode(): each.encode() for old, each in names.items()}
    pendings, dues = (store.names(key) for key in keys(name)[:2])
    # Redis matches one name faster than we could read all of them.
    start = re.sub(rb"[*?\[\]\\]", rb"\\\g<0>", next(iter(new))) if len(new) == 1 else b""

    def renamed(key: bytes) -> bytes:
        first, separator, rest = key.partition(FIELD)
        return new[first] + separator + rest if first in new else b""

    for pending, due in zip(pendings, dues, strict=True):
        for key, records in store.client.hscan_iter(pending, start + b"*", count=5000):
            if moved := renamed(key):
                full.write(store, "HSET", pendings[shard_of(moved)], moved, records)
                store.client.hdel(pending, key)
        for members, score in store.client.zscan_iter(due, b"*" + GROUP + start + b"*", count=100):
            stamp, *listed = members.split(GROUP)
            if moving := list(filter(None, map(renamed, listed))):
                for moved in moving:
                    alone = GROUP.join([stamp, moved, b""])
                    full.write(store, "ZADD", dues[shard_of(moved)], "GT", score, alone)
                rest = GROUP.join([stamp, *(key for key in listed if not renamed(key))])
                full.write(store, "ZADD", due, "GT", score, rest)
                store.client.zrem(due, members)
