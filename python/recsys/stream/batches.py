"""What flows between operators."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any, Generic, TypeVar

from recsys.events.chunks import Reject

Rows_co = TypeVar("Rows_co", covariant=True)
Other = TypeVar("Other")


@dataclass(eq=False)
class Span:
    """A range of one partition's offsets, which each job applies whole or not at all.

    A span with no partition is a tick: it comes now and then, holds no rows, and moves no cursor.
    """

    partition: str
    start: int
    end: int
    #: Tells the source that some cursor is not where this span expected it.
    misplaced: Callable[[], None]
    records: int = 0
    #: The latest event time.
    time: float = -math.inf
    #: The times of its last records, and one time for each batch. See `events.clock`.
    last_times: list[float] = field(default_factory=list)
    batch_times: list[float] = field(default_factory=list)
    rejected: int = 0
    #: The newest of the rejected records.
    rejects: list[Reject] = field(default_factory=list)
    #: The longest that one job's write of this span took, and the largest that one was.
    write_seconds: float = 0
    write_bytes: int = 0
    #: When its first record was about to be decoded, by the monotonic clock.
    began: float = field(default_factory=monotonic)
    #: What each operator has gathered from the span's batches so far, by step id.
    states: dict[str, Any] = field(default_factory=dict)

    def applied(self, cursors: Iterable[int]) -> None:
        """Report a job's cursors after this span. Unless all are at its end, the source seeks."""
        if any(cursor != self.end for cursor in cursors):
            self.misplaced()


@dataclass(frozen=True, slots=True)
class Batch(Generic[Rows_co]):
    """Some rows of a span. Batches are small, to stay in the cache; spans large, to spare Redis.

    An operator must pass on a span's `last` batch, even with no rows, and on the same worker.
    """

    span: Span
    rows: Rows_co
    last: bool

    def holding(self, rows: Other) -> "Batch[Other]":
        return Batch(self.span, rows, self.last)
