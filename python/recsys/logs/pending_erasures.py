"""Erasures that are accepted and not yet complete at this site.

A tombstone has only digests. A pending erasure has the ids, so that any process can finish it. It
is stored before the tombstone, and deleted last.
"""

from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from recsys.files import private_folder, remove_temporary_files, sync, write_atomically
from recsys.logs.control import ControlLog, Record, Tombstone
from recsys.settings import Settings
from recsys.store import site_state

#: The tag of the control topic's records that hold the ids.
ERASING = "erasing"
#: In one erasure.
MAX_USERS = 100_000


class PendingErasure(Struct, frozen=True):
    tombstone: Tombstone
    #: Each user's token. Empty if another site has finished, and Kafka has deleted the ids.
    tokens: dict[str, str]
    version: Literal[1] = 1


class PendingErasures(ABC):
    @abstractmethod
    def add(self, erasure: PendingErasure) -> None:
        """Hold the control log's lock."""

    @abstractmethod
    def read(self) -> list[PendingErasure]:
        """Oldest first."""

    def ids(self) -> list[str]:
        return [each.tombstone.id for each in self.read()]

    @abstractmethod
    def remove(self, ids: list[str]) -> None:
        """These are done: all that one call of `read` gave."""

    def remove_leftovers(self) -> None:
        """Delete what a killed `add` has left. Hold the control log's lock."""

    def tend(self, now: float) -> None:
        """Call this at least once an hour, so that what `remove` has begun gets done."""


def pending_erasures(settings: Settings) -> PendingErasures:
    return _InControlLog(settings) if settings.control else _InFolder(settings.home / "erasures")


def earliest_tokens(erasures: list[PendingErasure]) -> dict[str, str]:
    """Each user's token. One who is in several of these erasures gets that of the first."""
    return {user: token for each in reversed(erasures) for user, token in each.tokens.items()}


class _InFolder(PendingErasures):
    """A file each."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, erasure: PendingErasure) -> None:
        private_folder(self._folder)
        write_atomically(self._path(erasure.tombstone.id), msgspec.json.encode(erasure))

    def ids(self) -> list[str]:
        return [path.stem for path in self._folder.glob("[!.]*.json")]

    def read(self) -> list[PendingErasure]:
        found = []
        for id in self.ids():
            with suppress(FileNotFoundError):
                found.append(msgspec.json.decode(self._path(id).read_bytes(), type=PendingErasure))
        return sorted(found, key=lambda each: each.tombstone.time)

    def remove(self, ids: list[str]) -> None:
        for id in ids:
            self._path(id).unlink()
        sync(self._folder)

    def remove_leftovers(self) -> None:
        remove_temporary_files(self._folder)

    def _path(self, id: str) -> Path:
        return self._folder / f"{id}.json"


class _Erasing(Record, frozen=True, tag=ERASING):
    erasure: PendingErasure


class _Tick(Record, frozen=True, tag="tick"):
    """Kafka compacts only closed segments, and closes one only when a message comes."""

    day: int


class _InControlLog(PendingErasures):
    """A record each, which all sites read. Each site's Redis names the last that is done there.

    So a Redis that has gone back in time, or is new, has its site do the later ones again.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._control = settings, ControlLog(settings)
        self._with_ids: dict[str, PendingErasure] = {}
        self._records = self._day = 0

    def add(self, erasure: PendingErasure) -> None:
        self._control.append(_Erasing(erasure))

    def tend(self, now: float) -> None:
        if (day := int(now // 86400)) != self._day and self._control.tombstones():
            if _Tick(day) not in self._control.records(_Tick):
                self._control.append(_Tick(day))
            self._day = day

    def read(self) -> list[PendingErasure]:
        logged = {each.id: each for each in [*self._control.tombstones()] if each.id}
        for record in (new := self._control.records(_Erasing, start := self._records)):
            self._with_ids[record.erasure.tombstone.id] = record.erasure
        self._records = start + len(new)
        if not logged and not self._with_ids:
            return []
        last = site_state.read(self._settings, site_state.ERASED)
        if last and last not in logged:
            self._control.sync()
            if last in self._control.erasure_ids():
                return self.read()
        ids = [*logged][[*logged].index(last) + 1 if last in logged else 0 :]
        ids += [id for id in [*self._with_ids] if id not in logged]
        return [self._with_ids.get(id) or PendingErasure(logged[id], {}) for id in ids]

    def remove(self, ids: list[str]) -> None:
        self._control.destroy(_Erasing, lambda each: each.erasure.tombstone.id in ids)
        order = self._control.erasure_ids()
        # Another may have been logged between two of these, if the second had no tombstone yet.
        done = order.index(min(ids, key=order.index))
        while order[done + 1 : done + 2] and order[done + 1] in ids:
            done += 1
        site_state.write(self._settings, site_state.ERASED, order[done])
