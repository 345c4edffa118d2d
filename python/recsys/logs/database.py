"""A small SQLite file in the data folder, which every job shares."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from recsys.errors import LogError
from recsys.files import locked, private_folder


class Database:
    """Safe to share between threads, inside `transaction`."""

    def __init__(self, path: Path, migrations: Sequence[str]) -> None:
        """Each script in `migrations` makes the next version of the format."""
        self._path = path
        self._mutex = threading.RLock()
        with locked(private_folder(path.parent) / f"{path.stem}.lock"), self._translate_errors():
            self._db = sqlite3.connect(
                path, timeout=60, isolation_level=None, check_same_thread=False
            )
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > len(migrations):
                raise LogError(f"{path} has format {found}; upgrade recsys")
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
            for version, script in enumerate(migrations[found:], found + 1):
                self._db.executescript(f"BEGIN; {script} PRAGMA user_version = {version}; COMMIT")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._translate_errors(), self._mutex, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise LogError(f"{self._path.name} in the data folder: {error}") from None

    def close(self) -> None:
        self._db.close()
