"""Erasures that are accepted and not yet complete: a file each, in `erasures/` of the data folder.

A tombstone has only digests. This file has the ids, so that any process can finish the erasure.
It is written before the tombstone, and deleted last.
"""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from recsys.files import private_folder, sync, write_atomically
from recsys.logs.control import Tombstone


class PendingErasure(Struct, frozen=True):
    tombstone: Tombstone
    #: Each user's token.
    tokens: dict[str, str]
    version: Literal[1] = 1


class PendingErasures:
    def __init__(self, home: Path) -> None:
        self.folder = home / "erasures"

    def add(self, erasure: PendingErasure) -> None:
        """Hold the control log's lock."""
        private_folder(self.folder)
        write_atomically(self._path(erasure.tombstone.id), msgspec.json.encode(erasure))

    def ids(self) -> list[str]:
        return [path.stem for path in self.folder.glob("[!.]*.json")]

    def read(self) -> list[PendingErasure]:
        """Oldest first."""
        found = []
        for id in self.ids():
            with suppress(FileNotFoundError):
                found.append(msgspec.json.decode(self._path(id).read_bytes(), type=PendingErasure))
        return sorted(found, key=lambda each: each.tombstone.time)

    def remove(self, id: str) -> None:
        self._path(id).unlink()
        sync(self.folder)

    def _path(self, id: str) -> Path:
        return self.folder / f"{id}.json"


def earliest_tokens(erasures: list[PendingErasure]) -> dict[str, str]:
    """Each user's token. One who is in several of these erasures gets that of the first."""
    return {user: token for each in reversed(erasures) for user, token in each.tokens.items()}
