"""The start of a dataflow: reads an input from its jobs' cursors, in spans."""

import time
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, Generic

from bytewax.dataflow import Dataflow
from bytewax.inputs import DynamicSource, StatelessSourcePartition

from recsys.errors import SettingsError, UnavailableError
from recsys.events import clock
from recsys.events.chunks import Chunk, Decoded, RowsT
from recsys.logs.feed import Feed, FeedReader
from recsys.logs.inputs import Input
from recsys.logs.log import NO_STOP
from recsys.settings import load
from recsys.store.constants import DEAD_LETTERS
from recsys.stream import threads
from recsys.stream.batches import Batch, Span
from recsys.stream.pacing import Pacer
from recsys.stream.process import exit_on_error, log, stopping, warn_throttled
from recsys.stream.targets import JobSink, Target, sources_by_sink

#: How often the logs are listed and the cursors compared, which notices a Redis that lost writes.
SYNC_SECONDS = 1.0
#: A run that ends compares them less often, as that waits for its writes, and at once at its end.
_FINITE_SECONDS, _RECHECK_SECONDS = 5.0, 0.02
#: A longer pause is needed before the source may rest between looks.
_BUSY_SECONDS = 1.0
#: The ids of our own dataflows start with this.
BUILT_IN = "recsys_"
_REST = timedelta(milliseconds=10)


class InputSource(DynamicSource[Batch[Decoded[RowsT]]], Generic[RowsT]):
    def __init__(self, flow: Dataflow, source: Input[RowsT]) -> None:
        self._flow = flow
        self.input = source

    def build(self, step_id: str, worker_index: int, worker_count: int) -> "_Worker[RowsT]":
        threads.keep_thread_state()
        with exit_on_error():
            settings, flow, wiring = load(), self._flow.flow_id, sources_by_sink(self._flow)
            targets = []
            for sink, sources in wiring.items():
                if self in sources:
                    names = {each.input.name for each in sources if isinstance(each, InputSource)}
                    if worker_index not in sink.targets:
                        sink.targets[worker_index] = sink.create(settings, flow, (*sorted(names),))
                    targets.append(sink.targets[worker_index])
            if not targets:
                raise SettingsError(f"{step_id} feeds no job; end its stream with `write`")
            writers = [sink for sink in wiring if sink.name == self.input.written_by]
            feed = Feed(self.input, settings, flow.removeprefix(BUILT_IN))
            return _Worker(feed, targets, writers, worker_index, worker_count)


@dataclass
class _PartitionReader:
    """A partition that this worker reads."""

    partition: str
    reader: FeedReader
    follow: bool
    #: Where a span must end: at each cursor that is ahead, so that its shard can join in there.
    stops: list[int] = field(default_factory=list)
    #: The last times read while behind. The span that catches up may be too short for a quorum.
    last_times: list[float] = field(default_factory=list)

    def read(self, most: int) -> Chunk | None:
        stop = next((stop for stop in self.stops if stop > self.reader.offset), None)
        try:
            return self.reader.read(stop, most) if stop else None
        except UnavailableError as error:  # The archive is away; other partitions need not wait.
            if not self.follow:
                raise
            warn_throttled("archive", str(error))
            return None


class _Worker(StatelessSourcePartition[Batch[Decoded[RowsT]]]):
    """Workers share out the partitions by rank. Should two read the same one, the fence decides."""

    def __init__(
        self,
        feed: Feed[RowsT],
        targets: Sequence[Target[Any]],
        writers: Sequence[JobSink[Any]],
        index: int,
        count: int,
    ) -> None:
        self._feed = feed
        self._targets, self._writers = targets, writers
        self._index, self._count = index, count
        self._pace = Pacer(feed.settings.stream, count, feed.settings.follow)
        self._readers: deque[_PartitionReader] = deque()
        self._span: Span | None = None
        #: The last records of each of its last batches. Earlier ones say nothing of event time.
        self._tails: deque[Any] = deque(maxlen=clock.QUORUM)
        self._active = self._synced = time.monotonic()
        self._misplaced = False
        self._ended = False
        self._rejected = 0
        self._ends: dict[str, int] = {}
        self._final = False
        self._rescan()
        self._nothing = feed.decode("", Chunk(0, 0, [], list))
        self._align()

    def next_batch(self) -> Iterable[Batch[Decoded[RowsT]]]:
        if self._ended:
            raise StopIteration
        with exit_on_error():
            return self._continue(self._span) if self._span else self._begin()

    def next_awake(self) -> datetime | None:
        now = time.monotonic()
        if self._span is None and now < self._pace.allowed:
            return datetime.now(UTC) + timedelta(
                seconds=min(self._pace.allowed - now, SYNC_SECONDS)
            )
        return None if now - self._active < _BUSY_SECONDS else datetime.now(UTC) + _REST

    def _begin(self) -> list[Batch[Decoded[RowsT]]]:
        now = time.monotonic()
        if now - self._synced >= self._sync_seconds() or stopping.is_set():
            self._rescan()
            self._ended = (self._align() and self._final) or stopping.is_set()
            return [Batch(Span("", 0, 0, self._misplace), self._nothing, last=True)]
        if self._misplaced:
            self._align()
        for _ in range(len(self._readers) if now >= self._pace.allowed else 0):
            self._readers.rotate(-1)
            each = self._readers[0]
            if chunk := each.read(self._pace.room(None)):
                self._pace.begin(now)
                self._span = Span(each.partition, chunk.start, chunk.end, self._misplace)
                self._span.last_times = each.last_times
                return [self._batch(self._span, chunk)]
        return []

    def _sync_seconds(self) -> float:
        if self._feed.settings.follow:
            return SYNC_SECONDS
        return _RECHECK_SECONDS if self._at_ends() and self._log_is_complete() else _FINITE_SECONDS

    def _log_is_complete(self) -> bool:
        """False while a job of this same dataflow is still writing the log, as a join does."""
        return all(sink.finished for sink in self._writers)

    def _at_ends(self) -> bool:
        return all(each.reader.offset >= each.stops[-1] for each in self._readers)

    def _continue(self, span: Span) -> list[Batch[Decoded[RowsT]]]:
        if chunk := self._readers[0].read(self._pace.room(span)):
            return [self._batch(span, chunk)]
        self._end(span)
        return [Batch(span, self._nothing, last=True)]

    def _batch(self, span: Span, chunk: Chunk) -> Batch[Decoded[RowsT]]:
        threads.rest_main_thread()
        decoded = self._feed.decode(span.partition, chunk)
        span.end, span.records = chunk.end, span.records + chunk.count - decoded.blanks
        span.time = max(span.time, decoded.time)
        if len(tail := clock.last_records(decoded.rows)):
            self._tails.append(tail)
        if decoded.rejects:
            self._report(span, decoded)
        self._active = now = time.monotonic()
        last = self._pace.closes(span, chunk.count, now) or chunk.end in self._readers[0].stops
        if last:
            self._end(span)
        return Batch(span, decoded, last)

    def _end(self, span: Span) -> None:
        """Give the span the times that move the watermark."""
        if self._feed.source.written_by:  # Its time is a join's watermark, which needs no quorum.
            span.last_times = span.batch_times = [span.time] * clock.QUORUM
        else:
            for times in map(clock.times_of, self._tails):
                span.last_times = (span.last_times + times)[-clock.QUORUM :]
                span.batch_times.append(clock.lower_quartile(times))
        behind = span.end < self._ends.get(span.partition, 0)
        self._readers[0].last_times = span.last_times if behind else []
        self._span = None
        self._tails.clear()

    def _report(self, span: Span, decoded: Decoded[RowsT]) -> None:
        span.rejected += len(decoded.rejects)
        span.rejects = (span.rejects + decoded.rejects)[-DEAD_LETTERS:]
        self._rejected += len(decoded.rejects)
        first = decoded.rejects[0]
        warn_throttled(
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
                warn_throttled(type(problem).__name__ + self._feed.source.name, str(problem))
        elif not self._final:
            self._final = self._log_is_complete()
            self._ends = self._feed.scan_whole()
        else:
            # A run that is meant to end stops at the ends that it found first.
            ends = self._feed.scan_whole()
            self._ends = {name: min(end, ends.get(name, 0)) for name, end in self._ends.items()}

    def _align(self) -> bool:
        """Put each reader at its partition's least cursor. True if all are at their ends."""
        self._misplaced = False
        cursors = [shard for target in self._targets for shard in target.cursors()]
        if not cursors:  # The only job is the archive's, and its store is away.
            return False
        self._feed.reconcile(cursors)
        for target in self._targets:
            target.set_end_offsets(self._feed.source.name, self._ends)
        mine = set(sorted(self._ends)[self._index :: self._count])
        known = {each.partition for each in self._readers}
        self._readers.extend(
            _PartitionReader(name, self._feed.open(name, 0), self._feed.settings.follow)
            for name in sorted(mine - known)
        )
        for each in list(self._readers):
            # An open file that has lost its name is still read to its end.
            orphan = each.partition not in self._ends and each.reader.flowing
            if each.partition not in mine and not orphan:
                each.reader.close()
                self._readers.remove(each)
                continue
            offsets = sorted({shard.get(each.partition, 0) for shard in cursors})
            if each.reader.offset != offsets[0]:
                each.reader.close()
                each.reader = self._feed.open(each.partition, offsets[0])
            each.reader.acknowledge(offsets[0])
            end = NO_STOP if self._feed.settings.follow or orphan else self._ends[each.partition]
            each.stops = [*(offset for offset in offsets if offset < end), end]
        return self._at_ends()

    def close(self) -> None:
        for each in self._readers:
            each.reader.close()
        self._feed.close()
        if self._rejected:
            name = self._feed.source.name
            log.warning("%s: %d rejected; `recsys status` shows why", name, self._rejected)
