"""A two-stream join whose result does not depend on the order of arrival.

A join's rule is a pure function of all the records under one key. Redis keeps those together, and
reports what a key held before each change. The rule runs on the records before and after, and the
difference goes to the joined log: rows of weight 1, and of weight -1 to retract an earlier row.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.analytics.arrays import (
    Indices,
    coded,
    digests,
    microseconds,
    run_starts,
)
from recsys.events import clock
from recsys.settings import Settings
from recsys.store import Write, joins
from recsys.store.constants import RECORD, RIGHT, STAMP_DIGITS, VALUE
from recsys.store.packing import as_bytes, buffers, constant, cut, joined, single

#: What a rule says of a record that has no partner, and of one that repeats another.
ALONE, REPEAT = -1, -2
#: Bytes of crowded keys that one write may read. Unbounded, their cost would be quadratic.
_CROWDED_BYTES = 2 << 20
#: Whether a record is a right one, its time in seconds, and its `kept` columns as text or None.
Record = tuple[Any, ...]


@dataclass(frozen=True)
class Records:
    """Records in order of key, then of time, then of arrival."""

    #: A number for each key.
    key: Indices
    #: Microseconds.
    time: Indices
    right: NDArray[np.bool_]
    #: For a column's name: a number for each value, and 0 for null.
    codes: Callable[[str], Indices]
    #: For a numeric column's name: its values, and NaN for null.
    numbers: Callable[[str], NDArray[np.float64]]
    #: Seconds within which a copy of an event is a repeat.
    dedup_seconds: float


@dataclass(frozen=True)
class Join:
    """Gives a row for each left record that has a partner on the right."""

    name: str
    #: The columns of a joined row. `time` is the left record's, in Unix seconds.
    schema: Any
    key: tuple[str, ...]
    #: The other columns that are kept of a record, and those of them that the partner gives.
    kept: tuple[str, ...]
    from_right: tuple[str, ...]
    #: Given the window in microseconds: each record's partner, or ALONE, or REPEAT.
    rule: Callable[[Records, int], Indices] | None
    #: The most seconds between partners, and how much longer a record is kept for late ones.
    window: Callable[[Settings], float]
    lateness: float
    #: With this, every left record gives a row, and the column of this name says if it matched.
    flag: str | None = None
    #: A strict join sends a record whose time has expired to `unmatched`, as it could be a repeat.
    #: Any other joins it with what is left, and under load drops a hot key's oldest records.
    strict: bool = True
    #: In place of `rule`, for rows that are more than pairs. Given one key's records in order of
    #: time, it yields that key's rows, less the key's columns.
    rows: Callable[[Sequence[Record], Settings], Iterable[tuple[Any, ...]]] | None = None
    #: A column of left records. A right record whose partner has a value there gives a row too,
    #: with that value and its own time, in which `matched` is null.
    passed_on: str | None = None
    #: With this, an old record stays until the watermark is this many seconds past its arrival.
    held: float | None = None
    #: The last of `kept`, if it may hold a list. Such a record is stored once, and joined as one
    #: record for each value, with that value as a further part of its key. It needs a `flag`.
    listed: str | None = None
    #: A key of more bytes than this may lose its older half early, unless the join is strict.
    crowded: int = 1024

    @property
    def corrected(self) -> frozenset[str]:
        """The columns in which a row can differ from the retracted one that it replaces."""
        return frozenset(filter(None, [*self.from_right, self.flag]))

    def minutes_kept(self, settings: Settings) -> float:
        return (self.window(settings) + self.lateness) / 60


def additions(join: Join, table: Any, settings: Settings, shards: int) -> Sequence[Write]:
    """Add a table of records, whose column `right` tells their side, to the pending ones."""
    if not len(table):
        return []
    minutes, times = join.minutes_kept(settings), table["time"].to_numpy()
    step = math.ceil(minutes / 8)
    if join.held:
        times = np.maximum(times, time.time() + join.held - minutes * 60)

    def stamped(seconds: NDArray[np.float64]) -> Indices:
        return np.maximum(np.ceil(seconds / 60 / step), 0).astype(np.int64) * step

    stamps = stamped(clock.retained_from(times, join.lateness))
    codes, keys = coded(joined([as_bytes(table[name]) for name in join.key]))
    latest = np.zeros(len(keys), np.int64)
    np.maximum.at(latest, codes, stamps)
    shard_ids = _shards(keys, shards) if shards > 1 else 0 * latest
    key_order = np.argsort(shard_ids << 32 | latest, kind="stable")
    ranks = np.empty_like(key_order)
    ranks[key_order] = np.arange(len(keys))
    order = np.argsort(ranks[codes], kind="stable")
    starts = run_starts(codes[order])

    offsets, data = buffers(_encoded_records(join, table, latest[codes]).take(order))
    records = cut(data, np.append(offsets[starts], offsets[-1]))
    keys, latest, shard_ids = keys.take(key_order), latest[key_order], shard_ids[key_order]
    earliest = np.minimum.reduceat(stamped(times)[order], starts)
    # In a log that is in order, a crowded key's oldest records are the least likely to matter.
    effort = None if join.strict else _CROWDED_BYTES * (16 if clock.is_shuffled(times, 60) else 1)
    window = join.window(settings) / 60 if join.listed else None
    writes = []
    for shard in np.unique(shard_ids).tolist():
        mine = slice(*shard_ids.searchsorted([shard, shard + 1]).tolist())
        runs = np.column_stack(np.unique(latest[mine], return_counts=True)).ravel().tolist()
        parts = keys[mine], records[mine], runs, earliest[mine].tolist()
        writes.append(joins.adding(join.name, shard, minutes, *parts, effort, join.crowded, window))
    return writes


def shard_of_key(key: bytes, shards: int) -> int:
    return int(_shards(pa.array([key], pa.binary()), shards)[0])


def _shards(keys: Any, shards: int) -> Indices:
    return (digests(keys) % np.uint64(shards)).astype(np.int64)


def _encoded_records(join: Join, table: Any, stamps: Indices) -> Any:
    codes, distinct = coded(stamps)
    ends = [b"%0*d%s" % (STAMP_DIGITS, stamp, RECORD) for stamp in distinct.to_pylist()]
    side = pc.if_else(single(table["right"]), constant(RIGHT), constant(b""))
    micros, names = as_bytes(pa.array(microseconds(table["time"]))), table.column_names
    kept = [_field(table[name]) if name in names else constant(b"") for name in join.kept]
    return joined([side, micros, *kept, pa.array(ends, pa.binary()).take(codes)])


def _field(column: Any) -> Any:
    if not pa.types.is_list(column.type):
        return as_bytes(column)
    return pc.binary_join(single(column).cast(pa.list_(pa.binary())), constant(VALUE))


def expiry(join: Join, settings: Settings) -> Sequence[Write]:
    minutes = join.minutes_kept(settings)
    spare = 1500 if settings.follow else 100_000  # Requests wait while Redis expires keys.
    return [joins.expiring(join.name, minutes, bool(join.flag or join.rows), join.strict, spare)]
