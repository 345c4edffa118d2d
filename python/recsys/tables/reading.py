"""Opening a source of any format as a table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa

from recsys.errors import InputError
from recsys.tables.database import open_database
from recsys.tables.delimited import open_delimited
from recsys.tables.json_lines import Late, open_json
from recsys.tables.layout import Header
from recsys.tables.names import Schema, check_mapping, find
from recsys.tables.sources import Source, open_bytes
from recsys.tables.table import PIECE_ROWS, ColumnBatch, ImportStats, ReadOptions, Table, gathered
from recsys.tables.text import opening

# A comment or a code fence may stand above the first record.
_JSON = re.compile(r"(?:\s*+(?://|#|```).*+)*+\s*+(?:\{\s*+\"|(\[\s*+\{))")
_NOT_TABLES = {
    b"PK\x03\x04": "a workbook or an archive; save the table in it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the table in it as CSV",
    b"\x1f\x8b": "packed with gzip; add .gz to its name",
    b"SQLite format": "a SQLite database; name it as sqlite:///PATH",
    b"\x93NUMPY": "a NumPy array, which only `recsys import vectors` reads",
}


def signature(source: Source) -> bytes:
    """A file's first bytes."""
    with open_bytes(source) as (file, _):
        return file.read(16)


def open_table(source: Source, encoding: str, header: Header, late: Late = lambda _: []) -> Table:
    """The format is told from the content."""
    if source.is_redis:
        raise InputError("from Redis, only vectors and hashes can be imported")
    if source.filesystem is None:
        return open_database(source.path)
    start = signature(source)
    if start.startswith(b"PAR1"):
        with _parquet(source) as file:
            return Table(file.schema_arrow.names, partial(_scan_parquet, source), "typed")
    for magic, what in _NOT_TABLES.items():
        if start.startswith(magic):
            raise InputError(f"it is {what}")
    text = opening(source, encoding)
    if not (json := _JSON.match(text)):
        return open_delimited(source, text, encoding, header)
    if json[1]:
        raise InputError("it is one JSON array; write one object on each line, as `jq -c .[]` does")
    return open_json(source, text, encoding, late)


@contextmanager
def _parquet(source: Source) -> Iterator["pa.parquet.ParquetFile"]:
    from pyarrow.parquet import ParquetFile

    with open_bytes(source) as (file, _):
        try:
            yield ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        except pa.ArrowException as error:
            raise InputError(f"it is not a whole Parquet file: {error}") from None


def _scan_parquet(
    source: Source, wanted: Sequence[int], stats: ImportStats
) -> Iterator[ColumnBatch]:
    with _parquet(source) as file:
        names = [file.schema_arrow.names[index] for index in wanted]
        row = 0
        pieces = file.iter_batches(PIECE_ROWS, columns=names, use_threads=False)
        for run in gathered(pieces, pa.RecordBatch.get_total_buffer_size):
            batch = run[0] if len(run) == 1 else pa.concat_batches(run)
            columns = [batch[name] for name in names]
            columns = [
                c.dictionary_decode() if pa.types.is_dictionary(c.type) else c for c in columns
            ]
            stats.done = (row + len(batch)) / file.metadata.num_rows
            yield ColumnBatch(columns, np.arange(row, row + len(batch)) + 1)
            row += len(batch)


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Errors about a source's content begin with its name."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source.name}: {error}") from None


def open_for(source: Source, schema: Schema, hints: ReadOptions) -> Table:
    """A table whose header is the row with the most of a schema's columns."""
    check_mapping(schema, hints.mapping)
    by_name = {field: name for field, name in hints.mapping.items() if not name.isdecimal()}
    needed = set(schema.required) - (hints.mapping.keys() - by_name.keys())

    def known(row: Sequence[str]) -> int:
        found = find(row, schema, by_name)
        return len(found) if found.keys() >= needed else 0

    def late(keys: list[str]) -> list[str]:
        taken = {*keys, *find(keys, schema, by_name), *schema.required, "rating"}
        return [field for field in schema.fields if field not in taken]

    header = Header(known, optional=len(by_name) < len(hints.mapping))
    return open_table(source, hints.encoding, header, late)
