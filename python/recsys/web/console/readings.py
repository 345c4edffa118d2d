"""Figures that say whether they are current, so that an outage never reads as a zero."""

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec import Struct

from recsys.errors import RecsysError
from recsys.web.service import Service

_T = TypeVar("_T")


class Reading(Struct, Generic[_T], frozen=True):
    #: Unless `live`, the last that is known, if any is.
    value: _T | None = None
    live: bool = False
    #: When it was last live, if this server saw that.
    time: float | None = None


class Readings:
    """Remembers the last reading of each figure."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._last: dict[str, Any] = {}
        #: Why a figure could not be read, by its name.
        self.problems: dict[str, str] = {}

    def take(self, name: str, read: Callable[[], _T], *jobs: str) -> Reading[_T]:
        """A figure from Redis, which is live only while all of `jobs` run."""
        monitor, last = self._service.monitor, self._last.get(name, Reading())
        self.problems.pop(name, None)
        if self._service.recommender.degraded:  # Each figure would wait out its own timeout.
            return Reading(last.value, False, last.time)
        try:
            value = read()
        except (RecsysError, OSError) as error:
            self.problems[name] = str(error)
            return Reading(last.value, False, last.time)
        if stopped := [job for job in jobs if not monitor.running.get(job)]:
            since = min(monitor.last_running.get(job, 0) for job in stopped)
            self._last[name] = found = Reading(value, False, since or None)
        else:
            self._last[name] = found = Reading(value, True, time.time())
        return found
