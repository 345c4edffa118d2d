"""How long a span stays open, and when the next one may begin."""

import math

from recsys.settings.core import Streaming
from recsys.stream.batches import Span

#: Redis answers no request while it applies a span, so spans shrink until it takes about this long.
WRITE_SECONDS = 0.025
_SHORTEST_SECONDS = 0.02
#: In a run that ends, a span also stays long while Redis takes less than this share of its time:
#: its rows combine well, and a shorter one would cost Redis nearly as much.
_FINITE_SHARE = 0.3


class Pace:
    """One worker's pace. Times are monotonic seconds."""

    def __init__(self, limits: Streaming, workers: int, follow: bool) -> None:
        self._share = 0 if follow else _FINITE_SHARE
        self._rate = (limits.rate_limit or math.inf) / workers
        # Under a rate limit, a span holds a tenth of a second's records.
        self._most = math.ceil(min(limits.batch_records, self._rate / 10))
        self._longest = limits.batch_ms / 1000
        self._seconds = min(self._longest, (2 if follow else 10) * _SHORTEST_SECONDS)
        self._timed_out: Span | None = None
        self._opened = 0.0
        #: No span may begin before this time.
        self.allowed = 0.0

    def begin(self, now: float) -> None:
        if self._timed_out:
            allowed = max(WRITE_SECONDS, self._share * self._seconds)
            taken = self._timed_out.write_seconds
            factor = 2 if taken < allowed else min(0.7, allowed / taken)
            self._seconds = min(max(self._seconds * factor, _SHORTEST_SECONDS), self._longest)
        self._opened, self._timed_out = now, None

    def room(self, span: Span | None) -> int:
        """How many more records the span may take."""
        return self._most - (span.records if span else 0)

    def closes(self, span: Span, added: int, now: float) -> bool:
        """Whether the span, which has just taken `added` records, is large or old enough."""
        self.allowed = max(self.allowed, now - 0.1) + added / self._rate
        if now - self._opened >= self._seconds:
            self._timed_out = span
        return span is self._timed_out or span.records >= self._most
