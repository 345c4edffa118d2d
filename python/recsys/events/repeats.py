"""The rule for repeats: events with the same `id` and the same item.

Taken in order of time, a copy counts if it is more than `stream.dedup_hours` after the last copy
that counted. With 24 hours, copies at 0, 20 and 40 hours count twice: at 0 and at 40. Times are
compared in whole seconds.

A stream cannot sort. It keeps the copies' times, and counts a copy if that raises their count
under the rule, so the total does not depend on the order of arrival. `store/lua/ids.lua` does the
same in Redis, and `analytics.history.without_repeats` in SQL.
"""

from collections.abc import Iterable
from typing import Any

#: Stands between the id and the item in a key. ids.lua splits keys at it.
SEPARATOR = "\x1f"
#: Past this many times for one key, only the latest that counted are kept.
MAX_TIMES = 16


def keys(ids: Iterable[str | None], items: Iterable[str]) -> list[str | None]:
    """What each event shares with its repeats. None for an event without an id."""
    return [id and f"{id}{SEPARATOR}{item}" for id, item in zip(ids, items, strict=True)]


def has_ids(table: Any) -> bool:
    """Whether any row of an Arrow table has an id."""
    return "id" in table.column_names and table["id"].null_count < len(table)


def key_column(table: Any) -> Any:
    """`keys` for an Arrow table. In one without items, the id is the key."""
    import pyarrow.compute as pc

    if "item" not in table.column_names:
        return table["id"]
    id, item = (table[name].cast("string") for name in ("id", "item"))
    return pc.binary_join_element_wise(id, item, SEPARATOR)


class Repeats:
    """Applies the rule to events as they arrive."""

    def __init__(self, retention: float) -> None:
        self._retention = retention
        self._times: dict[object, list[float]] = {}

    def counts(self, key: object, time: float) -> bool:
        if not key:
            return True
        known = self._times.get(key)
        if known is None:
            self._times[key] = [time // 1]
            return True
        times = sorted({*known, time // 1})
        counted = self._counted(times)
        self._times[key] = times if len(times) <= MAX_TIMES else counted[-MAX_TIMES // 2 :]
        return len(counted) > len(self._counted(known))

    def _counted(self, times: list[float]) -> list[float]:
        counted = times[:1]
        counted.extend(time for time in times if time - counted[-1] > self._retention)
        return counted
