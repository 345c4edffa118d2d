"""Parquet files and tables in memory, which keep their columns' types."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.tables.sources import Source, open_bytes
from recsys.tables.table import PIECE_ROWS, ColumnBatch, ImportStats, Table, gathered

_Path = tuple[str, ...]


def open_parquet(source: Source) -> Table:
    with _parquet(source) as file:
        paths = list(_paths(file.schema_arrow))

    def scan(wanted: Sequence[int], stats: ImportStats) -> Iterator[ColumnBatch]:
        with _parquet(source) as file:
            outer = list(dict.fromkeys(paths[index][0] for index in wanted))
            kinds = (each.type for each in file.schema_arrow if each.name in outer)
            rows = PIECE_ROWS * (64 if all(map(pa.types.is_primitive, kinds)) else 1)
            pieces = file.iter_batches(rows, columns=outer, use_threads=False)
            runs = gathered(pieces, pa.RecordBatch.get_total_buffer_size)
            yield from _batches(runs, [paths[i] for i in wanted], file.metadata.num_rows, stats)

    return Table([".".join(path) for path in paths], scan, "typed")


def open_in_memory(table: pa.Table) -> Table:
    paths = list(_paths(table.schema))

    def scan(wanted: Sequence[int], stats: ImportStats) -> Iterator[ColumnBatch]:
        pieces = table.select(list({paths[i][0] for i in wanted})).to_batches(16 * PIECE_ROWS)
        runs = gathered(filter(len, pieces), lambda piece: piece.nbytes)
        return _batches(runs, [paths[index] for index in wanted], len(table), stats)

    return Table([".".join(path) for path in paths], scan, "typed")


def _paths(fields: Iterable[pa.Field], outer: _Path = ()) -> Iterator[_Path]:
    """As in JSON, a field of a struct is the column `outer.inner`."""
    for field in fields:
        yield (*outer, field.name)
        if pa.types.is_struct(field.type):
            yield from _paths(field.type, (*outer, field.name))


@contextmanager
def _parquet(source: Source) -> Iterator["pa.parquet.ParquetFile"]:
    from pyarrow.parquet import ParquetFile

    with open_bytes(source) as (file, _):
        try:
            yield ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except pa.ArrowException as error:
            raise InputError(f"it is not a whole Parquet file: {error}") from None


def _batches(
    runs: Iterable[list[pa.RecordBatch]], paths: list[_Path], rows: int, stats: ImportStats
) -> Iterator[ColumnBatch]:
    row = 0
    for run in runs:
        batch = run[0] if len(run) == 1 else pa.concat_batches(run)
        columns = [_plain(reduce(pc.struct_field, inner, batch[outer])) for outer, *inner in paths]
        stats.done = (row + len(batch)) / rows
        yield ColumnBatch(columns, np.arange(row, row + len(batch)) + 1)
        row += len(batch)


def _plain(values: pa.Array) -> pa.Array:
    """Without the encodings that many of Arrow's functions lack."""
    if pa.types.is_dictionary(values.type):
        return _plain(values.dictionary).take(values.indices)
    return values.cast(pa.string()) if pa.types.is_string_view(values.type) else values
