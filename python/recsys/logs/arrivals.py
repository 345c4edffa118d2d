"""By when the records of the topic `ARTICLES` had arrived, whatever their producers' clocks said.

One machine knows that from `files.db`. On several, the one that takes an item down may not be the
one that reads the topic, so it says so in the control log.
"""

import time
from collections.abc import Mapping, Sequence

import numpy as np

from recsys.logs.control import ControlLog, Record
from recsys.settings import Settings


class Arrived(Record, frozen=True, tag="arrived"):
    ends: dict[str, int]
    time: float


class Arrivals:
    def __init__(self, settings: Settings) -> None:
        self._control, self._records = ControlLog(settings), 0
        #: For each partition, ascending offsets and the time by which all below each had come.
        self._known: dict[str, list[tuple[int, float]]] = {}

    def note(self, ends: Mapping[str, int]) -> None:
        """All records below these offsets have arrived by now."""
        if new := {name: end for name, end in ends.items() if end > self._of(name)[-1][0]}:
            self._control.append(Arrived(new, time.time()))

    def latest(self, partition: str, offsets: Sequence[int]) -> list[float]:
        ends, times = zip(*self._of(partition), strict=True)
        return [*np.array([*times, np.inf])[np.searchsorted(ends, offsets, "right")].tolist()]

    def _of(self, partition: str) -> list[tuple[int, float]]:
        for record in self._control.records(Arrived, self._records):
            self._records += 1
            for name, end in record.ends.items():
                if end > (known := self._known.setdefault(name, [(0, 0)]))[-1][0]:
                    known.append((end, record.time))
        return self._known.get(partition, [(0, 0)])
