"""The start of a dataflow: reads an input from its jobs' cursors, in spans."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic

from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition

from recsys.errors import SettingsError
from recsys.events.chunks import Chunk, Decoded, Rows
from recsys.logs.feed import Feed, FeedReader
from recsys.logs.inputs import Input
from recsys.logs.log import NO_STOP
from recsys.settings import load
from recsys.store.jobs import DEAD_LETTERS
from recsys.stream.batches import Batch, Span
from recsys.stream.pacing import Pace
from recsys.stream.process import clear_errors, log, stopping, warn_now_and_then
from recsys.stream.sink import BUILT_IN
from recsys.stream.targets import Target, sinks_fed_by

#: How often the logs are listed and the cursors compared, which notices a Redis that lost writes.
SYNC_SECONDS = 1.0
#: A run that ends compares them less often, as that waits for its writes, and at once at its end.
_FINITE_SECONDS, _RECHECK_SECONDS = 5.0, 0.02
#: A longer pause is needed before the source may rest between looks.
_BUSY_SECONDS = 1.0
_REST = timedelta(milliseconds=10)


class InputSource(DynamicSource[Batch[Decoded[Rows]]], Generic[Rows]):
    def __init__(self, flow: Dataflow, source: Input[Rows]) -> None:
        self._flow = flow
        self._source = source

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "_Worker[Rows]":
        with clear_errors():
            settings = load()
            sinks = sinks_fed_by(self._flow, self)
            if not sinks:
                raise SettingsError(f"{step_id} feeds no job; end its stream with `write`")
            targets = [sink.target(worker_index, settings) for sink in sinks]
            feed = Feed(self._source, settings, self._flow.flow_id.removeprefix(BUILT_IN))
            return _Worker(feed, targets, worker_index, worker_count)


@dataclass
class _Lane:
    """A partition that this worker reads."""

    partition: str
    reader: FeedReader
    #: Where a span must end: at each cursor that is ahead, so that its shard can join in there.
    stops: list[int] = field(default_factory=list)

    def read(self, most: int) -> Chunk | None:
        stop = next((stop for stop in self.stops if stop > self.reader.offset), None)
        return self.reader.read(stop, most) if stop else None


class _Worker(StatelessSourcePartition[Batch[Decoded[Rows]]]):
    """Workers share out the partitions by rank. Should two read the same one, the fence decides."""

    def __init__(
        self, feed: Feed[Rows], targets: Sequence[Target[Any]], index: int, count: int
    ) -> None:
        self._feed = feed
        self._targets = targets
        self._index, self._count = index, count
        self._pace = Pace(feed.settings.stream, count, feed.settings.follow)
        self._lanes: deque[_Lane] = deque()
        self._span: Span | None = None
        self._active = self._synced = time.monotonic()
        self._misplaced = False
        self._ended = False
        self._rejected = 0
        self._ends: dict[str, int] = {}
        self._final = False
        self._rescan()
        self._nothing = feed.decode("", Chunk(0, 0, [], list))
        self._align()

    def next_batch(self) -> Iterable[Batch[Decoded[Rows]]]:
        if self._ended:
            raise StopIteration
        with clear_errors():
            return self._continue(self._span) if self._span else self._begin()

    def next_awake(self) -> datetime | None:
        now = time.monotonic()
        if self._span is None and now < self._pace.allowed:
            return datetime.now(UTC) + timedelta(
                seconds=min(self._pace.allowed - now, SYNC_SECONDS)
            )
        return None if now - self._active < _BUSY_SECONDS else datetime.now(UTC) + _REST

    def _begin(self) -> list[Batch[Decoded[Rows]]]:
        now = time.monotonic()
        if now - self._synced >= self._sync_seconds() or stopping.is_set():
            self._rescan()
            self._ended = (self._align() and self._final) or stopping.is_set()
            return [Batch(Span("", 0, 0, self._misplace), self._nothing, last=True)]
        if self._misplaced:
            self._align()
        for _ in range(len(self._lanes) if now >= self._pace.allowed else 0):
            self._lanes.rotate(-1)
            lane = self._lanes[0]
            if chunk := lane.read(self._pace.room(None)):
                self._pace.begin(now)
                retention = self._feed.settings.stream.dedup_seconds
                self._span = Span(lane.partition, chunk.start, chunk.end, self._misplace, retention)
                return [self._batch(self._span, chunk)]
        return []

    def _sync_seconds(self) -> float:
        if self._feed.settings.follow:
            return SYNC_SECONDS
        return _RECHECK_SECONDS if self._at_ends() and self._feed.settled() else _FINITE_SECONDS

    def _at_ends(self) -> bool:
        return all(lane.reader.offset >= lane.stops[-1] for lane in self._lanes)

    def _continue(self, span: Span) -> list[Batch[Decoded[Rows]]]:
        if chunk := self._lanes[0].read(self._pace.room(span)):
            return [self._batch(span, chunk)]
        self._span = None
        return [Batch(span, self._nothing, last=True)]

    def _batch(self, span: Span, chunk: Chunk) -> Batch[Decoded[Rows]]:
        decoded = self._feed.decode(span.partition, chunk)
        span.end, span.records = chunk.end, span.records + chunk.count - decoded.blanks
        span.time = max(span.time, decoded.time)
        if decoded.rejects:
            self._report(span, decoded)
        self._active = now = time.monotonic()
        last = self._pace.closes(span, chunk.count, now) or chunk.end in self._lanes[0].stops
        self._span = None if last else span
        return Batch(span, decoded, last)

    def _report(self, span: Span, decoded: Decoded[Rows]) -> None:
        span.rejected += len(decoded.rejects)
        span.rejects = (span.rejects + decoded.rejects)[-DEAD_LETTERS:]
        self._rejected += len(decoded.rejects)
        first = decoded.rejects[0]
        warn_now_and_then(
            self._feed.source.name,
            f"rejected the record at {first.offset} in {span.partition}: {first.reason}",
        )

    def _misplace(self) -> None:
        self._misplaced = True

    def _rescan(self) -> None:
        self._synced = time.monotonic()
        if self._feed.settings.follow:
            self._ends = self._feed.scan()
            if problem := self._feed.problem:
                warn_now_and_then(type(problem).__name__ + self._feed.source.name, str(problem))
        elif not self._final:
            self._final = self._feed.settled()
            self._ends = self._feed.scan_whole()
        else:
            # A run that is meant to end stops at the ends that it found first.
            ends = self._feed.scan_whole()
            self._ends = {name: min(end, ends.get(name, 0)) for name, end in self._ends.items()}

    def _align(self) -> bool:
        """Put each reader at its partition's least cursor. True if all are at their ends."""
        self._misplaced = False
        cursors = [shard for target in self._targets for shard in target.cursors()]
        for target in self._targets:
            target.hear(self._feed.source.name, self._ends)
        mine = set(sorted(self._ends)[self._index :: self._count])
        known = {lane.partition for lane in self._lanes}
        self._lanes.extend(_Lane(name, self._feed.open(name, 0)) for name in sorted(mine - known))
        for lane in list(self._lanes):
            # An open file that has lost its name is still read to its end.
            orphan = lane.partition not in self._ends and lane.reader.flowing
            if lane.partition not in mine and not orphan:
                lane.reader.close()
                self._lanes.remove(lane)
                continue
            offsets = sorted({shard.get(lane.partition, 0) for shard in cursors})
            if lane.reader.offset != offsets[0]:
                lane.reader.close()
                lane.reader = self._feed.open(lane.partition, offsets[0])
            lane.reader.acknowledge(offsets[0])
            end = NO_STOP if self._feed.settings.follow or orphan else self._ends[lane.partition]
            lane.stops = [*(offset for offset in offsets if offset < end), end]
        return self._at_ends()

    def close(self) -> None:
        for lane in self._lanes:
            lane.reader.close()
        self._feed.close()
        if self._rejected:
            name = self._feed.source.name
            log.warning("%s: %d rejected; `recsys status` shows why", name, self._rejected)
