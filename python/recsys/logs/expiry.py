"""Removing old rows from the archive, by `retention.exposure_days` and `event_days`.

A file keeps its name, however few rows are left, so no reader takes their absence for a gap. Its
notes count the rows that went.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys.errors import LogError
from recsys.logs.archive import EXPIRED, Archive, Part
from recsys.settings import Settings

#: Cutoffs move in steps of this, so that a file is rewritten no more often.
_STEP_SECONDS = 3600
#: A note: the times of the file's oldest exposure and oldest other row.
_OLDEST = "oldest"


class Expired(NamedTuple):
    """How many rows retention has removed."""

    exposures: int
    events: int


def expired(name: str, settings: Settings) -> Expired:
    archive = Archive(name, settings)
    notes = [archive.notes(part) for each in archive.parts() for part in archive.locked_parts(each)]
    return Expired(*(sum(int(each.get(note, 0)) for each in notes) for note in EXPIRED))


def _runs(parts: Iterable[Part]) -> list[tuple[int, int]]:
    """The ranges of offsets that adjacent files make up."""
    runs: list[tuple[int, int]] = []
    for part in parts:
        start = runs.pop()[0] if runs and runs[-1][1] == part.start else part.start
        runs.append((start, part.end))
    return runs


class Expiry:
    """Expires one archive, again and again. `exposures` says which rows of a table are such."""

    def __init__(
        self, name: str, settings: Settings, exposures: Callable[[Any], NDArray[np.bool_]]
    ) -> None:
        self._archive = Archive(name, settings)
        self._days = settings.retention.exposure_days, settings.retention.event_days
        self._exposures = exposures
        self._oldest: dict[Part, NDArray[np.float64]] = {}

    def run(self, now: float) -> None:
        if not any(self._days):
            return
        steps = (now - days * 86400 if days else -math.inf for days in self._days)
        cutoffs = np.floor(np.array([*steps]) / _STEP_SECONDS) * _STEP_SECONDS
        known, self._oldest = self._oldest, {}
        for partition, parts in self._archive.parts().items():
            # Only the listing is asked of a remote store for the files that are known and not due.
            current = {p: known[p] for p in parts if p in known and (known[p] >= cutoffs).all()}
            self._oldest |= current
            for start, end in _runs(part for part in parts if part not in current):
                for part in self._archive.locked_parts(partition, start, end):
                    self._oldest[part] = self._oldest_in(part)
                    if (self._oldest[part] < cutoffs).any():
                        self._expire(partition, part, cutoffs)
                        del self._oldest[part]

    def _oldest_in(self, part: Part) -> NDArray[np.float64]:
        """At most the times of the oldest exposure and the oldest other row, from footers alone."""
        if noted := self._archive.notes(part).get(_OLDEST):
            return np.array(noted.split(), float)
        with self._archive.opened(part) as file:
            column, footer = file.schema_arrow.get_field_index("time"), file.metadata
            groups = map(footer.row_group, range(footer.num_row_groups))
            times = [each.column(column).statistics.min for each in groups if each.num_rows]
        raw = self._archive.load_raw(part, ["received"])
        received = raw["received"].to_numpy().min() if raw else math.inf
        return np.array([min(times, default=math.inf), min([*times, received])])

    def _expire(self, partition: str, part: Part, cutoffs: NDArray[np.float64]) -> None:
        archive = self._archive
        if damage := archive.damage(part):
            raise LogError(damage)
        rows, notes = archive.load(part), archive.notes(part)
        times, offsets = rows["time"].to_numpy(), rows["offset"].to_numpy()
        exposures = self._exposures(rows)
        gone = times < np.where(exposures, *cutoffs)
        oldest = [times[kind & ~gone].min(initial=math.inf) for kind in (exposures, ~exposures)]
        for note, kind in zip(EXPIRED, (exposures, ~exposures), strict=True):
            notes[note] = str(int(notes.get(note, 0)) + np.count_nonzero(gone & kind))
        if raw := archive.load_raw(part):
            # Text that gave no row goes by its time of receipt, as an event.
            places, received = raw["offset"].to_numpy(), raw["received"].to_numpy()
            rowless = ~np.isin(places, offsets)
            kept = ~np.isin(places, offsets[gone]) & ~(rowless & (received < cutoffs[1]))
            oldest[1] = received[kept & rowless].min(initial=oldest[1])
            if not kept.all():
                archive.raw.store(partition, part.start, part.end, raw.filter(kept))
        notes[_OLDEST] = " ".join(map(str, oldest))
        rows = rows.filter(~gone).replace_schema_metadata(notes)
        archive.store(partition, part.start, part.end, rows)
