"""Turning a table into the writes that add it to a summary, pre-aggregated by group and period."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.analytics.arrays import Indices, coded, digests, firsts, flags
from recsys.analytics.summaries import DAY, Measure, Summary, distinct
from recsys.analytics.summaries.cells import Cells
from recsys.analytics.summaries.erased import ErasedMembers
from recsys.events import clock
from recsys.events.repeats import Repeats, key_column
from recsys.settings import Settings
from recsys.store import Write, binary
from recsys.store.constants import LEAST_CANDIDATES
from recsys.store.keys import analytics
from recsys.store.packing import as_bytes, packed, single


def additions(
    summary: Summary, table: Any, settings: Settings, shards: int, erased: ErasedMembers
) -> list[Write]:
    """The table needs a column `time`. It may have `weight`, and `id` for rows that count once."""
    if summary.keep and len(table):
        times = table["time"].to_numpy()
        recent = times > clock.reached(times) - summary.keep - DAY
        table = table if recent.all() else table.filter(recent)
    if not len(table):
        return []
    cells = Cells(summary, table, settings, shards)
    writes = list(_totals(cells)) if "totals" in summary.parts else []
    if not all(measure.is_total for measure in summary.measures.values()):
        table = _counted(table, settings)
        cells = cells if table is cells.table else Cells(summary, table, settings, shards)
    for number, measure in enumerate(summary.measures.values()):
        if not measure.is_total:
            values = as_bytes(table[measure.column])
            retractable = summary.corrected and measure.kind in ("least", "exact")
            rows = np.flatnonzero(flags(values.is_valid()) & (retractable | (cells.weight > 0)))
            values = values if len(rows) == len(values) else values.take(rows)
            if measure.kind == "least":
                writes += _least(cells, f"m{number}", rows, values)
            elif len(rows):
                way = "weighted" if retractable else measure.kind
                members = digests(values)
                members = erased(members) if measure.column in summary.user_columns else members
                writes += distinct.additions(cells, f"m{number}", way, rows, members, settings)
    return writes


def _counted(table: Any, settings: Settings) -> Any:
    """The table without its own repeats, for the measures that Redis does not guard."""
    if "id" not in table.column_names or table["id"].null_count == len(table):
        return table
    keys = key_column(table)
    if len(keys.drop_null().unique()) + keys.null_count == len(keys):
        return table
    counts = Repeats(settings.stream.dedup_seconds).counts
    return table.filter(list(map(counts, keys.to_pylist(), table["time"].to_pylist())))


def _totals(cells: Cells) -> Iterator[Write]:
    table = cells.table
    terms = [cells.weight.astype(np.float64)[:, None]]
    scales: list[int | None] = [None]
    for measure in filter(lambda each: each.is_total, cells.summary.measures.values()):
        term, scale = _terms(measure, table)
        terms.append(term * terms[0])
        scales.append(scale)

    def totals(columns: Sequence[NDArray[Any]]) -> list[Any]:
        listed = [
            each[:, 0].tolist()
            if scale is None
            else np.column_stack([each.astype(np.int64), np.full(len(each), scale)]).tolist()
            for each, scale in zip(columns, scales, strict=True)
        ]
        return list(zip(*listed, strict=True))

    plain = np.arange(len(table))
    if "id" in table.column_names and table["id"].null_count < len(table):
        # Rows with an id are not pre-aggregated, since only Redis knows which are repeats.
        keys = key_column(table)
        has_id = flags(keys.is_valid())
        plain, with_id = np.flatnonzero(~has_id), np.flatnonzero(has_id)
        for shard, mine in cells.by_shard(cells.shard[cells.group[with_id]]):
            rows = with_id[mine]
            args = cells.flat(rows, totals([each[rows] for each in terms]))
            ids, times = (each.take(rows).to_pylist() for each in (keys, table["time"]))
            yield cells.write("summary_totals", shard, args, ids=ids, times=times)
        terms, cell = [each[plain] for each in terms], coded(cells.cell[plain])[0]
    else:
        cell = cells.cell
    if len(plain):
        sums = [np.column_stack([np.bincount(cell, limb) for limb in each.T]) for each in terms]
        rows = plain[firsts(cell)]
        for shard, mine in cells.by_shard(cells.shard[cells.group[rows]]):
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
        return _zeroed(column).to_numpy().astype(np.float64)[:, None], None
    scale = getattr(column.type, "scale", 0)
    exact = _zeroed(column.cast(pa.decimal128(38, scale)))
    words = np.frombuffer(exact.buffers()[1], "<u4", 4 * len(exact), 16 * exact.offset)
    limbs = words.reshape(-1, 4).astype(np.float64)
    limbs[:, 3] = words[3::4].view("<i4")
    return limbs, scale


def _zeroed(column: Any) -> Any:
    return column.fill_null(pa.scalar(0, column.type)) if column.null_count else column


def _least(cells: Cells, part: str, rows: Indices, values: Any) -> Iterator[Write]:
    table = pa.table({"cell": cells.cell[rows], "value": values, "weight": cells.weight[rows]})
    examples = firsts(cells.cell)
    if not cells.summary.corrected:
        table = table.group_by("cell", use_threads=False).aggregate([("value", "min")])
        rows = examples[table["cell"].to_numpy()]
        for shard, mine in cells.by_shard(cells.shard[cells.group[rows]]):
            least = list(map(binary, table["value_min"].take(mine).to_pylist()))
            yield cells.write("summary_least", shard, [part, *cells.flat(rows[mine], least)])
        return
    table = table.group_by(["cell", "value"], use_threads=False).aggregate([("weight", "sum")])
    table = table.filter(table["weight_sum"].to_numpy() != 0)
    table = table.sort_by([("cell", "ascending"), ("value", "ascending")])
    cell, weights = table["cell"].to_numpy(), table["weight_sum"].to_numpy()
    added = np.cumsum(weights > 0)
    rank = added - added[cell.searchsorted(cell)]
    wanted = np.flatnonzero((weights < 0) | (rank < LEAST_CANDIDATES))
    rows = examples[cell[wanted]]
    group = cells.group[rows]
    for shard, mine in cells.by_shard(cells.shard[group], cells.period[rows], group):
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
