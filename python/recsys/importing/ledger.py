"""What has been imported, in a SQLite file: to add nothing twice, and to undo an import.

Records are appended to their log in chunks, which survives a kill:

1. The chunk is recorded with the log's position and its records' times.
2. It is appended. A crash leaves a part of it.
3. It gets its offsets and loses its times, which marks it as settled.

The next import settles a chunk that still has times, by finding what the log holds of it. No table
holds a user's id. On several machines the file is a copy: see `shared_ledger`.
"""

import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys import files
from recsys.errors import LogError
from recsys.importing import ledger_format, ranges
from recsys.importing.destinations import ChunkId, Destination, Landed, destination
from recsys.importing.fingerprint import Hashes
from recsys.settings import Settings
from recsys.store import locks

FILE, LOCK = "ledger.sqlite", "imports/ledger"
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
    def __init__(self, database: sqlite3.Connection, settings: Settings, scratch: Path) -> None:
        self.database, self.scratch, self._settings = database, scratch, settings
        self._destinations: dict[str, Destination] = {}

    def destination(self, name: Literal["events", "articles"]) -> Destination:
        if name not in self._destinations:
            self._destinations[name] = destination(name, self._settings)
        return self._destinations[name]

    def close(self) -> None:
        for each in self._destinations.values():
            each.close()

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
        run, log = self.database.execute, self.destination(_input(source))
        with log.reserved() as position:
            with self.database:
                row = [source, None if hashes is None else hashes.astype("<i8").tobytes()]
                id = run("INSERT INTO chunks VALUES (NULL, ?, ?, NULL, NULL)", row).lastrowid or 0
                intent = [id, position, times.astype("<f8").tobytes()]
                run("INSERT INTO unsettled VALUES (?, ?, ?)", intent)
            self._place(id, log.append(lines, ChunkId(id, position)))

    def settle(self) -> None:
        """Cut a chunk that a kill interrupted down to the records that reached the log."""
        run = self.database.execute
        query = (
            "SELECT id, source, hashes, position, times FROM unsettled JOIN chunks ON chunk = id"
        )
        with self.database:
            for id, source, hashes, position, times in run(query).fetchall():
                log = self.destination(_input(source))
                landed = log.find(ChunkId(id, position), np.frombuffer(times, "<f8").tolist())
                kept = hashes and np.frombuffer(hashes, "<i8")[landed.rows].tobytes()
                run("UPDATE chunks SET hashes = ? WHERE id = ?", [kept, id])
                self._place(id, landed)
                run("DELETE FROM chunks WHERE id = ? AND NOT ?", [id, len(landed.rows)])

    def _place(self, id: int, landed: Landed) -> None:
        run, row = self.database.execute, [landed.partition, ranges.pack(landed.offsets), id]
        run("UPDATE chunks SET partition = ?, offsets = ? WHERE id = ?", row)
        run("DELETE FROM unsettled WHERE chunk = ?", [id])


def _input(source: int | None) -> Literal["events", "articles"]:
    return "articles" if source is None else "events"


def folder(home: Path) -> Path:
    return home / "imports"


def connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, _WAIT_SECONDS)


@contextmanager
def exclusive(settings: Settings) -> Iterator[Path]:
    """Imports take turns. Each starts with an empty scratch folder, and leaves none."""
    home = files.private_folder(settings.home)
    scratch = files.private_folder(folder(home)) / "scratch"
    with locks.exclusive(settings, LOCK):
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir()
        try:
            yield scratch
        except (OSError, sqlite3.Error) as error:
            raise LogError(f"cannot write under {home}: {error}; import again to go on") from None
        finally:
            shutil.rmtree(scratch)


def _stored(settings: Settings) -> AbstractContextManager[sqlite3.Connection]:
    if settings.control:
        from recsys.importing import shared_ledger

        return shared_ledger.connect(settings)
    return closing(connect(folder(settings.home) / FILE))


def _exists(settings: Settings) -> bool:
    return bool(settings.control) or (folder(settings.home) / FILE).exists()


@contextmanager
def open_ledger(settings: Settings, *, copy: bool = False) -> Iterator[ImportLedger]:
    """A `copy` is temporary: it changes nothing in the ledger."""
    with ExitStack() as stack:
        enter = stack.enter_context
        scratch = Path(enter(TemporaryDirectory())) if copy else enter(exclusive(settings))
        database = enter(closing(connect("")) if copy else _stored(settings))
        if copy and _exists(settings):
            with _stored(settings) as original:
                original.backup(database)
        ledger_format.migrate(database, folder(settings.home) / FILE)
        ledger = enter(closing(ImportLedger(database, settings, scratch)))
        ledger.settle()
        yield ledger


def list_imports(settings: Settings) -> list[Import]:
    """Changes nothing in the ledger."""
    if not _exists(settings):
        return []
    with _stored(settings) as database:
        if ledger_format.version(database) == ledger_format.FORMAT_VERSION:
            return ImportLedger(database, settings, Path()).imports()
    with open_ledger(settings, copy=True) as ledger:
        return ledger.imports()
