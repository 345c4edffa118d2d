"""Turning a table into the writes that add it to a summary, pre-aggregated by group and period."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.analytics.arrays import Indices, concatenated, digests, firsts, flags
from recsys.analytics.summaries import DAY, Summary, distinct, totals
from recsys.analytics.summaries.cells import Cells
from recsys.analytics.summaries.erased import ErasedMembers
from recsys.events import clock
from recsys.events.repeats import Repeats, has_ids, key_column
from recsys.settings import Settings
from recsys.store import Write, binary
from recsys.store.constants import LEAST_CANDIDATES
from recsys.store.keys import analytics
from recsys.store.packing import as_bytes, packed, single


class Additions:
    """Gathers what a span adds to some summaries.

    Where they have only totals, each table is summed at once, while it is in the processor's cache.
    """

    def __init__(self, summaries: Sequence[Summary], settings: Settings) -> None:
        self._summaries, self._settings = summaries, settings
        self._only_totals = all(each.parts == ["totals"] for each in summaries)
        self._tables: list[Any] = []
        self._subtotals: list[list[totals.Subtotals]] = [[] for _ in summaries]

    def add(self, table: Any) -> None:
        if self._only_totals and not has_ids(table):
            for summary, subtotals in zip(self._summaries, self._subtotals, strict=True):
                if len(rows := _recent(summary, table)):
                    subtotals.append(totals.subtotals(Cells(summary, rows, self._settings, 1)))
        elif len(table):
            self._tables.append(table)

    def writes(self, shards: int, erased: ErasedMembers) -> list[Write]:
        writes: list[Write] = []
        table = concatenated(self._tables) if self._tables else ()
        for summary, subtotals in zip(self._summaries, self._subtotals, strict=True):
            writes += additions(summary, table, self._settings, shards, erased)
            if subtotals:
                rows, terms = totals.stacked(subtotals)
                writes += totals.additions(Cells(summary, rows, self._settings, shards), terms)
        return writes


def additions(
    summary: Summary, table: Any, settings: Settings, shards: int, erased: ErasedMembers
) -> list[Write]:
    """The table needs a column `time`. It may have `weight`, and `id` for rows that count once."""
    if not len(table := _recent(summary, table)):
        return []
    cells = Cells(summary, table, settings, shards)
    writes: list[Write] = []
    if "totals" in summary.parts:
        writes += totals.additions(cells, totals.terms_of(summary, table))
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


def _recent(summary: Summary, table: Any) -> Any:
    """The table without the rows whose results would expire at once."""
    if not summary.keep or not len(table):
        return table
    times = table["time"].to_numpy()
    recent = times > clock.reached(times) - summary.keep - DAY
    return table if recent.all() else table.filter(recent)


def _counted(table: Any, settings: Settings) -> Any:
    """The table without its own repeats, for the measures that Redis does not guard."""
    if not has_ids(table):
        return table
    keys = key_column(table)
    if len(keys.drop_null().unique()) + keys.null_count == len(keys):
        return table
    counts = Repeats(settings.stream.dedup_seconds).counts
    return table.filter(list(map(counts, keys.to_pylist(), table["time"].to_pylist())))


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
