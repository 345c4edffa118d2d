"""From the entries of a join's outbox to the rows of its joined log."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.analytics.arrays import Indices, coded
from recsys.analytics.joins import format_1, lists
from recsys.analytics.joins.definition import ALONE, REPEAT, Join, Record, Records
from recsys.settings import Settings
from recsys.store.constants import FIELD, GROUP, RIGHT
from recsys.store.joins import OutboxEntry
from recsys.store.packing import cut

#: Rows of the joined log with their weights and `matched`, and for each a record of its entry.
_Changes = tuple[Any, Any, Any, Indices]


class _Fields:
    """Text that separators divide into rows of `width` fields."""

    def __init__(self, text: bytes, width: int, groups: bool) -> None:
        self._data = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(self._data >= GROUP[0]).astype(np.int32)
        starts = np.concatenate([np.zeros(1, np.int32), ends[:-1] + 1])
        if groups:
            fields = np.flatnonzero(self._data[ends] != GROUP[0])
            #: For each row, how many GROUP separators stand before it.
            self.group = fields[::width] - np.arange(0, len(fields), width)
            starts, ends = starts[fields], ends[fields]
        self._starts, self._ends = (each.reshape(-1, width).T.copy() for each in (starts, ends))
        #: For each field and row, whether it holds anything.
        self.filled = self._ends > self._starts

    def lengths(self, field: int) -> Any:
        return self._ends[field] - self._starts[field]

    def column(self, field: int, rows: Any) -> Any:
        """Text, and null for an empty field or a negative row."""
        bounds = np.column_stack([self._starts[field], self._ends[field]]).ravel()
        absent = (rows < 0) | ~self.filled[field][rows]
        return cut(self._data, bounds).take(pa.array(2 * rows, mask=absent)).view(pa.string())


class _Outbox:
    """The records of some entries: all that keys held, and then all that were added."""

    def __init__(self, join: Join, entries: Sequence[OutboxEntry]) -> None:
        entries = [format_1.current_entry(join, each) for each in entries]
        keys = b"".join(entry.keys + FIELD for entry in entries)
        sizes = [entry.keys.count(GROUP) + 1 for entry in entries]
        parts = [entry.before for entry in entries]
        for entry, size in zip(entries, sizes, strict=True):
            parts.append(GROUP * (size - 1) if entry.expiry else entry.added)
        width = len(join.kept) + 3
        self.keys = _Fields(keys, len(join.key), groups=False)
        self.fields = _Fields(
            format_1.widened(GROUP.join(parts) + GROUP, width), width, groups=True
        )
        added, self.key = np.divmod(self.fields.group, sum(sizes))
        self.added = added > 0
        self.entry = np.repeat(np.arange(len(entries)), sizes)[self.key]
        self.time = self.fields.column(1, np.arange(len(added))).cast(pa.int64()).to_numpy()
        self.right = self.fields.filled[0]
        self.expired = np.array([each.expiry for each in entries])[self.entry]


def changes(join: Join, entries: Sequence[OutboxEntry], settings: Settings) -> Any:
    """Run the join's rule on each key before and after each entry, and return the difference.

    Beside the join's columns: `weight`, `matched`, `clock` (watermark) and `offset` (entry id).
    `matched` is false for a record that expired alone, and null for a row of `Join.passed_on`.
    """
    outbox = _Outbox(join, entries)
    table, weights, matched, records = (_computed if join.rows else _paired)(join, outbox, settings)
    extra = {
        "weight": np.asarray(weights, np.int8),
        "matched": matched,
        "clock": np.array([each.clock for each in entries])[outbox.entry[records]],
        "offset": np.array([each.id for each in entries])[outbox.entry[records]],
    }
    return pa.table([*table.columns, *extra.values()], [*table.column_names, *extra])


def _computed(join: Join, outbox: _Outbox, settings: Settings) -> _Changes:
    order = _sort_order(outbox.key, outbox.time)
    live = order[~outbox.expired[order]]
    kept = [outbox.fields.column(2 + field, live).to_pylist() for field in range(len(join.kept))]
    sides, times = outbox.right[live].tolist(), (outbox.time[live] / 1e6).tolist()
    records, key = list(zip(sides, times, *kept, strict=True)), outbox.key[live]
    places, weights, rest = _differences(join, key, outbox.added[live], records, settings)
    values = [outbox.keys.column(field, key[places]) for field in range(len(join.key))]
    values += [[row[column] for row in rest] for column in range(len(join.schema) - len(values))]
    return pa.table(values, join.schema), weights, np.ones(len(rest), bool), live[places]


def _paired(join: Join, outbox: _Outbox, settings: Settings) -> _Changes:
    """The rule works on units: whole records, or else the values of their lists."""
    fields, record, key = outbox.fields, np.arange(len(outbox.key)), outbox.key
    values = None
    if join.listed:
        judged = outbox.expired & outbox.right
        listed = fields.column(_field(join, join.listed), record)
        values = lists.Values(listed, key, outbox.added | judged, judged)
        record, key = values.record, values.key
    added, right, expired = outbox.added[record], outbox.right[record], outbox.expired[record]
    stamped, order = fields.filled[-1][record], _sort_order(key, outbox.time[record])
    joinable = order[stamped[order]]
    after, before = (
        _partners(join, outbox, record, key, units, settings)
        for units in (joinable, joinable[~added[joinable] & ~expired[joinable]])
    )
    alone = expired & ((after == ALONE) | ~stamped) & (right | (join.flag is None))
    alone &= fields.lengths(0)[record] <= len(RIGHT)  # Or else it has been reported.
    has_value = np.append(fields.filled[_field(join, join.passed_on)][record], [False, False])
    moved = ~expired & right & (before != after) & bool(join.passed_on)
    passed = [moved & has_value[before], moved & has_value[after]]
    paired = before, after
    if not join.from_right:
        before, after = np.minimum(before, 0), np.minimum(after, 0)
    changed = ~expired & ~right & (before != after)
    if values:
        unpaired = added & (after == ALONE)
        changed &= ~unpaired
        whole, sizes, rest = values.rest(outbox.added & ~outbox.right, ~unpaired)
    else:
        whole = sizes = record[:0]
    least = 0 if join.flag is None else ALONE
    kinds = [changed & (before >= least), changed & (after >= least), alone, *passed]
    units = np.concatenate([np.flatnonzero(kind) for kind in kinds])
    kind = np.repeat(range(5), [np.count_nonzero(each) for each in kinds])
    itself = np.where(right[units], units, ALONE)
    partner = np.choose(kind, [before[units], after[units], itself, *(p[units] for p in paired)])
    partner = np.append(record, [ALONE, ALONE])[partner]

    # From here on a row has a record. The rows of whole lists join the others.
    rows, none = np.append(record[units], whole), np.full(len(whole), ALONE)
    by_entry = np.argsort(outbox.entry[rows], kind="stable")
    rows, kind = rows[by_entry], np.append(kind, np.ones_like(whole))[by_entry]
    partner, units = np.append(partner, none)[by_entry], np.append(units, none)[by_entry]
    left = np.where(kind > 2, partner, rows)
    columns = {name: outbox.keys.column(at, outbox.key[rows]) for at, name in enumerate(join.key)}
    for field, name in enumerate(join.kept, start=2):
        if values and name == join.listed:
            columns[name] = values.column(units)
        elif name in join.schema.names:
            columns[name] = fields.column(field, partner if name in join.from_right else left)
    columns |= {"time": outbox.time[rows] / 1e6, join.flag or "": partner >= 0}
    table = pa.table({name: columns[name] for name in join.schema.names}).cast(join.schema)
    if values:
        sizes = np.append(np.zeros(len(rows) - len(whole), np.int64), sizes)
        table = lists.with_lists(table, sizes[by_entry], rest)
    return table, np.array([-1, 1, 1, -1, 1])[kind], pa.array(kind < 2, mask=kind > 2), rows


def _partners(
    join: Join, outbox: _Outbox, record: Indices, key: Indices, units: Indices, settings: Settings
) -> Indices:
    """What the rule says of these units, which are in its order. Any other is a REPEAT."""
    found = np.full(len(key), REPEAT)
    found[units] = ALONE
    units = units[np.bincount(key[units], minlength=1)[key[units]] > 1]
    fields, rows = outbox.fields, record[units]

    def codes(name: str) -> Indices:
        filled = fields.filled[field := _field(join, name)][rows]
        if not filled.any():
            return np.zeros(len(rows), np.int64)
        return (coded(fields.column(field, rows))[0] + 1) * filled  # type: ignore[no-any-return]

    def numbers(name: str) -> Any:
        return np.asarray(fields.column(_field(join, name), rows).cast(pa.float64()))

    if len(units) and join.rule:
        time, right, dedup = outbox.time[rows], outbox.right[rows], settings.stream.dedup_seconds
        records = Records(key[units], time, right, codes, numbers, dedup)
        paired = join.rule(records, round(join.window(settings) * 1e6))
        found[units] = np.where(paired < 0, paired, units[np.maximum(paired, 0)])
    return found


def _field(join: Join, name: str | None) -> int:
    return 2 + join.kept.index(name) if name else 0


def _differences(
    join: Join, key: Indices, added: Any, records: Sequence[Record], settings: Settings
) -> tuple[Indices, list[int], list[tuple[Any, ...]]]:
    """The rows that `join.rows` loses or gains: a record of each one's key, its weight, the row."""
    assert join.rows
    places, weights, rows, is_new = [], [], [], added.tolist()
    for _, group in groupby(range(len(key)), key.tolist().__getitem__):
        mine = list(group)
        counts = Counter(join.rows([records[at] for at in mine], settings))
        if old := [records[at] for at in mine if not is_new[at]]:
            counts.subtract(join.rows(old, settings))
        for row, count in sorted(counts.items(), key=lambda each: each[1]):
            places += [mine[0]] * abs(count)
            weights += [1 if count > 0 else -1] * abs(count)
            rows += [row] * abs(count)
    return np.array(places, np.int64), weights, rows


def _sort_order(key: Indices, time: Indices) -> Indices:
    """By key, time and arrival. Most keys' records are in order as they are."""
    order = np.argsort(key, kind="stable")
    keys, times = key[order], time[order]
    disordered = np.zeros(key.max(initial=0) + 1, bool)
    disordered[keys[1:][(keys[1:] == keys[:-1]) & (times[1:] < times[:-1])]] = True
    mixed = disordered[keys]
    order[mixed] = order[mixed][np.lexsort((times[mixed], keys[mixed]))]
    return order


def retractions(table: Any, offset: int) -> Any:
    """Copy the rows with their weights negated."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns["weight"] = pc.negate(table["weight"])
    columns["clock"], columns["offset"] = np.full(len(table), -np.inf), np.full(len(table), offset)
    return pa.table(columns)
