"""Our own log, in the data folder: JSON lines in segments, addressed by record number.

`log/NAME/meta.json` holds the format version and the log's random id. A segment is named for the
number of its first record. Numbers, unlike byte offsets, survive the rewriting that erasure does.
"""

import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from recsys.errors import LogError
from recsys.events.chunks import Chunk
from recsys.files import locked, private_folder, sync, write_atomically
from recsys.logs import partitions
from recsys.logs.log import CHUNK_BYTES, NO_STOP, Extent, Log, Reader

FORMAT_VERSION = 1
SEGMENT_BYTES = 16 << 20


class _Meta(msgspec.Struct):
    version: int
    id: str


class OwnLog(Log):
    """Any number of threads and processes may append to it and read it."""

    def __init__(self, home: Path, name: str) -> None:
        self._home = home
        self._name = name
        self.folder = home / "log" / name
        self._mutex = threading.RLock()
        self._holding = False
        self._tail = _OwnReader(self, 0)

    @property
    def partition(self) -> str | None:
        """The name of the log's one partition; None until something has been appended."""
        try:
            meta = msgspec.json.decode((self.folder / "meta.json").read_bytes(), type=_Meta)
        except FileNotFoundError:
            return None
        if meta.version != FORMAT_VERSION:
            raise LogError(f"{self.folder} has format {meta.version}; upgrade recsys to read it")
        return partitions.named(self._name, "own", meta.id)

    def end(self) -> int:
        """The number of records."""
        with self._mutex:
            return self._tail.skip_to_end()

    @contextmanager
    def locked(self) -> Iterator[int]:
        """Keep other writers out, and give the number that the next record will get."""
        with self._mutex, ExitStack() as stack:
            if not self._holding:
                if not self.folder.exists():
                    private_folder(self._home)
                    self.folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(self.folder / "lock"))
                self._holding = True
                stack.callback(setattr, self, "_holding", False)
                if not self.partition:
                    meta = _Meta(FORMAT_VERSION, secrets.token_hex(6))
                    write_atomically(self.folder / "meta.json", msgspec.json.encode(meta))
            yield self.end()

    def append(self, lines: Iterable[bytes] | bytes) -> int:
        """Write records, durably, and return the log's new end.

        Takes lines without newlines, or one block of lines that each end in one. After a crash
        the log holds a prefix of them.
        """
        block = lines if isinstance(lines, bytes) else b"".join(line + b"\n" for line in lines)
        with self.locked() as end:
            path, size = self._tail.path, self._tail.byte
            if path.exists() and path.stat().st_size > size:
                os.truncate(path, size)  # Half a line, from a writer that crashed.
            if size >= SEGMENT_BYTES:
                path, size = self.segment(end), 0
            with path.open("ab") as file:
                file.write(block)
                file.flush()
                os.fsync(file.fileno())
            if not size:
                sync(self.folder)
            return self.end()

    def rewrite(self, change: Callable[[int, bytes], bytes]) -> None:
        """Pass each segment's first number and content to `change`, which keeps the line count."""
        for first in self.segments():
            with self.locked():
                old = self.segment(first).read_bytes()
                if (new := change(first, old)) != old:
                    write_atomically(self.segment(first), new)

    def segment(self, first: int) -> Path:
        return self.folder / f"{first:016d}.jsonl"

    def segments(self) -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob("[0-9]*.jsonl"))

    def scan(self) -> dict[str, Extent]:
        return {partition: Extent(0, self.end())} if (partition := self.partition) else {}

    def open(self, partition: str, offset: int) -> Reader:
        return _OwnReader(self, offset)


class _OwnReader(Reader):
    """Its file closes itself when dropped. A `__del__` would swallow a Ctrl-C that came then."""

    def __init__(self, log: OwnLog, offset: int) -> None:
        self._log = log
        self._offset = offset
        self._file: BinaryIO | None = None
        self._open_segment(max((first for first in log.segments() if first <= offset), default=0))

    def _open_segment(self, first: int) -> None:
        self.close()
        self.path = self._log.segment(first)
        self._first = self._at = first
        self.byte = 0

    def skip_to_end(self) -> int:
        if not self.byte:
            self._open_segment(max(self._log.segments(), default=0))
        self._skip_to(NO_STOP)
        return self._at

    def _skip_to(self, place: int) -> None:
        while self._at < place and self._advance(place):
            pass

    def read(self, stop: int) -> Chunk | None:
        self._skip_to(start := self._offset)
        data = self._advance(stop) if self._at == start < stop else None
        if not data or not self._file:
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
            return b""
        if status.st_ino != os.fstat(self._file.fileno()).st_ino:
            place = self._at
            self._open_segment(self._first)
            self._skip_to(place)
            return self._advance(stop)
        if status.st_size == self.byte:
            if self.byte and self._log.segment(self._at).exists():
                self._open_segment(self._at)
                return self._advance(stop)
            return b""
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

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
