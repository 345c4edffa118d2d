"""Adding decoded records to the archive."""

import time
import types
import typing
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from recsys.events.chunks import Decoded
from recsys.events.columns import Events
from recsys.events.properties import Properties
from recsys.logs.archive import Archive
from recsys.logs.control import ControlLog
from recsys.logs.feed import replay
from recsys.logs.inputs import Input
from recsys.settings import Settings

FLUSH_ROWS = 500_000
FLUSH_SECONDS = 30
#: This many files in a row that are each smaller than MERGE_BYTES are merged into one.
MERGE_FILES = 16
MERGE_BYTES = 1 << 20

_TYPES = {
    str: pa.string(),
    float: pa.float64(),
    int: pa.int64(),
    bool: pa.bool_(),
    Decimal: pa.string(),
    tuple[str, ...]: pa.list_(pa.string()),
    tuple[float, ...]: pa.list_(pa.float64()),
    Properties: pa.string(),  # A JSON object.
}


@cache
def schema(record: type[msgspec.Struct]) -> Any:
    """A column for each field of the record, and `offset`."""
    columns = []
    for each in msgspec.structs.fields(record):
        optional = isinstance(each.type, types.UnionType)
        columns.append(
            (each.name, _TYPES[typing.get_args(each.type)[0] if optional else each.type])
        )
    return pa.schema([*columns, ("offset", pa.int64())])


def to_table(record: type[msgspec.Struct], decoded: Decoded[Any]) -> Any:
    rows, names = decoded.rows, record.__struct_fields__
    if isinstance(rows, Events):
        columns = [rows.column(name) for name in names]
    elif isinstance(rows, pa.Table):
        columns = [rows[name].cast(schema(record).field(name).type) for name in names]
    else:
        columns = [_cells([getattr(row, name) for row in rows]) for name in names]
    return pa.table([*columns, np.asarray(decoded.offsets(), np.int64)], schema=schema(record))


def _cells(values: list[Any]) -> list[Any]:
    cells = msgspec.to_builtins(values)
    return [msgspec.json.encode(cell) if type(cell) is dict else cell for cell in cells]


@dataclass
class _Buffer:
    end: int
    tables: list[Any] = field(default_factory=list)
    since: float = field(default_factory=time.monotonic)


class ArchiveWriter:
    """Holds rows until they make a file. What a crash loses is read from the log again."""

    def __init__(self, source: Input[Any], settings: Settings) -> None:
        self._archive = Archive(source.name, settings)
        self._control = ControlLog(settings)
        self._buffers: dict[str, _Buffer] = {}
        self._rows = 0
        #: How far each partition is held, on the disk or here.
        self.cursor = {name: extent.end for name, extent in self._archive.scan().items()}

    def add(self, partition: str, start: int, end: int, tables: list[Any]) -> None:
        """Take the rows of a range of offsets, unless it does not start at the cursor."""
        if start == self.cursor.get(partition, 0):
            buffer = self._buffers.setdefault(partition, _Buffer(end))
            buffer.tables += tables
            if len(buffer.tables) > 500:
                buffer.tables = [pa.concat_tables(buffer.tables).combine_chunks()]
            buffer.end = self.cursor[partition] = end
            self._rows += sum(map(len, tables))

    @property
    def full(self) -> bool:
        return self._rows >= FLUSH_ROWS

    def flush(self, older_than: float = 0) -> None:
        for partition, buffer in list(self._buffers.items()):
            if time.monotonic() - buffer.since >= older_than:
                with self._archive.exclusive():
                    self._write(partition, buffer)
                del self._buffers[partition]
                self._rows -= sum(map(len, buffer.tables))

    def _write(self, partition: str, buffer: _Buffer) -> None:
        parts = self._archive.parts(partition).get(partition, [])
        start = parts[-1].end if parts else 0  # Training may have archived some of ours already.
        if start >= buffer.end:
            self.cursor[partition] = start
            return
        table = pa.concat_tables(buffer.tables)
        table = table.slice(int(table["offset"].to_numpy().searchsorted(start)))
        table = self._control.rewrite_table(partition, table)
        merged = parts[-MERGE_FILES:]
        if len(merged) == MERGE_FILES and all(part.size < MERGE_BYTES for part in merged):
            # Older files lack the columns that were added since, which become nulls.
            tables = [*map(self._archive.load, merged), table]
            start, table = merged[0].start, pa.concat_tables(tables, promote_options="default")
        self._archive.store(partition, start, buffer.end, table)
        for part in self._archive.listing(partition)[partition]:
            if part.start >= start and (part.start, part.end) != (start, buffer.end):
                self._archive.files.rm_file(part.path)


def archive_now(source: Input[Any], settings: Settings) -> Archive:
    """Bring the archive up to the end of the logs, whether or not `dataflows.archive` runs."""
    writer = ArchiveWriter(source, settings)
    for partition, chunk, decoded in replay(source, settings, dict(writer.cursor)):
        writer.add(partition, chunk.start, chunk.end, [to_table(source.record, decoded)])
        if writer.full:
            writer.flush()
    writer.flush()
    return Archive(source.name, settings)
