"""How large a span grows, and when the next one may begin."""

import math
from collections import deque

from recsys.settings.core import Streaming
from recsys.stream.batches import Span

#: Redis answers no request while it applies a span, so spans shrink until it takes about this long.
WRITE_SECONDS = 0.02
#: A server needs about this share of a write's time to answer the requests that it held up.
_PAUSE_SHARE = 0.75
#: A smaller span would spend most of its time on what every span costs. The time is for a run
#: that ends, where no request is waiting.
_FEWEST_RECORDS, _SHORTEST_SECONDS = 2000, 0.02
#: A run that ends is after throughput, so its spans grow until a job's writes are this large. Rows
#: that combine well never get there, and Redis is slower for each row of a much larger script.
_FINITE_BYTES = 2 << 20
#: Such a run's spans may outlast `batch_ms`, until they are this many times as long as a write.
_FINITE_RATIO = 100
_MOST_GROWTH = 2


def pause_after(write_seconds: float) -> float:
    """How long Redis is left to requests after a large write. An outage does not lengthen that."""
    return _PAUSE_SHARE * min(write_seconds, 2 * WRITE_SECONDS)


class Pacer:
    """One worker's pace. Times are monotonic seconds."""

    def __init__(self, limits: Streaming, workers: int, follow: bool) -> None:
        self._follow = follow
        self._rate = (limits.rate_limit or math.inf) / workers
        # Under a rate limit, a span holds a tenth of a second's records.
        self._most = math.ceil(min(limits.batch_records, self._rate / 10))
        self._longest = self._batch_seconds = limits.batch_ms / 1000
        self._shortest = 0 if follow else _SHORTEST_SECONDS
        self._wanted: float = _FEWEST_RECORDS
        #: Spans that were full. The last may still be unwritten.
        self._full: deque[Span] = deque()
        self._opened = 0.0
        #: No span may begin before this time.
        self.allowed = 0.0

    def begin(self, now: float) -> None:
        if len(self._full) > 1:
            span = self._full.popleft()
            if self._follow:
                time = span.write_seconds / WRITE_SECONDS
                self._wanted = max(span.records // max(time, 1 / _MOST_GROWTH), _FEWEST_RECORDS)
            else:
                self._wanted = span.records * _FINITE_BYTES / max(span.write_bytes, 1)
                self._longest = max(self._batch_seconds, _FINITE_RATIO * span.write_seconds)
        self._opened = now

    def room(self, span: Span | None) -> int:
        """How many more records the span may take."""
        most = min(self._most, int(self._wanted)) if self._follow else self._most
        return most - (span.records if span else 0)

    def closes(self, span: Span, added: int, now: float) -> bool:
        """Whether the span, which has just taken `added` records, is large or old enough."""
        self.allowed = max(self.allowed, now - 0.1) + added / self._rate
        age = now - self._opened
        full = age >= self._longest or (age >= self._shortest and span.records >= self._wanted)
        if full:
            self._full.append(span)
        return full or span.records >= self._most
