"""Adding decoded records to the archive."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from recsys.logs import partitions
from recsys.logs.archive import DECODING, EXPIRED, Archive, Part
from recsys.logs.archive_tables import (
    RAW_SCHEMA,
    decoding_digest,
    raw_table,
    to_table,
    without_erased,
)
from recsys.logs.control import ControlLog
from recsys.logs.feed import replay
from recsys.logs.inputs import Input
from recsys.settings import Settings

FLUSH_ROWS = 500_000
FLUSH_RAW_BYTES = 32 << 20
FLUSH_SECONDS = 30
#: This many files in a row that are each smaller than MERGE_BYTES are merged into one.
MERGE_FILES = 16
MERGE_BYTES = 1 << 20


@dataclass
class _Buffer:
    end: int
    tables: list[Any] = field(default_factory=list)
    raw: list[Any] = field(default_factory=list)
    since: float = field(default_factory=time.monotonic)


class ArchiveWriter:
    """Holds rows until they make a file. What a crash loses is read from the log again."""

    def __init__(self, source: Input[Any], settings: Settings) -> None:
        self._archive = Archive(source.name, settings)
        self._control = ControlLog(settings)
        self._buffers: dict[str, _Buffer] = {}
        self._decoding = decoding_digest(settings)
        self._rows = self._raw_bytes = 0
        #: How far each partition is held, on the disk or here.
        self.cursor = {name: extent.end for name, extent in self._archive.scan().items()}

    def add(
        self, partition: str, start: int, end: int, tables: list[Any], raw: Sequence[Any] = ()
    ) -> None:
        """Take the rows and the text of a range of offsets, if it starts at the cursor."""
        if start == self.cursor.get(partition, 0):
            buffer = self._buffers.setdefault(partition, _Buffer(end))
            buffer.tables += tables
            buffer.raw += filter(len, raw)
            for held in (buffer.tables, buffer.raw):
                if len(held) > 500:
                    held[:] = [pa.concat_tables(held).combine_chunks()]
            buffer.end = self.cursor[partition] = end
            self._rows += sum(map(len, tables))
            self._raw_bytes += sum(each["text"].nbytes for each in raw)

    @property
    def full(self) -> bool:
        return self._rows >= FLUSH_ROWS or self._raw_bytes >= FLUSH_RAW_BYTES

    def flush(self, older_than: float = 0) -> None:
        for partition, buffer in list(self._buffers.items()):
            if time.monotonic() - buffer.since >= older_than:
                with self._archive.exclusive():
                    self._write(partition, buffer)
                del self._buffers[partition]
                self._rows -= sum(map(len, buffer.tables))
                self._raw_bytes -= sum(each["text"].nbytes for each in buffer.raw)

    def _write(self, partition: str, buffer: _Buffer) -> None:
        parts = self._archive.parts(partition).get(partition, [])
        start = parts[-1].end if parts else 0  # Training may have archived some of ours already.
        if start >= buffer.end:
            self.cursor[partition] = start
            return
        self._control.sync()
        rows = self._control.rewrite_table(partition, _from(start, buffer.tables))
        raw = _from(start, buffer.raw or [RAW_SCHEMA.empty_table()])
        raw = without_erased(raw, rows, self._control)
        notes = {DECODING: self._decoding} if partitions.is_external(partition) else {}
        if merged := self._mergeable(parts, notes.get(DECODING)):
            older = [self._archive.notes(part) for part in merged]
            notes |= {name: str(sum(int(n.get(name, 0)) for n in older)) for name in EXPIRED}
            # Older files lack the columns that were added since, which become nulls.
            tables = [*map(self._archive.load, merged), rows]
            start, rows = merged[0].start, pa.concat_tables(tables, promote_options="default")
            raw = pa.concat_tables([*filter(None, map(self._archive.load_raw, merged)), raw])
        self._archive.replace(partition, start, buffer.end, rows, raw, notes)

    def _mergeable(self, parts: list[Part], decoding: str | None) -> list[Part]:
        last = parts[-MERGE_FILES:]
        if len(last) < MERGE_FILES or any(part.size >= MERGE_BYTES for part in last):
            return []
        # Merging a damaged file would give its content a valid checksum.
        notes = (self._archive.damage(part) or self._archive.notes(part) for part in last)
        fits = all(isinstance(each, dict) and each.get(DECODING) == decoding for each in notes)
        return last if fits else []


def _from(start: int, tables: list[Any]) -> Any:
    table = pa.concat_tables(tables)
    return table.slice(int(table["offset"].to_numpy().searchsorted(start)))


def archive_now(source: Input[Any], settings: Settings) -> Archive:
    """Bring the archive up to the end of the logs, whether or not `dataflows.archive` runs."""
    writer = ArchiveWriter(source, settings)
    for partition, chunk, decoded in replay(source, settings, dict(writer.cursor)):
        rows, raw = to_table(source.record, decoded), raw_table(decoded)
        writer.add(partition, chunk.start, chunk.end, [rows], [raw])
        if writer.full:
            writer.flush()
    writer.flush()
    return Archive(source.name, settings)
