"""Our own log under HOME: JSON lines in segments, addressed by record number.

`log/NAME/meta.json` holds the format version and the log's random id. A segment is named for the
number of its first record. Numbers, unlike byte offsets, survive the rewriting that erasure does.
"""

import os
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from recsys.errors import LogError
from recsys.events.chunks import Chunk
from recsys.files import locked, private_folder, sync, write_atomically
from recsys.logs.log import CHUNK_BYTES, Extent, Log, Reader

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
        return f"{self._name}.own.{meta.id}"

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
    def __init__(self, log: OwnLog, offset: int) -> None:
        self._log = log
        self._offset = offset
        self._enter(max((first for first in log.segments() if first <= offset), default=0))

    def _enter(self, first: int) -> None:
        self.path = self._log.segment(first)
        self._first = self._at = first
        self.byte = 0
        self._version = (0, 0)

    def skip_to_end(self) -> int:
        if not self.byte:
            self._enter(max(self._log.segments(), default=0))
        while self._advance(None, durable=False):
            pass
        return self._at

    def read(self, stop: int) -> Chunk | None:
        while self._at < self._offset:
            if not self._advance(self._offset - self._at, durable=False):
                return None
        start = self._offset
        data = self._advance(stop - start, durable=True)
        if not data:
            return None
        end = self._offset = self._at
        return Chunk(start, end, data, lambda: range(start, end), canonical=True)

    def _advance(self, most: int | None, durable: bool) -> bytes:
        """The next whole lines, if there are any."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return b""
        if self.byte and status.st_ino != self._version[0]:
            return self._find_place_again(most, durable)
        self._version = (status.st_ino, status.st_size)
        if status.st_size == self.byte:
            if self.byte >= SEGMENT_BYTES and self._log.segment(self._at).exists():
                self._enter(self._at)
                return self._advance(most, durable)
            return b""
        with self.path.open("rb") as file:
            if os.fstat(file.fileno()).st_ino != status.st_ino:
                return self._advance(most, durable)
            file.seek(self.byte)
            data = file.read(CHUNK_BYTES) + file.readline()
            if durable:
                # A record that a power cut could take back must not reach Redis.
                os.fsync(file.fileno())
        breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == 10)[:most]
        size = int(breaks[-1]) + 1 if len(breaks) else 0
        self.byte += size
        self._at += len(breaks)
        return data[:size]

    def _find_place_again(self, most: int | None, durable: bool) -> bytes:
        place = self._at
        self._enter(self._first)
        while self._at < place and self._advance(place - self._at, durable=False):
            pass
        return self._advance(most, durable)
