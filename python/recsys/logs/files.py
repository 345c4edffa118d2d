"""Users' log files, one partition a file, addressed by byte offset."""

import glob
import io
import logging
import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import msgspec
import numpy as np

from recsys.errors import LogError, MissingLogError
from recsys.events.chunks import MAX_LINE_BYTES, UNREADABLE, Chunk
from recsys.logs.identity import (
    HEAD_BYTES,
    LAST_LINES_BYTES,
    ROTATED,
    TAIL_BYTES,
    FoundFile,
    digest,
    identify,
    last_lines,
    open_log,
)
from recsys.logs.known_files import KnownFiles
from recsys.logs.log import CHUNK_BYTES, Extent, Log, Reader

log = logging.getLogger("recsys")

#: Each read is checked and recorded in `files.db`, which costs too much to do for every chunk.
_BLOCK_BYTES = 8 * CHUNK_BYTES


class FileLog(Log):
    """The files that a path, a folder or a glob names, with their rotated copies."""

    def __init__(self, name: str, pattern: str, home: Path, follow: bool) -> None:
        path = Path(pattern).expanduser().absolute()
        literal = glob.escape(str(path))
        self._pattern = f"{literal}/*" if path.is_dir() else literal if path.exists() else str(path)
        self._name = name
        self._follow = follow
        self.known_files = KnownFiles(home)
        self._since = self.known_files.watched_since(str(path))
        self._seen: dict[Path, FoundFile] = {}
        self._edited: list[Path] = []
        self.partitions: dict[str, FoundFile] = {}

    def scan(self) -> dict[str, Extent]:
        self.problem = None
        named = _matching(self._pattern)
        rotated = {p for p in _matching(self._pattern + "[.-]*") - named if ROTATED.search(p.name)}
        paths = named | rotated
        # While `x` and `x.gz` both exist, the second is being made from the first.
        paths -= {path.with_name(path.name + ".gz") for path in paths}
        if not paths:
            self.problem = MissingLogError(f"{self._name.upper()}: no file matches {self._pattern}")
        seen = {path: file for path in paths if (file := self._inspect(path)) and file.end}
        if seen != self._seen:
            # Skip rotated files from before the first run, unless the pattern names them.
            old = {path for path in rotated & seen.keys() if seen[path].changed < self._since}
            try:
                found = identify(self._name, list(seen.values()), old, self.known_files)
            except FileNotFoundError:
                return self.scan()  # It was rotated in the meantime.
            self._seen, self.partitions, self._edited = seen, found.partitions, found.edited
        for path in self._edited:
            self.problem = LogError(
                f"{path} was changed or cut in the part that has been read, so it is left unread;"
                " restore it, or give it another name to have all of it counted as new"
            )
        return {partition: Extent(0, file.end) for partition, file in self.partitions.items()}

    def _inspect(self, path: Path) -> FoundFile | None:
        try:
            status = path.stat()
            stamp, old = (status.st_size, status.st_mtime), self._seen.get(path)
            if old and (old.inode, old.size, old.changed) == (status.st_ino, *stamp):
                return old
            with open_log(path) as file:
                end = file.seek(0, os.SEEK_END)
                if path.suffix != ".gz":
                    end = self._last_line_end(path, file, end)
            return FoundFile(path, status.st_ino, end, *stamp)
        except FileNotFoundError:
            return None
        except (OSError, EOFError, zlib.error) as error:
            self.problem = LogError(f"{path} cannot be read: {error}")
            return None

    def _last_line_end(self, path: Path, file: io.BufferedIOBase, size: int) -> int:
        start = file.seek(max(size - 2 * MAX_LINE_BYTES, 0))
        end = start + self.whole_lines(file.read(size - start))
        while end == start > 0:
            start = file.seek(max(end - MAX_LINE_BYTES, 0))
            end = start + file.read(end - start).rfind(b"\n") + 1
        if size - end > MAX_LINE_BYTES:
            log.warning("%s ends in an unfinished line of over %d bytes", path, MAX_LINE_BYTES)
        return end

    def whole_lines(self, data: bytes) -> int:
        """Count the bytes of `data`, a file's end, up to any line that is still being written."""
        cut = data.rfind(b"\n") + 1
        if len(data) - cut > MAX_LINE_BYTES:
            return cut
        rest = data[cut:].removeprefix(b"\xef\xbb\xbf").lstrip()
        if not rest.startswith(b"{"):
            return cut if self._follow else len(data)
        with suppress(*UNREADABLE):
            msgspec.json.decode(rest)
            return len(data)
        return cut

    def open(self, partition: str, offset: int) -> Reader:
        return _FileReader(self, partition, offset)

    def close(self) -> None:
        self.known_files.close()


def _matching(pattern: str) -> set[Path]:
    return {path for path in map(Path, glob.glob(pattern, recursive=True)) if path.is_file()}  # noqa: PTH207


class _Block:
    """Lines that were read at once, from offset `start` to `end`, and are handed out in chunks."""

    def __init__(
        self,
        start: int,
        end: int,
        lines: bytes,
        receipts: Callable[[], Callable[[Sequence[int]], list[float]]],
    ) -> None:
        self._start, self._end, self._lines, self._receipts = start, end, lines, cache(receipts)
        self._given = 0

    @property
    def finished(self) -> bool:
        return self._given == len(self._lines)

    def next_chunk(self, stop: int, first_read: Callable[[int], float]) -> Chunk | None:
        first, start = self._given, self._start + self._given
        if start >= stop:
            return None
        last = min(first + min(CHUNK_BYTES, stop - start), len(self._lines)) - 1
        self._given = self._lines.index(b"\n", last) + 1
        data = self._lines[first : self._given]
        # The last line may have been cut short, or been given a newline.
        end = self._end if self.finished else self._start + self._given

        @cache
        def offsets() -> list[int]:
            breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == 10)
            return [start, *(breaks[:-1] + start + 1).tolist()]

        receipts = self._receipts

        @cache
        def received() -> list[float]:
            return receipts()(offsets())

        return Chunk(
            start, end, data, offsets, received, readings=received, first_read=first_read(start)
        )


class _FileReader(Reader):
    def __init__(self, log: FileLog, partition: str, offset: int) -> None:
        self._log = log
        self._partition = partition
        #: Where the last block that was read ends.
        self._offset = offset
        self._block: _Block | None = None
        self._seen: FoundFile | None = None
        self._file: io.BufferedIOBase | None = None
        self._head = self._tail = b""
        #: The last read that found only an unfinished line, which may be very long.
        self._last_empty_read: tuple[int, ...] = ()

    def read(self, stop: int) -> Chunk | None:
        if (not self._block or self._block.finished) and not self._read_block(stop):
            seen = self._log.partitions.get(self._partition)
            if seen and seen is not self._seen and seen.end > self._offset:
                self._reopen(seen)
                self._read_block(stop)
            elif seen and not self._file:
                # Nothing to read yet, but be ready for the next line.
                self._reopen(seen)
        first_read = partial(self._log.known_files.first_read, self._partition)
        return self._block.next_chunk(stop, first_read) if self._block else None

    def _reopen(self, seen: FoundFile) -> None:
        self.close()
        if seen is self._seen or seen.end < self._offset:
            return
        self._seen = seen
        with suppress(FileNotFoundError):
            self._file = file = open_log(seen.path)
            self._head = file.read(HEAD_BYTES)[: self._offset]
            file.seek(max(self._offset - LAST_LINES_BYTES, 0))
            self._tail = file.read(min(self._offset, LAST_LINES_BYTES))
            if not self._same_start():
                self.close()

    def _same_start(self) -> bool:
        """Whether the open file still starts with the bytes that the scan found."""
        assert self._file and self._seen
        if self._seen.path.suffix == ".gz":
            return os.fstat(self._file.fileno()).st_ino == self._seen.inode
        return os.pread(self._file.fileno(), len(self._seen.head), 0) == self._seen.head

    def _read_block(self, stop: int) -> bool:
        """Read whole lines into `_block`. False if there are none now."""
        file, start, self._block = self._file, self._offset, None
        if not file or not self._seen:
            return False
        gzipped = self._seen.path.suffix == ".gz"
        status = os.fstat(file.fileno())
        attempt = start, stop, status.st_size, status.st_mtime_ns
        if not gzipped and (status.st_size <= start or attempt == self._last_empty_read):
            return False
        size = _BLOCK_BYTES
        if not gzipped:
            # Ending at a line's end saves copying the block to finish the line.
            size += os.pread(file.fileno(), 4096, start + size).find(b"\n") + 1
            file.seek(0, os.SEEK_END)  # Drops the buffer, which may be from before a truncation.
        file.seek(start)
        data = file.read(min(size, stop - start))
        size = len(data)
        if not data.endswith(b"\n") and start + size < stop:
            data, size = _finish_line(file, data, stop - start)
        if not data.endswith(b"\n") and start + size < stop and not gzipped:
            data = data[: self._log.whole_lines(data)]
            size = len(data)
        if not data:
            self._last_empty_read = attempt
            return False
        if not gzipped:
            expected = self._tail[-TAIL_BYTES:]
            before = os.pread(file.fileno(), len(expected), start - len(expected))
            if before != expected or not self._same_start():
                self.close()  # Truncated and written again; the next scan finds out what it is.
                return False
        self._offset = end = start + size
        self._head += data[: HEAD_BYTES - len(self._head)]
        self._tail = (self._tail + data[-LAST_LINES_BYTES:])[-LAST_LINES_BYTES:]
        head, tail = digest(self._head), digest(self._tail[-TAIL_BYTES:])
        self._log.known_files.read_up_to(self._partition, end, head, tail, last_lines(self._tail))
        receipts = partial(self._log.known_files.receipts_between, self._partition, start, end)
        self._block = _Block(start, end, data if data.endswith(b"\n") else data + b"\n", receipts)
        return True

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


def _finish_line(file: io.BufferedIOBase, data: bytes, most: int) -> tuple[bytes, int]:
    """Read to the end of the line. Of an overlong one, keep just enough to have it rejected."""
    size, kept, last = len(data), b"", b""
    while not last.endswith(b"\n") and (
        more := file.readline(min(MAX_LINE_BYTES + 1, most - size))
    ):
        size += len(more)
        if kept:
            last = (last + more)[-TAIL_BYTES:]
        else:
            kept, last = more, more[-1:] if more.endswith(b"\n") else b""
    whole = data + kept + (last if not kept.endswith(b"\n") else b"")
    if len(whole) < size and not whole.endswith(b"\n"):
        whole = data[: data.rfind(b"\n") + 1]
        size = len(whole)
    return whole, size
