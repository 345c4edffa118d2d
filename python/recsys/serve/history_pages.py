"""A user's actions in pages. A cursor counts from the oldest end, so new actions shift nothing."""

import math
from bisect import bisect_left, bisect_right

from recsys.errors import InputError
from recsys.store.profiles import Action


def page(actions: list[Action], n: int, cursor: str | None) -> tuple[list[Action], str | None]:
    """The next `n` of these actions, which are newest first, and the cursor for the rest.

    Exact copies come once. A cursor is a time, and how many actions at that time are left.
    """
    if n < 1:
        raise InputError("n must be at least 1")
    actions = list(dict.fromkeys(actions[::-1]))
    times = [action.time for action in actions]
    end = len(actions)
    if cursor:
        time, left = _decode(cursor)
        end = min(bisect_left(times, time) + left, bisect_right(times, time))
    start = max(end - n, 0)
    following = f"{times[start]!r}_{start - bisect_left(times, times[start])}" if start else None
    return actions[start:end][::-1], following


def _decode(cursor: str) -> tuple[float, int]:
    time, _, left = cursor.partition("_")
    try:
        if math.isfinite(float(time)) and int(left) >= 0:
            return float(time), int(left)
    except ValueError:
        pass
    raise InputError("cursor is not one that a history gave out")
