"""What has been imported, in a SQLite file, so that importing it again adds nothing.

Events are remembered as one 64-bit hash each. Appending a chunk of them survives a kill:

1. With the log locked, the chunk is recorded with its position in the log and its events' times.
2. It is appended. A crash leaves a prefix of it, which others may then write behind.
3. Its times are dropped, which marks it as settled.

The next import settles a chunk that still has times, by counting how many of them the log holds
at that position. Times are compared because erasure rewrites users.
"""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys import files
from recsys.errors import LogError
from recsys.importing.fingerprint import Hashes
from recsys.logs.own import OwnLog

FORMAT_VERSION = 1

_TABLES = f"""
BEGIN;
CREATE TABLE imports (id INTEGER PRIMARY KEY, place TEXT, opening INT, first INT, last INT);
CREATE TABLE chunks (id INTEGER PRIMARY KEY, import INT, hashes BLOB);
CREATE INDEX chunks_by_import ON chunks (import);
CREATE TABLE unsettled (chunk INT, position INT, times BLOB);
CREATE TABLE known (scope TEXT, key TEXT, value BLOB, PRIMARY KEY (scope, key)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


class Import(Struct, frozen=True):
    """The events that one source added at one time."""

    id: int
    place: str
    #: The hash of the source's first row.
    opening: int
    #: The hashes of the first and last rows that were added.
    first: int
    last: int


class ImportLedger:
    def __init__(self, database: sqlite3.Connection, home: Path) -> None:
        self.database = database
        self.scratch = folder(home) / "scratch"
        self.events, self.articles = OwnLog(home, "events"), OwnLog(home, "articles")

    def imports(self) -> list[Import]:
        return [Import(*row) for row in self.database.execute("SELECT * FROM imports")]

    def size(self, earlier: Import) -> int:
        query = "SELECT total(length(hashes)) FROM chunks WHERE import = ?"
        return int(self.database.execute(query, [earlier.id]).fetchone()[0]) // 8

    def hashes(self, earlier: Import) -> Iterator[Hashes]:
        query = "SELECT hashes FROM chunks WHERE import = ?"
        return (
            np.frombuffer(row[0] or b"", "<i8")
            for row in self.database.execute(query, [earlier.id])
        )

    def append(
        self,
        place: str,
        opening: int,
        chunks: Iterable[tuple[bytes, Hashes, NDArray[np.float64]]],
    ) -> Iterator[int]:
        """Append chunks of (lines, hashes, times) to the events log, giving each one's length."""
        run, id = self.database.execute, None
        for lines, hashes, times in chunks:
            with self.events.locked() as position:
                with self.database:
                    row = [id, place, opening, int(hashes[0]), int(hashes[-1])]
                    upsert = "ON CONFLICT DO UPDATE SET last = excluded.last RETURNING id"
                    [(id,)] = run(f"INSERT INTO imports VALUES (?, ?, ?, ?, ?) {upsert}", row)
                    stored = hashes.astype("<i8").tobytes()
                    chunk = run("INSERT INTO chunks VALUES (NULL, ?, ?)", [id, stored]).lastrowid
                    intent = [chunk, position, times.astype("<f8").tobytes()]
                    run("INSERT INTO unsettled VALUES (?, ?, ?)", intent)
                self.events.append(lines)
            run("DELETE FROM unsettled")  # Committed with the next chunk, or at the end.
            yield len(hashes)
        self.database.commit()

    def settle(self) -> None:
        """Call before reading or appending events."""
        with self.database:
            for chunk, position, times in self.database.execute(
                "SELECT * FROM unsettled"
            ).fetchall():
                size = 8 * self._landed(position, np.frombuffer(times, "<f8").tolist())
                cut = "UPDATE chunks SET hashes = substr(hashes, 1, ?) WHERE id = ?"
                self.database.execute(cut, [size, chunk])
            self.database.execute("DELETE FROM unsettled")

    def _landed(self, position: int, times: list[float]) -> int:
        reader, count = self.events.open(self.events.partition or "", position), 0
        while count < len(times) and (chunk := reader.read(position + len(times))):
            for line in chunk.lines:
                if msgspec.json.decode(line).get("time") != times[count]:
                    return count
                count += 1
        return count


def folder(home: Path) -> Path:
    return home / "imports"


@contextmanager
def exclusive(home: Path) -> Iterator[None]:
    """Imports take turns. Each starts with an empty scratch folder, and leaves none."""
    files.private_folder(home)
    scratch = files.private_folder(folder(home)) / "scratch"
    with files.locked(folder(home) / "lock"):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise LogError(f"cannot write under {home}: {error}; import again to go on") from None
        finally:
            shutil.rmtree(scratch)


@contextmanager
def open_ledger(home: Path) -> Iterator[ImportLedger]:
    path = folder(home) / "ledger.sqlite"
    with exclusive(home), closing(sqlite3.connect(path)) as database:
        [(version,)] = database.execute("PRAGMA user_version")
        if not version:
            database.executescript(_TABLES)
        elif version != FORMAT_VERSION:
            raise LogError(f"{path} has format {version}; upgrade recsys to read it")
        yield ImportLedger(database, home)
