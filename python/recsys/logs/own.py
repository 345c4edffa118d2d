"""Our own log, in the data folder: JSON lines in segments, addressed by record number.

`log/NAME/meta.json` holds the format version, the log's random id and its epochs. A segment is
named for the number of its first record. Numbers, unlike byte offsets, survive the rewriting that
erasure does, and they run on through trimming and epochs.

Each writer leaves a stamp of the last segment in the lock file: its inode, size and time of change,
which no copy keeps. A writer that finds another stamp cannot know how far the log once reached, so
it begins a new epoch before it appends. That needs no server, and a needless epoch does no harm.
"""

import logging
import os
import secrets
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from recsys.errors import LogError
from recsys.events.chunks import Chunk
from recsys.files import locked, private_folder, sync, write_atomically
from recsys.logs import partitions
from recsys.logs.log import CHUNK_BYTES, NO_STOP, Extent, Log, Reader

#: Version 1 has no epochs, and is never trimmed.
FORMAT_VERSION = 2
SEGMENT_BYTES = 16 << 20
#: The logs that jobs hold cursors in. Only these have epochs and are trimmed.
INPUT_LOGS = ("events", "articles")
_STAMP_BYTES = 80

_log = logging.getLogger("recsys")


class _Meta(msgspec.Struct):
    version: int
    id: str
    #: The first number and the random mark of each epoch but the first.
    epochs: list[tuple[int, str]] = []


class OwnLog(Log):
    """Any number of threads and processes may append to it and read it."""

    def __init__(self, home: Path, name: str) -> None:
        self._home = home
        self._name = name
        self.folder = home / "log" / name
        self._mutex = threading.RLock()
        self._holding = self._prepared = False
        self._tail = _OwnReader(self, 0)

    @property
    def partition(self) -> str | None:
        """The partition that the next record goes to; None until something has been appended."""
        return self.partition_at(NO_STOP)

    def partition_at(self, number: int) -> str | None:
        """The partition of a record, and of its whole segment."""
        return next((p for p in reversed(self._epochs()) if partitions.start(p) <= number), None)

    def _epochs(self) -> list[str]:
        if not (meta := self._meta()):
            return []
        name = partitions.named(self._name, "own", meta.id)
        return [name, *(partitions.epoch(name, *each) for each in meta.epochs)]

    def _meta(self) -> _Meta | None:
        try:
            meta = msgspec.json.decode((self.folder / "meta.json").read_bytes(), type=_Meta)
        except FileNotFoundError:
            return None
        if meta.version > FORMAT_VERSION:
            raise LogError(f"{self.folder} has format {meta.version}; upgrade recsys to read it")
        return meta

    def _write_meta(self, id: str, epochs: list[tuple[int, str]]) -> None:
        meta = _Meta(FORMAT_VERSION, id, epochs)
        write_atomically(self.folder / "meta.json", msgspec.json.encode(meta))

    def end(self) -> int:
        """The number of records."""
        with self._mutex:
            return self._tail.skip_to_end()

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Keep other writers out, and give the number that the next record will get."""
        with self._mutex, ExitStack() as stack:
            if not self._holding:
                if not self._prepared or not self.folder.exists():
                    private_folder(private_folder(self._home) / "log")
                    self.folder.mkdir(parents=True, exist_ok=True)
                    self._prepared = True
                lock = stack.enter_context(locked(self.folder / "lock"))
                self._holding = True
                stack.callback(setattr, self, "_holding", False)
                if not self._meta():
                    self._write_meta(secrets.token_hex(6), [])
                elif self._name in INPUT_LOGS and not self._continues(lock):
                    self._begin_epoch()
                stack.callback(lambda: os.pwrite(lock, self._stamp(), 0))
            yield self.end()

    def _stamp(self) -> bytes:
        self._tail.skip_to_end()
        try:
            status = self._tail.path.stat()
        except FileNotFoundError:
            return b"empty".ljust(_STAMP_BYTES)
        return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}".encode().ljust(_STAMP_BYTES)

    def _continues(self, lock: int) -> bool:
        """Whether the log is as its last writer left it."""
        left = os.pread(lock, _STAMP_BYTES, 0)
        if left != self._stamp():
            self._tail = _OwnReader(self, 0)  # Its place may be in files that were replaced.
        return left == self._stamp()

    def _begin_epoch(self) -> None:
        meta = self._meta()
        assert meta
        self.roll()
        self._write_meta(meta.id, [*meta.epochs, (self.end(), secrets.token_hex(4))])

    def reconcile(self, cursors: Mapping[str, int]) -> None:
        """For a file system that was rolled back to a snapshot, where the stamp still fits."""
        if cursors.get(self.partition or "", 0) > self.end():
            with self.locked() as end:
                _log.warning("%s has gone back to record %d; new records count", self.folder, end)
                if cursors.get(self.partition or "", 0) > end:
                    self._begin_epoch()

    def roll(self) -> None:
        """Have the next record start a segment."""
        with self.locked() as end:
            if self._tail.path.exists():
                # This drops half a line, and changes the stamp that a copy from before would have.
                os.truncate(self._tail.path, self._tail.byte)
                os.utime(self._tail.path)
            self.segment(end).touch()
            sync(self.folder)

    def trim(self, number: int) -> None:
        """Delete the segments whose records are all below this number. The last one stays."""
        with self.locked():
            for first, following in pairwise(self.segments()):
                if following <= number:
                    self.segment(first).unlink()

    def append(self, lines: Iterable[bytes] | bytes) -> int:
        """Write records, durably, and return the log's new end.

        Takes lines without newlines, or one block of lines that each end in one. After a crash
        the log holds a prefix of them.
        """
        block = lines if isinstance(lines, bytes) else b"".join(line + b"\n" for line in lines)
        with self.locked():
            if self._tail.byte >= SEGMENT_BYTES:
                self.roll()
                self.end()
            path, size = self._tail.path, self._tail.byte
            if path.exists() and path.stat().st_size > size:
                os.truncate(path, size)  # Half a line, from a writer that crashed.
            with path.open("ab") as file:
                file.write(block)
                file.flush()
                os.fsync(file.fileno())
            if not size:
                sync(self.folder)
            return self.end()

    def rewrite(
        self, change: Callable[[int, bytes], bytes], only: Collection[int] | None = None
    ) -> None:
        """Pass each segment's first number and content to `change`, which keeps the line count."""
        for first in self.segments() if only is None else only:
            with self.locked():
                if (path := self.segment(first)).exists():  # Or else it has just been trimmed.
                    old = path.read_bytes()
                    if (new := change(first, old)) != old:
                        write_atomically(path, new)

    def segment(self, first: int) -> Path:
        return self.folder / f"{first:016d}.jsonl"

    def segments(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("[0-9]*.jsonl"))

    def scan(self) -> dict[str, Extent]:
        # The epochs come last, since an epoch is recorded before its first record is written.
        extent = Extent(min(self.segments(), default=0), self.end())
        return partitions.split(extent, self._epochs())

    def ranges(self, partition: str, extent: Extent) -> list[Extent]:
        found = []
        for first in self.segments():
            with suppress(FileNotFoundError):
                if extent.first <= first < extent.end:
                    end = first + self.segment(first).read_bytes().count(b"\n")
                    found.append(Extent(first, min(end, extent.end)))
        return found

    def open(self, partition: str, offset: int) -> Reader:
        """With no partition, the reader goes on through all epochs."""
        return _OwnReader(self, offset, partition)


class _OwnReader(Reader):
    """Its file closes itself when dropped. A `__del__` would swallow a Ctrl-C that came then."""

    def __init__(self, log: OwnLog, offset: int, partition: str = "") -> None:
        self._log = log
        self._partition = partition
        self._offset = offset
        self._file: BinaryIO | None = None
        self._open_segment(max((first for first in log.segments() if first <= offset), default=0))

    def _open_segment(self, first: int) -> None:
        self.close()
        self.path = self._log.segment(first)
        self._first = self._at = first
        self.byte = 0
        self._in_partition = not self._partition

    def skip_to_end(self) -> int:
        if self.byte:
            self._skip_to(NO_STOP)
        if not self.byte or not self.path.exists():
            self._open_segment(max(self._log.segments(), default=0))
            self._skip_to(NO_STOP)
        return self._at

    def _skip_to(self, place: int) -> None:
        while self._at < place and self._advance(place):
            pass

    def read(self, stop: int) -> Chunk | None:
        if not self.byte and self._first < self._offset and not self.path.exists():
            self._open_segment(self._offset)  # The segment before it was trimmed.
        self._skip_to(start := self._offset)
        data = self._advance(stop) if self._at == start < stop else None
        if not data or not self._file:
            return None
        self._in_partition = self._in_partition or self._log.partition_at(start) == self._partition
        if not self._in_partition:
            return None
        # A record that a power cut could lose must not reach Redis.
        os.fsync(self._file.fileno())
        end = self._offset = self._at
        return Chunk(start, end, data, lambda: range(start, end), canonical=True)

    def _advance(self, stop: int) -> bytes:
        """The next whole lines below `stop`, if there are any."""
        try:
            # An open file's inode cannot be used again, so a different inode means a rewrite.
            self._file = self._file or self.path.open("rb")
            status = self.path.stat()
        except FileNotFoundError:
            return self._advance_in_next_segment(stop)  # This one was trimmed.
        if status.st_ino != os.fstat(self._file.fileno()).st_ino or status.st_size < self.byte:
            place = self._at
            self._open_segment(self._first)
            self._skip_to(place)
            return self._advance(stop)
        if status.st_size == self.byte:
            return self._advance_in_next_segment(stop)
        size = min(status.st_size - self.byte, CHUNK_BYTES)
        while True:
            data = os.pread(self._file.fileno(), size, self.byte)
            if b"\n" in data or len(data) < size:
                break
            size *= 4
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == 10)[: stop - self._at]
        size = int(breaks[-1]) + 1 if len(breaks) else 0
        self.byte += size
        self._at += len(breaks)
        return data[:size]

    def _advance_in_next_segment(self, stop: int) -> bytes:
        if not self.byte or not self._log.segment(self._at).exists():
            return b""
        self._open_segment(self._at)
        return self._advance(stop)

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
