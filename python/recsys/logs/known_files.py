"""What we remember about users' log files: how to recognise each, and when its lines came."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec import Struct, structs

from recsys.logs import partitions
from recsys.logs.database import Database

_MIGRATIONS = [
    """
    CREATE TABLE files (
        partition TEXT PRIMARY KEY, first TEXT, path TEXT, inode TEXT, size INT,
        head TEXT, tail TEXT
    );
    CREATE INDEX files_by_first ON files (first);
    CREATE TABLE receipts (partition TEXT, upto INT, time REAL, PRIMARY KEY (partition, upto));
    CREATE TABLE watches (path TEXT PRIMARY KEY, since REAL);
    """,
    "ALTER TABLE files ADD last_lines TEXT DEFAULT '';",
]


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
    #: Digests of the last few pairs of lines that were read, between spaces.
    last_lines: str = ""


class KnownFiles(Database):
    """`files.db` in the data folder."""

    def __init__(self, home: Path) -> None:
        super().__init__(home / "files.db", _MIGRATIONS)

    def last_at(self, path: Path) -> KnownFile | None:
        query = "SELECT * FROM files WHERE path = ? ORDER BY rowid DESC"
        row = self._db.execute(query, [str(path)]).fetchone()
        return row and KnownFile(*row)

    def starting_with(self, first: str) -> list[KnownFile]:
        """The files whose first line has this digest, newest first."""
        rows = self._db.execute("SELECT * FROM files WHERE first = ? ORDER BY rowid DESC", [first])
        return [KnownFile(*row) for row in rows]

    def put(self, known: KnownFile) -> None:
        row = structs.astuple(known)
        self._db.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    def read_up_to(self, partition: str, size: int, head: str, tail: str, last_lines: str) -> None:
        update = "UPDATE files SET size = ?2, head = ?3, tail = ?4, last_lines = ?5"
        row = [partition, size, head, tail, last_lines]
        with self.transaction():
            self._db.execute(f"{update} WHERE partition = ?1 AND size < ?2", row)

    def watched_since(self, path: str) -> float:
        self._db.execute("INSERT OR IGNORE INTO watches VALUES (?, ?)", [path, time.time()])
        found = self._db.execute("SELECT since FROM watches WHERE path = ?", [path])
        return float(found.fetchone()[0])

    def first_read(self, partition: str, offset: int) -> float:
        """When the line at this offset was first read, or now if that has not been recorded."""
        query = "SELECT time FROM receipts WHERE partition = ? AND upto > ? ORDER BY upto LIMIT 1"
        with self._translate_errors(), self._mutex:
            row = self._db.execute(query, [partition, offset]).fetchone()
        return float(row[0]) if row else time.time()

    def receipts(self, partition: str, offsets: Sequence[int], end: int) -> list[float]:
        """Return when each line was first read, to the second, recording now for new lines."""
        return self.receipts_between(partition, int(offsets[0]), end)(offsets)

    def receipts_between(
        self, partition: str, start: int, end: int
    ) -> Callable[[Sequence[int]], list[float]]:
        """`receipts` for any lines in a range, with one transaction for them all."""
        now = time.time()
        with self.transaction():
            last = self._db.execute(
                "SELECT upto, time FROM receipts WHERE partition = ? ORDER BY upto DESC LIMIT 1",
                [partition],
            ).fetchone()
            if last and partitions.input_of(partition) == "articles":
                now = max(now, last[1])  # The later edit must win, also after a clock was set back.
            if last and last[0] < end and 0 <= now - last[1] < 1:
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
                [partition, start, end],
            ).fetchall()
        ends, times = np.array(rows).T
        return lambda offsets: list(times[np.searchsorted(ends, offsets, "right")].tolist())
