"""Event time, which one wrong clock cannot move.

Event time has reached T once three quarters of the last `QUORUM` records are dated T or later, and
the wall clock has passed T. So 24 records in a row from a fast clock move nothing, nor does a
producer that writes every other record. This needs no wall clock, so it also holds in a replay.

While a reader is behind its log, each batch counts as one record, so that the rule
outlasts a run of 24 whole batches. `store/lua/watermark.lua` applies the rule to the watermark.
So that a quiet log does not lag for days, the watermark also follows records that keep its steady
pace, and its last two records after an hour of silence.
"""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.events.columns import Events

Times = NDArray[np.float64]

#: Large enough that the exposures of one list of 20 items cannot move event time.
QUORUM = 32
#: Clocks that are set well differ by less than this many seconds.
_CLOCK_SLACK = 60
#: A record that is at most this far past event time is not suspected of a wrong clock.
PLAUSIBLE_LEAD = 3600


def last_records(rows: Any) -> Any:
    """The last QUORUM of some events, items, or rows of an Arrow table."""
    return rows.last_lines(QUORUM) if isinstance(rows, Events) else rows[-QUORUM:]


def times_of(rows: Any) -> list[float]:
    """The times of what `last_records` gave."""
    if isinstance(rows, list):
        return [row.time for row in rows]
    times: list[float] = (
        rows.time.tolist() if isinstance(rows, Events) else rows["time"].to_pylist()
    )
    return times


def reached(times: Times) -> float:
    """Event time after records with these times, given in their order of arrival."""
    if len(times) < QUORUM:
        return -math.inf
    return min(lower_quartile(times[-QUORUM:]), time.time())


def plausible_until(last: Times, batch: Times) -> float:
    """The time past which a record of a batch is from a fast clock. `last` ends with the batch.

    The last records of a shuffled batch say nothing of the others.
    """
    limit = math.inf if is_shuffled(batch, PLAUSIBLE_LEAD) else lower_quartile(last)
    return min(limit + PLAUSIBLE_LEAD, time.time())


def lower_quartile(times: Sequence[float] | Times) -> float:
    return float(sorted(times)[math.ceil(len(times) / 4) - 1])


def clamp_future(times: Times) -> Times:
    """Cut times back to the wall clock. They would stay the newest until the rest caught up."""
    return np.minimum(times, int(time.time()) + _CLOCK_SLACK)


def clamp_lone_user(users: Sequence[str], times: Times, known: float) -> Times:
    """Cut back the times of a user who is far ahead of all others, and of the time `known`.

    This is for popularity, which has to follow the first few actions after a pause, and so cannot
    wait for a quorum. A time that agrees with the wall clock stays.
    """
    latest = float(times.max(initial=-math.inf))
    if not known + PLAUSIBLE_LEAD < latest < time.time() - _CLOCK_SLACK:
        return times
    leader = users[int(times.argmax())]
    others = float(times[[user != leader for user in users]].max(initial=known))
    return np.minimum(times, others) if 0 < others < latest - PLAUSIBLE_LEAD else times


def is_shuffled(times: Times, tolerance: float) -> bool:
    """Whether records are in no order of time: many are `tolerance` older than the one before."""
    return int(np.count_nonzero(np.diff(times) < -tolerance)) > max(len(times), QUORUM) / 8


def retained_from(times: Times, tolerance: float) -> Times:
    """The time from which each record's retention is counted: normally its own.

    Shuffled records count from their upper quartile at least. Event time stays near the lower one,
    so a record is still there when its partner is read.
    """
    if not is_shuffled(times, tolerance):
        return times
    return np.maximum(times, np.quantile(times, 0.75, method="lower"))
