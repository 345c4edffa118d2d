"""Finishing accepted erasures, away from the requests."""

import asyncio
import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from recsys.errors import RecsysError, UnavailableError
from recsys.logs.control import ControlLog
from recsys.logs.pending_erasures import pending_erasures
from recsys.settings import Settings
from recsys.store import Store, connect

log = logging.getLogger("recsys")

#: How often to look for erasures that another process has left, and to try a failed one again.
_LOOK_SECONDS = 1
_POLL_SECONDS = 0.01


class ErasureStatus(Struct, frozen=True, omit_defaults=True):
    id: str
    #: Whether the users are gone from Redis, the models and our files.
    done: bool
    #: Why the last try failed. It is tried again until it succeeds.
    problem: str | None = None


class Eraser:
    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self.control = ControlLog(settings)
        self._pending = pending_erasures(settings)
        #: The erasures that the last try failed to finish, and why.
        self._failed: dict[str, str] = {}
        self._wake, self._closed = threading.Event(), False
        # It may die with the process at any point: the next process goes on from there.
        threading.Thread(target=self._run, name="eraser", daemon=True).start()

    async def accept(self, users: Sequence[str | int], wait_seconds: float) -> ErasureStatus:
        """Log an erasure, and wait until it is done, has failed, or the time is up."""
        id = await asyncio.to_thread(self._accept, users)
        self._wake.set()
        deadline = time.monotonic() + wait_seconds
        while not (status := await asyncio.to_thread(self._status, id)).done:
            if status.problem or time.monotonic() >= deadline:
                break
            await asyncio.sleep(_POLL_SECONDS)
        return status

    def status(self, id: str) -> ErasureStatus | None:
        if id not in self.control.erasure_ids():
            self.control.sync()
        if id in self.control.erasure_ids() or id in self._pending.ids():
            return self._status(id)
        return None

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _status(self, id: str) -> ErasureStatus:
        try:
            pending = id in self._pending.ids()
        except UnavailableError as error:
            return ErasureStatus(id, False, str(error))
        return ErasureStatus(id, not pending, self._failed.get(id) if pending else None)

    def _accept(self, users: Sequence[str | int]) -> str:
        from recsys.maintenance.erase import accept  # Loads Arrow.

        return accept(self._settings, self._store, users)

    def _run(self) -> None:
        while not self._closed:
            self._wake.clear()
            with suppress(RecsysError):  # On several machines, only Redis says what is pending.
                if ids := self._pending.ids():
                    self._finish(ids)
                self._pending.tend(time.time())
            self._wake.wait(_LOOK_SECONDS)

    def _finish(self, ids: list[str]) -> None:
        from recsys.maintenance.erase import finish

        try:
            with connect(self._settings) as store:
                finish(self._settings, store)
            self._failed = {}
        except Exception as error:
            if str(error) not in self._failed.values():
                unexpected = not isinstance(error, RecsysError)
                log.warning("an erasure will be tried again: %s", error, exc_info=unexpected)
            self._failed = dict.fromkeys(ids, str(error))
