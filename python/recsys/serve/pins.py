"""Pins: items that an editor has put at fixed positions of a placement.

Each change is a record of the control log that holds all of the placement's pins, so they survive
a rebuild, and the earlier records are the history of changes.
"""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from recsys.errors import InputError, UnavailableError
from recsys.logs.control import ControlLog, Record
from recsys.serve.request import MAX_N, as_id
from recsys.settings import Settings

MAX_PINS = 200


class Pin(Struct, frozen=True):
    item: str
    position: Annotated[int, Meta(description="From 1, over all the pages of the list.")]
    until: Annotated[float | None, Meta(description="When it ends, in Unix seconds.")] = None

    def holds(self, now: float) -> bool:
        return self.until is None or now < self.until


class PinChange(Record, frozen=True, tag="pins"):
    """From `time` on, these are the placement's pins."""

    placement: str
    pins: list[Pin]
    time: float


class Pins:
    """Each call sees every change that any process has made. Threads may share one."""

    def __init__(self, settings: Settings) -> None:
        self._control = ControlLog(settings)
        self._lock = threading.Lock()
        self._changes: list[PinChange] = []
        self._current: dict[str, list[Pin]] = {}

    def changes(self) -> list[PinChange]:
        """Oldest first. Do not change the list."""
        with self._lock:
            for change in self._control.records(PinChange, len(self._changes)):
                self._changes.append(change)
                self._current[change.placement] = change.pins
            return self._changes

    def of(self, placement: str) -> list[Pin]:
        """Those that have not ended, by position."""
        self.changes()
        now = time.time()
        return [pin for pin in self._current.get(placement, ()) if pin.holds(now)]

    def replace(self, placement: str, pins: Sequence[Pin]) -> None:
        if len(pins) > MAX_PINS:
            raise InputError(f"a placement takes at most {MAX_PINS} pins")
        pins = sorted((Pin(as_id(p.item), p.position, p.until) for p in pins), key=_position)
        for pin in pins:
            if not pin.item:
                raise InputError("a pin's item is empty")
            if not 1 <= pin.position <= MAX_N:
                raise InputError(f"a pin's position must be from 1 to {MAX_N}")
        now = time.time()
        for field in ("item", "position"):
            for value, count in Counter(getattr(p, field) for p in pins if p.holds(now)).items():
                if count > 1:
                    raise InputError(f"two pins have the {field} {value!r}")
        self._control.sync()
        if pins != self.of(placement):
            try:
                self._control.append(PinChange(placement, pins, now))
            except OSError as error:
                raise UnavailableError(f"the pins cannot be written: {error.strerror}") from None


def _position(pin: Pin) -> int:
    return pin.position
