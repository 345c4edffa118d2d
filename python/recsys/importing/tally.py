"""The totals of an import's events, in bounded memory."""

from collections import Counter
from math import inf

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.events.actions import MAX_UNKNOWN, PURCHASES, REFUNDS, Vocabulary
from recsys.importing.event_columns import SCHEMA
from recsys.importing.fingerprint import Hashes, text_hashes
from recsys.importing.report import SAMPLE_ROWS, ActionTotal

#: Past this many, distinct ids are estimated, to within about 0.1%.
MAX_EXACT = 1_000_000


class Distinct:
    """Keeps the least hashes of the ids. How densely they lie tells how many there are."""

    def __init__(self) -> None:
        self._parts: list[Hashes] = [np.zeros(0, np.int64)]

    def add(self, hashes: Hashes) -> None:
        self._parts.append(hashes)
        if sum(map(len, self._parts[1:])) > MAX_EXACT // 4:
            self._parts = [self.hashes()]

    def hashes(self) -> Hashes:
        ordered = np.sort(np.concatenate(self._parts))
        return np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))[:MAX_EXACT]

    def count(self) -> int:
        least = self.hashes()
        if len(least) < MAX_EXACT:
            return len(least)
        return round((MAX_EXACT - 1) / (int(least[-1]) / 2**64 + 0.5))


class Tally:
    def __init__(self) -> None:
        self.users, self.items = Distinct(), Distinct()
        self.rows = 0
        self.first, self.last = inf, -inf
        self.sample: list[dict[str, object]] = []
        self._rows: Counter[str] = Counter()
        self._values: dict[str, float] = {}

    def add(self, rows: pa.RecordBatch) -> None:
        self.rows += len(rows)
        self.users.add(text_hashes(rows["user"].unique()))
        self.items.add(text_hashes(rows["item"].unique()))
        if rows["time"].null_count < len(rows):
            first, last = pc.min_max(rows["time"]).as_py().values()
            self.first, self.last = min(self.first, first), max(self.last, last)
        for name, count in (each.values() for each in pc.value_counts(rows["action"]).to_pylist()):
            self._count(name, count)
            if name in (*PURCHASES, *REFUNDS):
                values = rows["value"].filter(pc.equal(rows["action"], name))
                self._sum(name, pc.sum(values).as_py())
        wanted = SAMPLE_ROWS - len(self.sample)
        self.sample += rows.select(SCHEMA.names).slice(0, wanted).to_pylist()

    def merge(self, other: "Tally") -> None:
        self.users.add(other.users.hashes())
        self.items.add(other.items.hashes())
        self.first, self.last = min(self.first, other.first), max(self.last, other.last)
        self.sample = [*self.sample, *other.sample][:SAMPLE_ROWS]
        for name, count in other._rows.items():
            self._count(name, count)
            self._sum(name, other._values.get(name))

    def unknown(self, vocabulary: Vocabulary) -> dict[str, int]:
        return {name: count for name, count in self._rows.items() if not vocabulary.knows(name)}

    def actions(self, vocabulary: Vocabulary) -> list[ActionTotal]:
        return [
            ActionTotal(name, count, _meaning(name, vocabulary), self._values.get(name))
            for name, count in self._rows.most_common()
        ]

    def _count(self, name: str, rows: int) -> None:
        if name in self._rows or len(self._rows) < MAX_UNKNOWN:
            self._rows[name] += rows

    def _sum(self, name: str, value: float | None) -> None:
        if value is not None:
            self._values[name] = round(self._values.get(name, 0) + value, 6)


def _meaning(action: str, vocabulary: Vocabulary) -> str:
    if action in vocabulary.ratings:
        return "a like above half marks, else a dislike"
    if not vocabulary.knows(action):
        return "unknown: a like, as a click is, until [actions] gives it a weight"
    weight = vocabulary.weight(action)
    return f"a like of weight {weight:g}" if weight > 0 else "a dislike" if weight else "only shown"
