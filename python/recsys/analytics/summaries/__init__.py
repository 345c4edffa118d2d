"""What a summary is, and reading its results."""

import math
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal

import msgspec
from msgspec import Struct

from recsys.settings import Settings
from recsys.store import Store, summaries
from recsys.store.constants import FIELD, RECORD

HOUR, DAY = 3600, 86400
Distinct = Literal["exact", "hyperloglog", "bloom"]


class Measure(Struct, frozen=True):
    """An aggregate of a column's values, leaving out nulls.

    `count` with no column counts rows. `sum` is exact for integers and decimals. `least` takes a
    binary column. `exact`, `hyperloglog` and `bloom` count distinct values.
    """

    kind: Literal["count", "sum", "least"] | Distinct
    column: str | None = None

    @property
    def is_total(self) -> bool:
        return self.kind in ("count", "sum")


class Summary(Struct, frozen=True):
    """Measures for each group of rows and each period."""

    name: str
    by: tuple[str, ...]
    measures: Mapping[str, Measure]
    #: Seconds, from midnight in TIMEZONE. If rows have a column `period`, it gives their period's
    #: start, and this is the longest that one lasts. With None, all time is one period.
    period: int | None = None
    #: Seconds after a period's end until its working state goes; `analytics.late_days` by default.
    late: float | None = None
    #: Seconds after a period's start until its results go too.
    keep: float | None = None
    #: Whether `least` and `exact` follow rows that are retracted, as totals always do.
    corrected: bool = False
    #: The columns whose values are users' ids, so that an erasure renames them.
    user_columns: tuple[str, ...] = ("user",)

    @property
    def parts(self) -> list[str]:
        others = [f"m{i}" for i, each in enumerate(self.measures.values()) if not each.is_total]
        return ["totals"] * (len(others) < len(self.measures)) + others


class Results(Struct, frozen=True):
    #: (period's start on the wall clock, the `by` columns as text) -> the measures, in order.
    groups: dict[tuple[Any, ...], list[Any]]
    warnings: list[str]

    def rows(self, summary: Summary) -> list[dict[str, Any]]:
        names = ["period", *summary.by, *summary.measures]
        return [dict(zip(names, [*k, *v], strict=True)) for k, v in self.groups.items()]


def read(summary: Summary, settings: Settings, store: Store, period: int | None = None) -> Results:
    """The results of all periods, or of one."""
    measures = list(summary.measures.values())
    totals = [i for i, each in enumerate(measures) if each.is_total]
    empty = [None if each.kind == "least" else 0 for each in measures]
    found: dict[tuple[int, bytes], list[Any]] = {}
    counted: set[tuple[int, bytes]] = set()
    filled: Counter[tuple[int, str]] = Counter()
    first, last = (-math.inf, math.inf) if period is None else (period, period)
    for start, part, stored in summaries.results(store, summary.name, summary.parts, first, last):
        column = 0 if part == "totals" else int(part[1:])
        for group, value in stored.items():
            values = found.get((start, group)) or found.setdefault((start, group), empty.copy())
            if part == "totals":
                counted.add((start, group))
                for i, total in zip(totals, msgspec.msgpack.decode(value)[1:], strict=True):
                    values[i] = _exact(total) if isinstance(total, list) else total
            elif measures[column].kind == "least":
                values[column] = value
            else:
                values[column] += int(value)
        if part != "totals" and measures[column].kind == "bloom":
            filled[start, part] += sum(map(int, stored.values()))
    groups = {
        (start, *_columns(group, len(summary.by))): values
        for (start, group), values in found.items()
        if not totals or (start, group) in counted
    }
    return Results(groups, _warnings(summary, settings, store, max(filled.values(), default=0)))


def _columns(group: bytes, count: int) -> list[str | None]:
    return [None if each == RECORD else each.decode() for each in group.split(FIELD)[:count]]


def _exact(stored: list[int]) -> int | Decimal:
    low, second, third, high, scale = stored
    number = low + (second << 32) + (third << 64) + (high << 96)
    return Decimal(f"{number}e-{scale}") if scale else number


def _warnings(summary: Summary, settings: Settings, store: Store, fullest: int) -> list[str]:
    warnings = []
    if fullest > (capacity := settings.analytics.bloom_capacity):
        warnings.append(
            f"a Bloom filter is over capacity, with {fullest:,} members for {capacity:,}, so it"
            " misses more than its error rate; raise analytics.bloom_capacity"
        )
    if late := summaries.late_members(store, summary.name):
        warnings.append(
            f"{late:,} values came after their period's working state had expired, and are not in"
            " the distinct counts"
        )
    return warnings
