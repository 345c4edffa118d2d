"""All history as Parquet: `v1/INPUT/PARTITION/START-END.parquet`, locally or through fsspec.

A file holds the decoded rows of a range of offsets, and a column `offset`. The names alone say
how far a partition is archived, so the archive needs no cursor, and outlives Redis.

The file of the same name under `v1/INPUT-raw` holds the records' text, from which the rows can be
decoded again. It is written first. A record without text, such as an erased user's, is its rows.

A file's footer has notes: its format, a checksum, and the others named below. Files of format 1
have no notes and no text.
"""

import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from recsys.errors import LogError
from recsys.files import write_atomically
from recsys.logs.log import NO_STOP, Extent
from recsys.object_store import ObjectStore, is_remote
from recsys.settings import Settings
from recsys.store import locks

LAYOUT = "v1"
FORMAT_VERSION = 2
#: The digest of the settings under which a Kafka topic's or a log file's rows were decoded.
DECODING = "decoding"
#: How many exposures, and how many other rows, retention has removed from the file.
EXPIRED = ("expired_exposures", "expired_events")
_FORMAT, _CHECKSUM, _HAS_RAW = "recsys_format", "checksum", "has_raw"
_RAW = "-raw"
#: The checksum covers the file's place and bytes, with this standing where it will be written.
_BLANK = b"crc32:????????"
#: Columns whose values hardly repeat, so that a dictionary would only add to them.
_ENCODINGS = {"offset": "DELTA_BINARY_PACKED", "text": "PLAIN"}


class Part(NamedTuple):
    start: int
    end: int
    path: str
    size: int


class Archive:
    """One input's archive."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name = name
        self._settings = settings
        self._url = f"{(settings.archive or str(settings.home / 'archive')).rstrip('/')}/{LAYOUT}"
        self.local = not is_remote(settings)

    @cached_property
    def _place(self) -> tuple[Any, str]:
        if not self.local:
            store = ObjectStore.of(self._settings)
            return store, f"{store.root}/{LAYOUT}/{self._name}"
        import fsspec

        files, root = fsspec.url_to_fs(self._url)
        return files, f"{root}/{self._name}"

    @property
    def files(self) -> Any:
        """The file system, for our own calls. A remote store's failures are UnavailableErrors."""
        return self._place[0]

    @property
    def file_system(self) -> Any:
        """The fsspec file system, for libraries that take one."""
        return self.files if self.local else self.files.file_system

    def _translating(self) -> AbstractContextManager[None]:
        return nullcontext() if self.local else self.files.guard()

    @property
    def _lock_name(self) -> str:
        return f"archive-{self._name.removesuffix(_RAW)}"

    def revision(self) -> int:
        """Changes when a writer adds a file. Costs no request to a remote store."""
        return locks.revision(self._settings, self._lock_name)

    def mark_changed(self) -> None:
        locks.touch(self._settings, self._lock_name)

    def remove_old_versions(self, names: Callable[[str], bool]) -> None:
        """On a versioned bucket, delete the replaced files of the archives with such names."""
        if not self.local:
            self.files.remove_old_versions(
                self._place[1].rpartition("/")[0],
                lambda path: names(path.partition("/")[0].removesuffix(_RAW)),
            )

    def exclusive(self) -> AbstractContextManager[object]:
        """Lock out the other writers, so that a listing stays valid."""
        return locks.exclusive(self._settings, self._lock_name)

    @cached_property
    def raw(self) -> "Archive":
        """The files of text. They share this archive's lock."""
        return Archive(self._name + _RAW, self._settings)

    def names(self) -> set[str]:
        """The inputs and the joined logs that have an archive beside this one."""
        root = self._place[1].rpartition("/")[0]
        found = self.files.ls(root, detail=False) if self.files.exists(root) else ()
        return {path.rstrip("/").rpartition("/")[2].removesuffix(_RAW) for path in found}

    def remove_leftovers(self) -> None:
        """Delete what killed writers have left: temporary files, and text without rows."""
        rows, raw = ({*self.files.find(each._place[1])} for each in (self, self.raw))
        paired = {self.raw._place[1] + path.removeprefix(self._place[1]) for path in rows}
        for path in {each for each in rows | raw if Path(each).name[0] == "."} | (raw - paired):
            self.remove(path)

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

    def locked_parts(self, partition: str, start: int = 0, end: int = NO_STOP) -> Iterator[Part]:
        """The files with offsets in a range, each with the lock held. Others write between two."""
        parts: list[Part] = []
        while start < end:
            with self.exclusive():
                if not parts or not self.files.exists(parts[0].path):  # It may have been merged.
                    parts = [p for p in self.parts(partition).get(partition, ()) if p.end > start]
                if not parts or parts[0].start >= end:
                    return
                start = parts[0].end
                yield parts.pop(0)

    def scan(self, partition: str = "") -> dict[str, Extent]:
        return {name: Extent(0, parts[-1].end) for name, parts in self.parts(partition).items()}

    @contextmanager
    def opened(self, part: Part) -> Iterator[Any]:
        """The file as a `ParquetFile`."""
        import pyarrow.parquet

        with self._translating(), self.files.open(part.path) as file:
            try:
                # Buffering ahead uses Arrow's threads. One that frees Python's bytes while the
                # interpreter exits aborts the process.
                parquet = pyarrow.parquet.ParquetFile(file, pre_buffer=False)
                if int(version := _notes(parquet).get(_FORMAT, 1)) > FORMAT_VERSION:
                    raise LogError(f"{part.path} has format {version}; upgrade recsys to read it")
                yield parquet
            except (pyarrow.ArrowInvalid, OSError, UnicodeError) as error:
                if isinstance(error, OSError) and (error.errno or not self.local):
                    raise
                raise LogError(f"the archive's file {part.path} is damaged: {error}") from None

    def notes(self, part: Part) -> dict[str, str]:
        with self.opened(part) as file:
            return _notes(file)

    def load(self, part: Part, columns: list[str] | None = None) -> Any:
        """A table whose schema's metadata is the file's notes."""
        with self.opened(part) as file:
            return file.read(columns, use_threads=False).replace_schema_metadata(_notes(file))

    def raw_part(self, part: Part) -> Part:
        return part._replace(path=self.raw._place[1] + part.path.removeprefix(self._place[1]))

    def load_raw(self, part: Part, columns: list[str] | None = None) -> Any:
        """The text beside a file of rows, or None."""
        try:
            return self.raw.load(self.raw_part(part), columns)
        except FileNotFoundError:
            return None

    def damage(self, part: Part) -> str | None:
        """What is wrong with a file or with the text beside it, if anything."""
        try:
            if _CHECKSUM not in (notes := self.notes(part)):
                self.load(part)
                return None
        except LogError as error:
            return str(error)
        checksum = notes[_CHECKSUM].encode()
        before, _, after = self.files.cat_file(part.path).rpartition(checksum)
        if _checksum(part.path, before + _BLANK + after) != checksum:
            return f"the archive's file {part.path} has changed since it was written"
        try:
            return self.raw.damage(self.raw_part(part)) if _HAS_RAW in notes else None
        except FileNotFoundError:
            return f"the archive's file {self.raw_part(part).path} is missing"

    def store(self, partition: str, start: int, end: int, table: Any) -> None:
        """Write a file, which appears whole or not at all. The schema's metadata is its notes."""
        path = self._path(partition, start, end)
        before, _, after = (content := _parquet(table)).rpartition(_BLANK)
        self._write(path, b"".join([before, _checksum(path, content), after]))

    def _path(self, partition: str, start: int, end: int) -> str:
        return f"{self._place[1]}/{partition}/{start:016d}-{end:016d}.parquet"

    def copy(self, partition: str, part: Part, other: "Archive") -> None:
        other._write(other._path(partition, part.start, part.end), self.files.cat_file(part.path))

    def _write(self, path: str, content: bytes) -> None:
        locks.confirm()
        if self.local:
            self.files.makedirs(path.rpartition("/")[0], exist_ok=True)
            write_atomically(Path(path), content)
        else:
            self.files.write(path, content)
        self.mark_changed()

    def remove(self, path: str) -> None:
        locks.confirm()
        self.files.rm_file(path)

    def replace(
        self, partition: str, start: int, end: int, rows: Any, raw: Any, notes: Mapping[str, str]
    ) -> None:
        """Store rows and their text, and delete the other files that start in this range."""
        if len(raw) or self.files.exists(self.raw._path(partition, start, end)):
            self.raw.store(partition, start, end, raw.replace_schema_metadata(None))
            notes = {**notes, _HAS_RAW: "true"}
        self.store(partition, start, end, rows.replace_schema_metadata(notes))
        for archive in (self, self.raw):
            for part in archive.listing(partition).get(partition, ()):
                if start <= part.start < end and (part.start, part.end) != (start, end):
                    self.remove(part.path)


def has_checksum(notes: Mapping[str, str]) -> bool:
    return _CHECKSUM in notes


def _notes(parquet: Any) -> dict[str, str]:
    found = (parquet.metadata.metadata or {}).items()
    return {name.decode(): value.decode() for name, value in found if name != b"ARROW:schema"}


def _parquet(table: Any) -> bytes:
    import pyarrow.parquet

    notes = {name.decode(): value for name, value in (table.schema.metadata or {}).items()}
    encodings = {name: _ENCODINGS[name] for name in table.column_names if name in _ENCODINGS}
    sink = pyarrow.BufferOutputStream()
    with pyarrow.parquet.ParquetWriter(
        sink,
        table.schema.remove_metadata(),
        compression="zstd",
        use_dictionary=[name for name in table.column_names if name not in encodings],
        column_encoding=encodings,
        write_statistics=[name for name in ("offset", "time") if name in table.column_names],
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata(notes | {_FORMAT: str(FORMAT_VERSION), _CHECKSUM: _BLANK})
    return bytes(sink.getvalue())


def _checksum(path: str, content: bytes) -> bytes:
    place = "/".join(path.split("/")[-3:])
    return b"crc32:%08x" % zlib.crc32(content, zlib.crc32(place.encode()))
