"""A table of rows as the writes that add it to a summary. Rows are combined here first."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.analytics.arrays import (
    Indices,
    arrival_clock,
    coded,
    digests,
    firsts,
    flags,
    local_times,
    mixed,
    run_starts,
)
from recsys.analytics.summaries import DAY, HOUR, Measure, Summary
from recsys.settings import Settings
from recsys.store import Write, binary
from recsys.store.keys import analytics
from recsys.store.packing import RECORD, as_bytes, fixed, in_shard, joined, packed, single

#: Part of the stored format, and a multiple of the number of shards.
BUCKETS = 16
#: As MOST_LEAST in summaries.lua.
_MOST_LEAST = 256


class _Cells:
    """A table's rows, numbered by cell: a group in a period."""

    def __init__(self, summary: Summary, table: Any, settings: Settings, shards: int) -> None:
        self.summary, self.table, self.shards = summary, table, shards
        self._main = as_bytes(table[summary.by[0]]) if summary.by else None
        columns = [as_bytes(table[name]) for name in summary.by]
        texts = joined(columns, null=RECORD) if columns else pa.repeat(b"", len(table))
        self.group, self.groups = coded(texts)
        self.period, starts = coded(_periods(summary, table, settings))
        self.starts: Indices = starts.to_numpy()
        self.labels = list(map(str, self.starts.tolist()))
        weighted = "weight" in table.column_names
        self.weight = table["weight"].to_numpy() if weighted else np.ones(len(table), np.int8)

    @cached_property
    def cell(self) -> Indices:
        if len(self.starts) == 1:
            return self.group
        return coded(self.period * len(self.groups) + self.group)[0]

    @cached_property
    def names(self) -> list[Any]:
        return list(map(binary, self.groups.to_pylist()))

    @cached_property
    def home(self) -> Indices:
        """Each group's shard."""
        if self.shards == 1 or self._main is None:
            return np.zeros(len(self.groups), np.int64)
        prefixes = digests(self._main.take(firsts(self.group)).fill_null(b"")) >> np.uint64(60)
        return prefixes.astype(np.int64) % self.shards

    @cached_property
    def due(self) -> list[float]:
        """From when each period's working state waits for late rows."""
        due = self.starts + float(self.summary.period or math.inf)
        np.maximum.at(due, self.period, arrival_clock(self.table["time"].to_numpy(), HOUR))
        return due.tolist()  # type: ignore[no-any-return]

    def write(self, op: str, shard: int, args: Sequence[Any], **guard: Any) -> Write:
        return Write(op, [in_shard(analytics.summary(self.summary.name), shard)], args, **guard)

    def by_shard(self, shard: Indices, *order: Indices) -> Iterator[tuple[int, Indices]]:
        """For each shard, its places in these arrays, sorted by the others."""
        rank = shard
        for each in order:
            rank = rank * (int(each.max(initial=0)) + 1) + each
        places = np.argsort(rank.astype(np.min_scalar_type(rank.max(initial=0))), kind="stable")
        for mine in np.split(places, run_starts(shard[places])[1:]) if len(places) else ():
            yield int(shard[mine[0]]), mine

    def runs(self, rows: Indices, bucket: Indices, names: Sequence[Any]) -> list[Any]:
        """(period, due, bucket, rows) for each run of rows that share a period and a bucket."""
        starts = run_starts(self.period[rows], bucket)
        sizes = np.diff(starts, append=len(rows))
        runs: list[Any] = []
        for period, each, size in np.column_stack(
            [self.period[rows[starts]], bucket[starts], sizes]
        ).tolist():
            runs += (self.labels[period], self.due[period], names[each], size)
        return runs

    def flat(self, rows: Indices, values: Sequence[Any]) -> list[Any]:
        """(period, group, value) for each row."""
        args: list[Any] = [None] * (3 * len(rows))
        args[0::3] = map(self.labels.__getitem__, self.period[rows].tolist())
        args[1::3] = map(self.names.__getitem__, self.group[rows].tolist())
        args[2::3] = values
        return args


def _periods(summary: Summary, table: Any, settings: Settings) -> Any:
    if summary.period is None:
        return np.zeros(len(table), np.int64)
    if "period" in table.column_names:
        return table["period"]
    micros = local_times(table["time"], settings.zone).cast(pa.int64()).to_numpy()
    return micros // (summary.period * 10**6) * summary.period


def additions(summary: Summary, table: Any, settings: Settings, shards: int) -> list[Write]:
    """The table needs a column `time`. It may have `weight`, and `id` for rows that count once."""
    if summary.keep and len(table):
        recent = pc.greater(table["time"], pc.max(table["time"]).as_py() - summary.keep - DAY)
        table = table if pc.all(recent).as_py() else table.filter(recent)
    if not len(table):
        return []
    cells = _Cells(summary, table, settings, shards)
    writes = list(_totals(cells)) if "totals" in summary.parts else []
    for number, measure in enumerate(summary.measures.values()):
        if not measure.is_total:
            values = as_bytes(table[measure.column])
            reversible = summary.corrected and measure.kind in ("least", "exact")
            rows = np.flatnonzero(flags(values.is_valid()) & (reversible | (cells.weight > 0)))
            values = values if len(rows) == len(values) else values.take(rows)
            if measure.kind == "least":
                writes += _least(cells, f"m{number}", rows, values)
            else:
                writes += _distinct(cells, f"m{number}", measure, rows, values, settings)
    return writes


def _totals(cells: _Cells) -> Iterator[Write]:
    table = cells.table
    terms = [cells.weight.astype(np.float64)[:, None]]
    scales: list[int | None] = [None]
    for measure in filter(lambda each: each.is_total, cells.summary.measures.values()):
        term, scale = _terms(measure, table)
        terms.append(term * terms[0])
        scales.append(scale)

    def totals(columns: list[NDArray[np.float64]]) -> list[Any]:
        listed = [
            each[:, 0].tolist()
            if scale is None
            else np.column_stack([each.astype(np.int64), np.full(len(each), scale)]).tolist()
            for each, scale in zip(columns, scales, strict=True)
        ]
        return list(zip(*listed, strict=True))

    plain = np.arange(len(table))
    if "id" in table.column_names and table["id"].null_count < len(table):
        # Rows with an id travel one by one, since only Redis knows which are repeats.
        has_id = flags(table["id"].is_valid())
        plain, guarded = np.flatnonzero(~has_id), np.flatnonzero(has_id)
        for shard, mine in cells.by_shard(cells.home[cells.group[guarded]]):
            rows = guarded[mine]
            args = cells.flat(rows, totals([each[rows] for each in terms]))
            ids, times = (table[name].take(rows).to_pylist() for name in ("id", "time"))
            yield cells.write("summary_totals", shard, args, ids=ids, times=times)
        terms, cell = [each[plain] for each in terms], coded(cells.cell[plain])[0]
    else:
        cell = cells.cell
    if len(plain):
        sums = [np.column_stack([np.bincount(cell, limb) for limb in each.T]) for each in terms]
        rows = plain[firsts(cell)]
        for shard, mine in cells.by_shard(cells.home[cells.group[rows]]):
            args = cells.flat(rows[mine], totals([each[mine] for each in sums]))
            yield cells.write("summary_totals", shard, args)


def _terms(measure: Measure, table: Any) -> tuple[NDArray[np.float64], int | None]:
    """What each row adds: one number, or with a scale, four limbs of 32 bits."""
    if measure.column is None:
        return np.ones((len(table), 1)), None
    column = single(table[measure.column])
    if measure.kind == "count":
        return flags(column.is_valid())[:, None].astype(np.float64), None
    if pa.types.is_floating(column.type):
        return column.fill_null(0).to_numpy().astype(np.float64)[:, None], None
    scale = getattr(column.type, "scale", 0)
    exact = column.cast(pa.decimal128(38, scale)).fill_null(0)
    words = np.frombuffer(exact.buffers()[1], "<u4", 4 * len(exact), 16 * exact.offset)
    limbs = words.reshape(-1, 4).astype(np.float64)
    limbs[:, 3] = words[3::4].view("<i4")
    return limbs, scale


def _distinct(
    cells: _Cells, part: str, measure: Measure, rows: Indices, values: Any, settings: Settings
) -> Iterator[Write]:
    seeds = mixed(
        digests(cells.groups)[cells.group[rows]] + cells.starts[cells.period[rows]].view(np.uint64)
    )
    marks = mixed(digests(values) ^ seeds)
    codes, _ = coded(marks)
    way = "weighted" if cells.summary.corrected and measure.kind == "exact" else measure.kind
    once = firsts(codes)
    weights = np.bincount(codes, cells.weight[rows]).astype(np.int64)
    if way == "weighted":
        once, weights = once[weights != 0], weights[weights != 0]
    rows, marks = rows[once], marks[once]
    group, period = cells.group[rows], cells.period[rows]
    if way == "hyperloglog":
        for shard, mine in cells.by_shard(cells.home[group], period, group):
            runs = cells.runs(rows[mine], group[mine], cells.names)
            yield cells.write(
                "summary_hyperloglog", shard, [part, runs, packed(fixed(marks[mine]))]
            )
        return
    bucket = (marks % np.uint64(BUCKETS)).astype(np.int64)
    for shard, mine in cells.by_shard(bucket % cells.shards, period, bucket):
        if way == "bloom":
            members, extra = _bloom_places(marks[mine], settings)
        else:
            members, extra = (
                packed(fixed(marks[mine])),
                weights[mine].tolist() if way == "weighted" else [],
            )
        numbers, named = coded(group[mine])
        runs = cells.runs(rows[mine], bucket[mine], range(BUCKETS))
        args = [
            part,
            way,
            runs,
            packed(cells.groups.take(named)),
            (numbers + 1).tolist(),
            members,
            extra,
        ]
        yield cells.write("summary_distinct", shard, args)


def _bloom_places(marks: NDArray[np.uint64], settings: Settings) -> tuple[Any, list[int]]:
    """Each member's bits in its bucket's filter, and that filter's size in bits and probes."""
    probes = -math.log2(settings.analytics.bloom_error)
    bits = math.ceil(settings.analytics.bloom_capacity / BUCKETS * probes / math.log(2))
    places = mixed(marks[:, None] + mixed(np.arange(round(probes), dtype=np.uint64))) % np.uint64(
        bits
    )
    return places.ravel().tolist(), [bits, round(probes)]


def _least(cells: _Cells, part: str, rows: Indices, values: Any) -> Iterator[Write]:
    table = pa.table({"cell": cells.cell[rows], "value": values, "weight": cells.weight[rows]})
    examples = firsts(cells.cell)
    if not cells.summary.corrected:
        table = table.group_by("cell", use_threads=False).aggregate([("value", "min")])
        rows = examples[table["cell"].to_numpy()]
        for shard, mine in cells.by_shard(cells.home[cells.group[rows]]):
            least = list(map(binary, table["value_min"].take(mine).to_pylist()))
            yield cells.write("summary_least", shard, [part, *cells.flat(rows[mine], least)])
        return
    table = table.group_by(["cell", "value"], use_threads=False).aggregate([("weight", "sum")])
    table = table.filter(pc.not_equal(table["weight_sum"], 0))
    table = table.sort_by([("cell", "ascending"), ("value", "ascending")])
    cell, weights = table["cell"].to_numpy(), table["weight_sum"].to_numpy()
    added = np.cumsum(weights > 0)
    wanted = np.flatnonzero((weights < 0) | (added - added[cell.searchsorted(cell)] < _MOST_LEAST))
    rows = examples[cell[wanted]]
    group = cells.group[rows]
    for shard, mine in cells.by_shard(cells.home[group], cells.period[rows], group):
        runs = cells.runs(rows[mine], group[mine], cells.names)
        chosen = wanted[mine]
        args = [part, runs, packed(single(table["value"]).take(chosen)), weights[chosen].tolist()]
        yield cells.write("summary_weighted_least", shard, args)


def expiry(summary: Summary, settings: Settings) -> list[Write]:
    if summary.period is None:
        return []
    late = settings.analytics.late_days * DAY if summary.late is None else summary.late
    args = [late, summary.keep or False, summary.parts]
    return [Write("summary_expiry", [analytics.summary(summary.name)], args)]
