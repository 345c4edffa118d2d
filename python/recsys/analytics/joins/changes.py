"""From the entries of a join's outbox to the rows of its joined log."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.analytics.arrays import Indices, coded
from recsys.analytics.joins.definition import ALONE, REPEAT, Join, Record, Records
from recsys.settings import Settings
from recsys.store.constants import FIELD, GROUP, RECORD
from recsys.store.joins import OutboxEntry
from recsys.store.packing import cut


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

    def column(self, field: int, rows: Any) -> Any:
        """Text, and null for an empty field or a negative row."""
        bounds = np.column_stack([self._starts[field], self._ends[field]]).ravel()
        absent = (rows < 0) | ~self.filled[field][rows]
        return cut(self._data, bounds).take(pa.array(2 * rows, mask=absent)).view(pa.string())


def changes(join: Join, entries: Sequence[OutboxEntry], settings: Settings) -> Any:
    """Run the join's rule on each key before and after each entry, and return the difference.

    Beside the join's columns: `weight`, `matched`, `clock` (watermark) and `offset` (entry id).
    `matched` is false for a record that expired alone, and null for a row of `Join.passed_on`.
    """
    keys = _Fields(b"".join(entry.keys + FIELD for entry in entries), len(join.key), groups=False)
    sizes = [entry.keys.count(GROUP) + 1 for entry in entries]
    parts = [entry.before for entry in entries]
    parts += [GROUP * (n - 1) if e.expiry else e.added for e, n in zip(entries, sizes, strict=True)]
    width = len(join.kept) + 3
    fields = _Fields(_widened(GROUP.join(parts) + GROUP, width), width, groups=True)
    added, key = np.divmod(fields.group, sum(sizes))
    entry = np.repeat(np.arange(len(entries)), sizes)[key]
    time = fields.column(1, np.arange(len(key))).cast(pa.int64()).to_numpy()
    right = fields.filled[0]
    order = _sort_order(key, time)
    expired = np.array([each.expiry for each in entries])[entry]
    if join.rows:
        live = order[~expired[order]]
        kept = [fields.column(2 + field, live).to_pylist() for field in range(len(join.kept))]
        records = list(zip(right[live].tolist(), (time[live] / 1e6).tolist(), *kept, strict=True))
        places, weights, rest = _differences(join, key[live], added[live], records, settings)
        values = [keys.column(field, key[live][places]) for field in range(len(join.key))]
        values += [
            [row[column] for row in rest] for column in range(len(join.schema) - len(values))
        ]
        table = pa.table(values, join.schema)
        return _logged(table, weights, np.ones(len(table), bool), entries, entry[live][places])

    def partners(rows: Indices) -> Indices:
        found = np.full(len(key), REPEAT)
        found[rows] = ALONE
        rows = rows[np.bincount(key[rows], minlength=1)[key[rows]] > 1]

        def codes(name: str) -> Indices:
            field = 2 + join.kept.index(name)
            return (coded(fields.column(field, rows))[0] + 1) * fields.filled[field][rows]  # type: ignore[no-any-return]

        def numbers(name: str) -> Any:
            return np.asarray(fields.column(2 + join.kept.index(name), rows).cast(pa.float64()))

        if len(rows) and join.rule:
            records = Records(
                key[rows], time[rows], right[rows], codes, numbers, settings.stream.dedup_seconds
            )
            paired = join.rule(records, round(join.window(settings) * 1e6))
            found[rows] = np.where(paired < 0, paired, rows[np.maximum(paired, 0)])
        return found

    joinable = order[fields.filled[-1][order]]
    after = partners(joinable)
    before = partners(joinable[(added[joinable] == 0) & ~expired[joinable]])
    alone = expired & ((after == ALONE) | ~fields.filled[-1]) & (right | (join.flag is None))
    has_value = np.append(fields.filled[_field(join, join.passed_on)], [False, False])
    moved = ~expired & right & (before != after) & bool(join.passed_on)
    passed = [moved & has_value[before], moved & has_value[after]]
    paired = before, after
    if not join.from_right:
        before, after = np.minimum(before, 0), np.minimum(after, 0)
    changed = ~expired & ~right & (before != after)
    least = 0 if join.flag is None else ALONE
    kinds = [changed & (before >= least), changed & (after >= least), alone, *passed]
    rows = np.concatenate([np.flatnonzero(kind) for kind in kinds])
    kind = np.repeat(range(5), [np.count_nonzero(each) for each in kinds])
    by_entry = np.argsort(entry[rows], kind="stable")
    rows, kind = rows[by_entry], kind[by_entry]
    itself = np.where(right[rows], rows, ALONE)
    partner = np.choose(kind, [before[rows], after[rows], itself, *(p[rows] for p in paired)])
    left = np.where(kind > 2, partner, rows)

    columns = {name: keys.column(field, key[rows]) for field, name in enumerate(join.key)}
    for field, name in enumerate(join.kept, start=2):
        if name in join.schema.names:
            columns[name] = fields.column(field, partner if name in join.from_right else left)
    columns |= {"time": time[rows] / 1e6, join.flag or "": partner >= 0}
    table = pa.table({name: columns[name] for name in join.schema.names}).cast(join.schema)
    weights, matched = np.array([-1, 1, 1, -1, 1])[kind], pa.array(kind < 2, mask=kind > 2)
    return _logged(table, weights, matched, entries, entry[rows])


def _field(join: Join, name: str | None) -> int:
    return 2 + join.kept.index(name) if name else 0


def _logged(
    table: Any, weights: Any, matched: Any, entries: Sequence[OutboxEntry], entry: Indices
) -> Any:
    extra = {
        "weight": np.asarray(weights, np.int8),
        "matched": matched,
        "clock": np.array([each.clock for each in entries])[entry],
        "offset": np.array([each.id for each in entries])[entry],
    }
    return pa.table([*table.columns, *extra.values()], [*table.column_names, *extra])


def _differences(
    join: Join, key: Indices, added: Indices, records: Sequence[Record], settings: Settings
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


def _widened(text: bytes, width: int) -> bytes:
    """Give empty fields to records that were stored before columns were appended to `kept`."""
    if text.count(FIELD) == text.count(RECORD) * (width - 1):
        return text
    *records, rest = text.split(RECORD)
    parts = (record.rpartition(FIELD) for record in records)
    padded = (head + FIELD * (width - 1 - head.count(FIELD)) + stamp for head, _, stamp in parts)
    return RECORD.join([*padded, rest])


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
