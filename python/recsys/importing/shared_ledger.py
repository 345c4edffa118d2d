"""The import ledger on several machines: a SQLite file whose every commit goes to Kafka.

A commit is a run of messages in the control topic: the pages that it changed, taken from SQLite's
write-ahead log, and then a `_Commit`. It counts only if the run is unbroken and names the commit
before it. So a writer that dies, or that loses a race with another site, changes nothing.

The file in the data folder is a copy. `position` beside it says up to which offset, and is missing
while the copy may differ from the topic; the copy is then made anew.
"""

import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Literal

import msgspec
from msgspec import Struct

from recsys import files
from recsys.errors import ConflictError
from recsys.logs import control_topic
from recsys.logs.control_topic import LEDGER, MESSAGE_BYTES, ControlTopic
from recsys.settings import Settings

_PAGE_BYTES = 4096
_WAL_HEADER_BYTES = 32
#: Before each page of the write-ahead log: its number, and in a commit the database's size.
_FRAME = struct.Struct(">II16x")
_MESSAGES_AT_ONCE = 16


class _Pages(Struct, tag="pages"):
    pages: dict[int, bytes]


class _Commit(Struct, tag="commit"):
    #: The offset after the commit that this one follows.
    after: int
    messages: int
    #: Of the database, in pages.
    size: int


_decode = msgspec.msgpack.Decoder(_Pages | _Commit).decode
_decode_pages = msgspec.msgpack.Decoder(_Pages).decode


class SharedConnection(sqlite3.Connection):
    """Leaving a `with` block commits, and returns once the topic has the commit."""

    def start(self, topic: ControlTopic, wal: Path, after: int, end: int) -> None:
        self._topic, self._wal, self._end = topic, wal, end
        #: The offset after the last commit, and whether the topic has all of ours.
        self.after, self.published = after, True
        self._wal_bytes = _WAL_HEADER_BYTES
        pragmas = f"page_size = {_PAGE_BYTES}", "journal_mode = WAL", "wal_autocheckpoint = 0"
        for pragma in (*pragmas, "synchronous = OFF"):
            self.execute(f"PRAGMA {pragma}")

    def __exit__(self, *error: Any) -> Literal[False]:
        super().__exit__(*error)
        if error[0] is None:
            self.publish()
        return False

    def publish(self) -> None:
        with self._wal.open("rb") as wal:
            places, size, wal_bytes = _committed_frames(wal, self._wal_bytes)
            if not places:
                return
            self.published, key, start = False, control_topic.unique_key(), self._end
            values = enumerate(self._messages(wal, places, size))
            while some := [(f"{key} {n}", value) for n, value in islice(values, _MESSAGES_AT_ONCE)]:
                start += len(some)
                if self._topic.sender.send(some, LEDGER)[-1].offset() != start - 1:
                    raise ConflictError("another import has run meanwhile; run this one again")
        self.after = self._end = start
        self.published, self._wal_bytes = True, wal_bytes

    def _messages(self, wal: IO[bytes], places: dict[int, int], size: int) -> Iterator[bytes]:
        remaining, count = iter(places.items()), 0
        while some := list(islice(remaining, MESSAGE_BYTES // _PAGE_BYTES)):
            pages = {page: os.pread(wal.fileno(), _PAGE_BYTES, at) for page, at in some}
            yield msgspec.msgpack.encode(_Pages(pages))
            count += 1
        yield msgspec.msgpack.encode(_Commit(self.after, count, size))


def _committed_frames(wal: IO[bytes], start: int) -> tuple[dict[int, int], int, int]:
    """From this byte on: where each page is, the database's size, and where the commits end."""
    committed: dict[int, int] = {}
    places, size, at = dict[int, int](), 0, start
    while header := os.pread(wal.fileno(), _FRAME.size, at):
        page, pages = _FRAME.unpack(header)
        places[page] = at + _FRAME.size
        at += _FRAME.size + _PAGE_BYTES
        if pages:
            committed |= places
            places, size, start = {}, pages, at
    return committed, size, start


@contextmanager
def connect(settings: Settings) -> Iterator[SharedConnection]:
    """Bring the copy up to date, and open it. To write, hold the lock of imports."""
    files.private_folder(settings.home)
    topic, folder = ControlTopic(settings), files.private_folder(settings.home / "ledger-copy")
    path, position, wal = (folder / name for name in ("ledger", "position", "ledger-wal"))
    with files.locked(folder / "lock"):
        id, after = position.read_text().split() if position.exists() else ("", "0")
        if id != topic.id or int(after) > topic.end(LEDGER) or not path.exists():
            after = "0"
            for each in folder.glob("ledger*"):
                each.unlink()
        position.unlink(missing_ok=True)
        files.sync(folder)
        offsets = _catch_up(topic, path, int(after))
        database = sqlite3.connect(path, factory=SharedConnection)
        database.start(topic, wal, *offsets)
        database.execute("SELECT count(*) FROM sqlite_schema").fetchall()  # It makes `wal`.
        try:
            yield database
        finally:
            database.close()
            if database.published:
                files.sync(path)
                files.write_atomically(position, f"{topic.id} {database.after}".encode())


def _catch_up(topic: ControlTopic, path: Path, after: int) -> tuple[int, int]:
    """Apply the later commits. Gives the offsets after the last one, and after the last message."""
    path.touch()
    with (
        path.open("r+b") as copy,
        TemporaryFile(dir=path.parent) as spool,
        closing(topic.consumer(LEDGER, after)) as consumer,
    ):
        run, sizes = b"", list[int]()
        for message in consumer.until(topic.end(LEDGER)):
            control_topic.check_format(message.key())
            if (key := message.key().split()[0]) != run:
                run, sizes = key, []
                spool.seek(0)
            match _decode(message.value()):
                case _Pages():
                    sizes.append(spool.write(message.value()))
                case _Commit() as commit if (commit.after, commit.messages) == (after, len(sizes)):
                    spool.seek(0)
                    for size in sizes:
                        for page, content in _decode_pages(spool.read(size)).pages.items():
                            os.pwrite(copy.fileno(), content, (page - 1) * _PAGE_BYTES)
                    copy.truncate(commit.size * _PAGE_BYTES)
                    after = message.offset() + 1
        return after, consumer.offset
