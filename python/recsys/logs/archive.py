"""All history as Parquet: `v1/INPUT/PARTITION/START-END.parquet`, locally or through fsspec.

A file holds the decoded records of a range of offsets, and a column `offset`. The names alone say
how far a partition is archived, so the archive needs no cursor, and outlives Redis.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from recsys.errors import SettingsError
from recsys.events.chunks import Chunk
from recsys.files import locked, private_folder, replacing
from recsys.logs.log import CHUNK_RECORDS, Extent, Log, Reader
from recsys.settings import Settings

FORMAT = "v1"


class Part(NamedTuple):
    start: int
    end: int
    path: str
    size: int


class Archive(Log):
    """One input's archive. As a log, it gives back the records that their source has lost."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name = name
        self._home = settings.home
        self._url = f"{(settings.archive or str(settings.home / 'archive')).rstrip('/')}/{FORMAT}"
        self.local = "://" not in self._url

    @cached_property
    def _place(self) -> tuple[Any, str]:
        import fsspec

        try:
            files, root = fsspec.url_to_fs(self._url, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise SettingsError(f"ARCHIVE: {error}") from None
        return files, f"{root}/{self._name}"

    @property
    def files(self) -> Any:
        """The fsspec file system."""
        return self._place[0]

    def exclusive(self) -> AbstractContextManager[int]:
        """Lock out the other writers that share the data folder, so that a listing stays valid."""
        return locked(private_folder(self._home) / f"archive-{self._name}.lock")

    def listing(self, partition: str = "") -> dict[str, list[Part]]:
        """Every file, by partition, in order; of two with one start, the longer comes first."""
        found: dict[str, list[Part]] = {}
        if self.local and not Path(self._url, self._name).expanduser().exists():
            return found
        for path, info in self.files.find(f"{self._place[1]}/{partition}", detail=True).items():
            if match := re.search(r"/([^/]+)/(\d{16})-(\d{16})\.parquet$", path):
                part = Part(int(match[2]), int(match[3]), path, info["size"])
                found.setdefault(match[1], []).append(part)
        return {
            name: sorted(parts, key=lambda p: (p.start, -p.end)) for name, parts in found.items()
        }

    def parts(self, partition: str = "") -> dict[str, list[Part]]:
        """Files that hold each record once: a merged file hides the ones that it was made from."""
        chains = {}
        for name, parts in self.listing(partition).items():
            chain = chains[name] = [parts[0]]
            chain.extend(part for part in parts if part.start >= chain[-1].end)
        return chains

    def load(self, part: Part, columns: list[str] | None = None) -> Any:
        import pyarrow.parquet

        with self.files.open(part.path) as file:
            return pyarrow.parquet.ParquetFile(file).read(columns, use_threads=False)

    def store(self, partition: str, start: int, end: int, table: Any) -> None:
        """Write a file, which appears whole or not at all."""
        import pyarrow.parquet

        folder = f"{self._place[1]}/{partition}"
        path = f"{folder}/{start:016d}-{end:016d}.parquet"
        self.files.makedirs(folder, exist_ok=True)
        if self.local:
            with replacing(Path(path)) as temporary:
                pyarrow.parquet.write_table(table, temporary, compression="zstd")
        else:
            with self.files.open(f"{folder}/.writing", "wb") as file:
                pyarrow.parquet.write_table(table, file, compression="zstd")
            self.files.mv(f"{folder}/.writing", path)

    def scan(self) -> dict[str, Extent]:
        return {name: Extent(0, parts[-1].end) for name, parts in self.parts().items()}

    def open(self, partition: str, offset: int) -> Reader:
        return _ArchiveReader(self, partition, offset)


class _ArchiveReader(Reader):
    def __init__(self, archive: Archive, partition: str, offset: int) -> None:
        self._archive = archive
        self._partition = partition
        self._offset = self._end = offset
        self._table: Any = None

    def read(self, stop: int) -> Chunk | None:
        if self._offset >= self._end and not self._load():
            return None
        offsets = self._table["offset"].to_numpy()
        start, end = self._offset, min(self._end, stop)
        first = int(offsets.searchsorted(start))
        if first + CHUNK_RECORDS < len(offsets):
            # Ending where a record starts keeps its rows together, and suits the live log too.
            later = offsets[first + CHUNK_RECORDS :]
            end = min([end, *later[later.searchsorted(start, "right") :][:1].tolist()])
        last = int(offsets.searchsorted(end))
        self._offset = end
        rows = self._table.slice(first, last - first).drop_columns("offset")
        return Chunk(start, end, list(_lines(rows)), lambda: offsets[first:last], canonical=True)

    def _load(self) -> bool:
        with self._archive.exclusive():
            for part in self._archive.parts(self._partition).get(self._partition, ()):
                if part.end > self._offset:
                    self._table, self._end = self._archive.load(part).combine_chunks(), part.end
                    return True
        return False


def _lines(table: Any) -> Iterator[bytes]:
    row = msgspec.defstruct("Row", table.column_names)
    return map(msgspec.json.encode, map(row, *(column.to_pylist() for column in table.columns)))
