"""What has been imported, in a SQLite file: to add nothing twice, and to undo an import.

Records are appended to our own log in chunks, which survives a kill:

1. With the log locked, the chunk is recorded with its offsets and its records' times.
2. It is appended. A crash leaves a prefix of it, which others may then write behind.
3. Its times are dropped, which marks it as settled.

The next import settles a chunk that still has times, by counting how many of them the log holds
at that position. Times are compared because erasure rewrites users. No table holds a user's id.
"""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys import files
from recsys.errors import LogError
from recsys.importing import ledger_format, ranges
from recsys.importing.fingerprint import Hashes
from recsys.logs.own import OwnLog

#: An import of items is one transaction, which keeps readers out while it is large.
_WAIT_SECONDS = 3600


class Import(Struct, frozen=True):
    """One run of `recsys import`, over any number of sources."""

    id: int
    kind: Literal["events", "items"]
    source: str
    #: The rows that it read, whether or not they were new.
    rows: int
    #: None for an import by 0.1.0, which kept no times.
    time: float | None
    #: An import or an undo that was killed stays `importing` or `undoing` until it is run again.
    state: Literal["importing", "done", "undoing", "undone"]


class ImportLedger:
    def __init__(self, database: sqlite3.Connection, home: Path, scratch: Path) -> None:
        self.database, self.scratch = database, scratch
        self.events, self.articles = OwnLog(home, "events"), OwnLog(home, "articles")

    def imports(self) -> list[Import]:
        """Oldest first, less those that have been undone."""
        query = "SELECT id, kind, source, rows, time, state FROM imports WHERE state != 'undone'"
        return [Import(*row) for row in self.database.execute(query)]

    def begin(self, kind: str, source: str) -> int:
        """The id of a new import, or of an unfinished one from the same source."""
        for each in self.imports():
            if (each.kind, each.source, each.state) == (kind, source, "importing"):
                return each.id
        insert = "INSERT INTO imports (kind, source, time, state) VALUES (?, ?, ?, 'importing')"
        return self.database.execute(insert, [kind, source, time.time()]).lastrowid or 0

    def finish(self, id: int, rows: int, digest: str, changed: bool = False) -> int | None:
        """Commit, and give the id, or None if the import only repeats another and is not kept."""
        run = self.database.execute
        mine = "SELECT id FROM sources WHERE import = ?"
        with self.database:
            wrote = (
                changed or run(f"SELECT 1 FROM chunks WHERE source IN ({mine})", [id]).fetchone()
            )
            same = "SELECT 1 FROM imports WHERE state = 'done' AND digest = ?"
            if wrote or (rows and not run(same, [digest]).fetchone()):
                done = "UPDATE imports SET state = 'done', rows = ?, digest = ? WHERE id = ?"
                run(done, [rows, digest, id])
                return id
            run(f"DELETE FROM shared WHERE source IN ({mine})", [id])
            run("DELETE FROM sources WHERE import = ?", [id])
            run("DELETE FROM imports WHERE id = ?", [id])
            return None

    def append(
        self, source: int | None, lines: bytes, times: NDArray[np.float64], hashes: Hashes | None
    ) -> None:
        """Append a chunk: a source's events with their hashes, or with neither, item edits.

        It commits first. The caller's next commit settles the chunk.
        """
        run, log = self.database.execute, self.articles if source is None else self.events
        with log.locked() as position:
            with self.database:
                stored = None if hashes is None else hashes.astype("<i8").tobytes()
                offsets = np.array([position, position + len(times)], "<i8").tobytes()
                row = [source, stored, log.partition, offsets]
                chunk = run("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
                intent = [chunk, position, times.astype("<f8").tobytes()]
                run("INSERT INTO unsettled VALUES (?, ?, ?)", intent)
            log.append(lines)
        run("DELETE FROM unsettled")

    def settle(self) -> None:
        """Cut a chunk that a kill interrupted down to the records that reached the log."""
        run = self.database.execute
        query = "SELECT chunk, source, position, times FROM unsettled JOIN chunks ON chunk = id"
        with self.database:
            for chunk, source, position, times in run(query).fetchall():
                log = self.articles if source is None else self.events
                count = _landed(log, position, np.frombuffer(times, "<f8").tolist())
                offsets = ranges.pack(np.arange(position, position + count))
                # A kill may have made the log begin a new partition there.
                cut = "SET hashes = substr(hashes, 1, ?), offsets = ?, partition = ? WHERE id = ?"
                run(f"UPDATE chunks {cut}", [8 * count, offsets, log.partition_at(position), chunk])
                run("DELETE FROM chunks WHERE id = ? AND NOT ?", [chunk, count])
            run("DELETE FROM unsettled")


def _landed(log: OwnLog, position: int, times: list[float]) -> int:
    reader, count = log.open("", position), 0
    while count < len(times) and (chunk := reader.read(position + len(times))):
        for line in chunk.lines:
            if msgspec.json.decode(line).get("time") != times[count]:
                return count
            count += 1
    return count


def folder(home: Path) -> Path:
    return home / "imports"


@contextmanager
def exclusive(home: Path) -> Iterator[Path]:
    """Imports take turns. Each starts with an empty scratch folder, and leaves none."""
    files.private_folder(home)
    scratch = files.private_folder(folder(home)) / "scratch"
    with files.locked(folder(home) / "lock"):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        except (OSError, sqlite3.Error) as error:
            raise LogError(f"cannot write under {home}: {error}; import again to go on") from None
        finally:
            shutil.rmtree(scratch)


@contextmanager
def open_ledger(home: Path, *, copy: bool = False) -> Iterator[ImportLedger]:
    """A `copy` is temporary: it changes nothing in the data folder."""
    path = folder(home) / "ledger.sqlite"
    with ExitStack() as stack:
        enter = stack.enter_context
        scratch = Path(enter(TemporaryDirectory())) if copy else enter(exclusive(home))
        database = enter(closing(sqlite3.connect("" if copy else path, _WAIT_SECONDS)))
        if copy and path.exists():
            with closing(sqlite3.connect(path, _WAIT_SECONDS)) as original:
                original.backup(database)
        ledger_format.migrate(database, path)
        ledger = ImportLedger(database, home, scratch)
        ledger.settle()
        yield ledger


def list_imports(home: Path) -> list[Import]:
    """Changes nothing in the data folder."""
    if not (path := folder(home) / "ledger.sqlite").exists():
        return []
    with closing(sqlite3.connect(path, _WAIT_SECONDS)) as database:
        if ledger_format.version(database) == ledger_format.FORMAT_VERSION:
            return ImportLedger(database, home, Path()).imports()
    with open_ledger(home, copy=True) as ledger:
        return ledger.imports()
