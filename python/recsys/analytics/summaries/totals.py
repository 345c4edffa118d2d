"""The writes of a summary's counts and sums."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.analytics.arrays import Indices, coded, concatenated, firsts, flags
from recsys.analytics.summaries import Measure, Summary
from recsys.analytics.summaries.cells import Cells
from recsys.events.repeats import has_ids, key_column
from recsys.store import Write
from recsys.store.packing import single


class Terms(NamedTuple):
    """What each row adds to one total: a float, or with a `scale`, four limbs of 32 bits."""

    values: NDArray[Any]
    scale: int | None = None

    def take(self, rows: Indices) -> "Terms":
        return Terms(self.values[rows], self.scale)

    def sums(self, cell: Indices) -> "Terms":
        """The sum for each cell. Limbs carry, so that each stays exact as a number in Lua."""
        if self.scale is None:
            return Terms(np.bincount(cell, self.values))
        sums = np.zeros((4, cell.max() + 1), np.int64)
        for limb in range(4):
            np.add.at(sums[limb], cell, self.values[:, limb])
            if limb < 3:
                sums[limb + 1], sums[limb] = divmod(sums[limb], 1 << 32)
        return Terms(sums.T, self.scale)

    def listed(self) -> list[Any]:
        if self.scale is None:
            return list(self.values.tolist())
        return [[*limbs, self.scale] for limbs in self.values.tolist()]


class Subtotals(NamedTuple):
    """One row of a table for each of its cells, and the totals of all the cell's rows."""

    rows: Any
    terms: list[Terms]


def terms_of(summary: Summary, table: Any) -> list[Terms]:
    """The terms of the count of rows, and then of each of the summary's totals."""
    measures = [Measure("count"), *(each for each in summary.measures.values() if each.is_total)]
    terms = [_terms(measure, table) for measure in measures]
    if "weight" not in table.column_names:
        return terms
    weight = table["weight"].to_numpy()
    return [
        Terms((each.values.T * weight.astype(each.values.dtype)).T, each.scale) for each in terms
    ]


def _terms(measure: Measure, table: Any) -> Terms:
    if measure.column is None:
        return Terms(np.ones(len(table)))
    column = single(table[measure.column])
    if measure.kind == "count":
        return Terms(flags(column.is_valid()).astype(np.float64))
    if pa.types.is_floating(column.type):
        return Terms(np.asarray(_zeroed(column).to_numpy(), np.float64))
    scale = getattr(column.type, "scale", 0)
    exact = _zeroed(column.cast(pa.decimal128(38, scale)))
    words = np.frombuffer(exact.buffers()[1], "<u4", 4 * len(exact), 16 * exact.offset)
    limbs = words.reshape(-1, 4).astype(np.int64)
    limbs[:, 3] = words[3::4].view("<i4")
    return Terms(limbs, scale)


def _zeroed(column: Any) -> Any:
    return column.fill_null(pa.scalar(0, column.type)) if column.null_count else column


def subtotals(cells: Cells) -> Subtotals:
    """Sum a table that has no ids."""
    sums = [each.sums(cells.cell) for each in terms_of(cells.summary, cells.table)]
    return Subtotals(cells.table.take(firsts(cells.cell)), sums)


def stacked(parts: Sequence[Subtotals]) -> Subtotals:
    terms = [
        Terms(np.concatenate([each.values for each in same]), same[0].scale)
        for same in zip(*(part.terms for part in parts), strict=True)
    ]
    return Subtotals(concatenated([part.rows for part in parts]), terms)


def additions(cells: Cells, terms: list[Terms]) -> Iterator[Write]:
    """`terms` has what each of the table's rows adds."""

    def arguments(rows: Indices, terms: list[Terms], places: Indices) -> list[Any]:
        return cells.flat(rows, list(zip(*(t.take(places).listed() for t in terms), strict=True)))

    table, plain, cell = cells.table, np.arange(len(cells.table)), cells.cell
    if has_ids(table):
        # Rows with an id are not pre-aggregated, since only Redis knows which are repeats.
        keys = key_column(table)
        has_id = flags(keys.is_valid())
        plain, with_id = np.flatnonzero(~has_id), np.flatnonzero(has_id)
        for shard, mine in cells.by_shard(cells.shard[cells.group[with_id]]):
            rows = with_id[mine]
            ids, times = (each.take(rows).to_pylist() for each in (keys, table["time"]))
            args = arguments(rows, terms, rows)
            yield cells.write("summary_totals", shard, args, ids=ids, times=times)
        terms, cell = [each.take(plain) for each in terms], coded(cell[plain])[0]
    if len(plain):
        sums, rows = [each.sums(cell) for each in terms], plain[firsts(cell)]
        for shard, mine in cells.by_shard(cells.shard[cells.group[rows]]):
            yield cells.write("summary_totals", shard, arguments(rows[mine], sums, mine))
