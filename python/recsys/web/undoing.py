"""Carrying out at this site the undoing of an import that was asked for at another."""

import logging
import threading
from contextlib import suppress

from recsys.errors import RecsysError
from recsys.logs.control import ControlLog
from recsys.logs.import_records import UNDO_LOCK, Undone, undos_done
from recsys.runtime.child import Child, python, stop
from recsys.settings import Settings, environment
from recsys.store import locks

log = logging.getLogger("recsys")

_LOOK_SECONDS, _RETRY_SECONDS = 1, 60


class UndoFollower:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._control = settings, ControlLog(settings)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="undos", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join(2)

    def _run(self) -> None:
        while not self._closed.wait(_LOOK_SECONDS):
            with suppress(RecsysError, BlockingIOError):
                if self._is_behind() and not self._follow():
                    log.warning("an import that another site has undone still counts here")
                    self._closed.wait(_RETRY_SECONDS)

    def _is_behind(self) -> bool:
        done = undos_done(self._settings, self._control)
        return done is not None and done < len(self._control.records(Undone))

    def _follow(self) -> bool:
        """In a process of its own, since it may train a model."""
        with locks.exclusive(self._settings, UNDO_LOCK, wait=False):
            child = Child(python("recsys.maintenance.undo"), environment(self._settings))
            while child.poll() is None and not self._closed.wait(0.1):
                pass
            stop([child], grace=0)
        return child.poll() == 0
