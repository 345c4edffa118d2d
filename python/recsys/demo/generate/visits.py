"""Visits to a news site, as columns in order of time."""

from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from recsys.demo.generate.news import LIST_LENGTH, News

ACTIONS = ("exposure", "click", "read", "collect", "share")
EXPOSURE = 0
_AFTER_A_CLICK = np.array([0.7, 0.06, 0.04])  # The chances of a read, a collect and a share.
_MOST_VISITS_AT_ONCE = 20_000

#: What stands for a list that was shown: a row for each item, one row, or nothing.
Exposures = Literal["each", "lists", "none"]

Rows = NDArray[np.void]
_ROW = np.dtype(
    [
        ("time", "f8"),
        ("action", "i1"),
        ("reader", "i4"),
        ("article", "i4"),
        ("arm", "i2"),
        ("request", "u8"),
        ("id", "u8"),
        ("shown", "i4", LIST_LENGTH),
    ]
)


def visits(
    news: News,
    count: int,
    period: tuple[float, float],
    arms: Mapping[str, float],
    exposures: Exposures,
) -> Iterator[Rows]:
    """Exactly `count` rows spread over `period`, some at a time."""
    start, end = period
    rng = np.random.default_rng([news.seed, int(start * 1000)])
    lifts = np.array(list(arms.values()))
    # Steps are small, since each shows only the articles published by its start.
    step = min(count // 500 + 10, _MOST_VISITS_AT_ONCE)
    waiting = np.empty(0, _ROW)
    done = 0
    while done < count:
        now = start + (end - start) * done / count
        rows, first_of_visit = _step(news, step, now, lifts, exposures, rng)
        rows["time"] += now + (end - start) * first_of_visit / count
        rows["time"] = np.minimum(rows["time"].round(3), end - 0.001)
        rows = np.concatenate([waiting, rows[: count - done]])
        done += len(rows) - len(waiting)
        rows = rows[np.argsort(rows["time"], kind="stable")]
        # What follows a visit may fall among the visits of the next step.
        ready = np.searchsorted(rows["time"], start + (end - start) * done / count - 0.001)
        waiting = rows[ready:]
        yield rows[:ready]
    yield waiting


def _step(
    news: News,
    count: int,
    now: float,
    lifts: NDArray[np.float64],
    exposures: Exposures,
    rng: np.random.Generator,
) -> tuple[Rows, NDArray[np.intp]]:
    """The rows of `count` visits, timed from their visit's start, and where that visit begins."""
    readers = news.visitors(count, rng)
    arms = (news.arm_draw[readers] * len(lifts)).astype(int)
    shown = news.lists(readers, now, rng)
    clicked = rng.random(shown.shape) < news.click_rates(readers, shown) * lifts[arms, None]

    happens = np.zeros((count, len(ACTIONS), LIST_LENGTH), bool)
    if exposures == "each":
        happens[:, EXPOSURE] = shown >= 0
    elif exposures == "lists":
        happens[:, EXPOSURE, 0] = True
    happens[:, 1] = clicked
    draws = rng.random((count, len(_AFTER_A_CLICK), LIST_LENGTH), np.float32)
    happens[:, 2:] = clicked[:, None] & (draws < _AFTER_A_CLICK[:, None])
    visit, action, slot = np.nonzero(happens)

    rows = np.empty(len(visit), _ROW)
    # Each further action comes later, and within two minutes of the list.
    rows["time"] = action * rng.uniform(2, 30, shown.shape)[visit, slot]
    rows["action"] = action
    rows["reader"] = readers[visit]
    rows["article"] = shown[visit, slot]
    rows["arm"] = arms[visit]
    rows["request"] = rng.integers(2**64, size=count, dtype=np.uint64)[visit]
    rows["id"] = rng.integers(2**64, size=len(visit), dtype=np.uint64)
    rows["shown"] = shown[visit]
    return rows, np.searchsorted(visit, visit)
