"""What we remember about users' log files: how to recognise each, and when its lines came."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from recsys.errors import LogError
from recsys.files import locked, private_folder

FORMAT_VERSION = 1
_SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS files (
    partition TEXT PRIMARY KEY, first TEXT, path TEXT, inode TEXT, size INT, head TEXT, tail TEXT
);
CREATE INDEX IF NOT EXISTS files_by_first ON files (first);
CREATE TABLE IF NOT EXISTS receipts (
    partition TEXT, upto INT, time REAL, PRIMARY KEY (partition, upto)
);
CREATE TABLE IF NOT EXISTS watches (path TEXT PRIMARY KEY, since REAL);
PRAGMA user_version = {FORMAT_VERSION};
"""


class KnownFile(Struct, frozen=True):
    """A file that has been seen."""

    partition: str
    #: A digest of the input's name and the first line.
    first: str
    #: Where it was last.
    path: str
    inode: str
    #: How much of it some job has read, and digests of the start and the end of that much.
    size: int = 0
    head: str = ""
    tail: str = ""


class KnownFiles:
    """`files.db` in the data folder, shared by every job."""

    def __init__(self, home: Path) -> None:
        self._mutex = threading.RLock()
        with locked(private_folder(home) / "files.lock"):
            self._db = sqlite3.connect(
                home / "files.db", timeout=60, isolation_level=None, check_same_thread=False
            )
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if not version:
                self._db.executescript(_SCHEMA)
            elif version != FORMAT_VERSION:
                raise LogError(f"{home / 'files.db'} has format {version}; upgrade recsys")
        self._db.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        try:
            with self._mutex, self._db:
                self._db.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.Error as error:
            raise LogError(f"files.db in the data folder: {error}") from None

    def starting_with(self, first: str) -> list[KnownFile]:
        """The files whose first line has this digest, newest first."""
        rows = self._db.execute("SELECT * FROM files WHERE first = ? ORDER BY rowid DESC", [first])
        return [KnownFile(*row) for row in rows]

    def put(self, known: KnownFile) -> None:
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", structs.astuple(known))

    def read_up_to(self, partition: str, size: int, head: str, tail: str) -> None:
        update = "UPDATE files SET size = ?1, head = ?2, tail = ?3"
        with self.transaction():
            self._db.execute(
                f"{update} WHERE partition = ?4 AND size < ?1", [size, head, tail, partition]
            )

    def watched_since(self, path: str) -> float:
        self._db.execute("INSERT OR IGNORE INTO watches VALUES (?, ?)", [path, time.time()])
        found = self._db.execute("SELECT since FROM watches WHERE path = ?", [path])
        return float(found.fetchone()[0])

    def receipts(self, partition: str, offsets: Sequence[int], end: int) -> list[float]:
        """Return when each line was first read, to the second, recording now for new lines."""
        now = time.time()
        with self.transaction():
            last = self._db.execute(
                "SELECT upto, time FROM receipts WHERE partition = ? ORDER BY upto DESC LIMIT 1",
                [partition],
            ).fetchone()
            if last and last[0] < end and now - last[1] < 1:
                self._db.execute(
                    "UPDATE receipts SET upto = ? WHERE partition = ? AND upto = ?",
                    [end, partition, last[0]],
                )
            elif not last or last[0] < end:
                self._db.execute("INSERT INTO receipts VALUES (?, ?, ?)", [partition, end, now])
            rows = self._db.execute(
                """SELECT upto, time FROM receipts WHERE partition = ?1 AND upto > ?2 AND upto <=
                (SELECT min(upto) FROM receipts WHERE partition = ?1 AND upto >= ?3)
                ORDER BY upto""",
                [partition, int(offsets[0]), end],
            ).fetchall()
        ends, times = np.array(rows).T
        return list(times[np.searchsorted(ends, offsets, "right")].tolist())

    def close(self) -> None:
        self._db.close()
