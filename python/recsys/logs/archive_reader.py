"""The archive as a log, which gives back the records that their source has lost."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any

import msgspec
import numpy as np

from recsys.errors import LogError
from recsys.events.chunks import MAX_LINE_BYTES, REJECT_BYTES, Chunk, Decoded, Reject
from recsys.logs.archive import Archive
from recsys.logs.inputs import Input
from recsys.logs.log import CHUNK_RECORDS, Extent, Log, Reader
from recsys.settings import Settings

_ENCODER = msgspec.json.Encoder()


@dataclass
class ArchivedChunk(Chunk):
    """A line for each row. A record may have several rows, and a rejected one has none."""

    rejects: list[Reject] = field(default_factory=list)

    def between(self, start: int, end: int) -> Chunk:
        part = super().between(start, end)
        rejects = [each for each in self.rejects if start <= each.offset < end]
        return ArchivedChunk(start, end, part.data, part.offsets, None, True, rejects)

    def complete(self, decoded: Decoded[Any]) -> None:
        """Add the rejects, and make `count` less `blanks` the number of records, as in a log."""
        decoded.rejects += self.rejects
        decoded.blanks += int(np.count_nonzero(np.diff(self.offsets()) == 0)) - len(self.rejects)


class ArchivedLog(Log):
    def __init__(self, source: Input[Any], settings: Settings) -> None:
        self.source, self.settings = source, settings
        self.archive = Archive(source.name, settings)

    def scan(self) -> dict[str, Extent]:
        return self.archive.scan()

    def open(self, partition: str, offset: int) -> Reader:
        return _ArchiveReader(self, partition, offset)


class _ArchiveReader(Reader):
    def __init__(self, log: ArchivedLog, partition: str, offset: int) -> None:
        self._log = log
        self._partition = partition
        self._offset = self._end = offset
        self._table: Any = None
        self._offsets: Any = None
        #: The offset, text and reason of each rejected record.
        self._rejected: Any = None

    def read(self, stop: int) -> Chunk | None:
        if self._offset >= self._end and not self._load():
            return None
        offsets, start, end = self._offsets, self._offset, min(self._end, stop)
        first = int(offsets.searchsorted(start))
        if first + CHUNK_RECORDS < len(offsets):
            # Ending where a record starts keeps its rows together, and suits the live log too.
            later = offsets[first + CHUNK_RECORDS :]
            end = min([end, *later[later.searchsorted(start, "right") :][:1].tolist()])
        last = int(offsets.searchsorted(end))
        self._offset = end
        lines, rejects = _lines(self._table[first:last]), self._rejects(start, end)
        return ArchivedChunk(start, end, lines, lambda: offsets[first:last], None, True, rejects)

    def _rejects(self, start: int, end: int) -> list[Reject]:
        if not self._rejected:
            return []
        first, last = self._rejected["offset"].to_numpy().searchsorted([start, end])
        return [
            Reject(
                row["offset"], row["reason"], row["text"][:REJECT_BYTES].decode(errors="replace")
            )
            for row in self._rejected[first:last].to_pylist()
        ]

    def _load(self) -> bool:
        archive = self._log.archive
        with archive.exclusive():
            parts = archive.parts(self._partition).get(self._partition, ())
            part = next((each for each in parts if each.start <= self._offset < each.end), None)
            if not part:
                return False
            if damage := archive.damage(part):
                raise LogError(f"{damage}; put it back from a backup")
            from recsys.logs.redecoding import current_rows  # Loads Arrow.

            rows, self._rejected = current_rows(archive, part, self._log.source, self._log.settings)
        self._table, self._end = rows.drop_columns("offset").combine_chunks(), part.end
        self._offsets = rows["offset"].to_numpy()
        return True


def _lines(table: Any) -> bytes | list[bytes]:
    """Rows as JSON. Columns that hold nothing are left out, which saves half of the work."""
    columns = {
        name: column.to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
        if column.null_count < len(column)
    }
    if not columns:
        return b""
    rows = list(map(_row_type(tuple(columns)), *columns.values()))
    block = _ENCODER.encode_lines(rows)
    return block if len(block) <= MAX_LINE_BYTES else block.split(b"\n")[:-1]


@cache
def _row_type(names: tuple[str, ...]) -> Any:
    return msgspec.defstruct("Row", names, gc=False)
