"""The end of a job that writes to Redis."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from recsys.declarations.job import Job
from recsys.declarations.refill import refill_if_changed
from recsys.logs import partitions
from recsys.settings import Settings
from recsys.store import Store, Write, connect, fence, jobs
from recsys.stream.batches import Span
from recsys.stream.control import ControlGate
from recsys.stream.pacing import pause_after
from recsys.stream.process import exit_on_error, retry_until_available
from recsys.stream.targets import JobSink, Target

if TYPE_CHECKING:
    from recsys.stream.relay import Relay

#: Writes large spans, one job's at a time, while the next span is decoded.
_WRITER = ThreadPoolExecutor(1, "writer")
#: A live span of fewer records is written at once, since changing threads would delay a click.
_LARGE_SPAN = 500


@dataclass(eq=False)
class RedisSink(JobSink[Any]):
    job: Job
    #: Turns a span's rows into writes, given the number of shards.
    to_writes: Callable[[Any, int], Sequence[Write]]
    #: Writes that run in every shard after each span, to expire state by the watermark.
    sweeps: Sequence[Write] = ()
    #: For a join: starts what moves its results into the joined log.
    relay: "Callable[[Store], Relay] | None" = None

    def __post_init__(self) -> None:
        super().__init__(self.job.name)

    def create(self, settings: Settings, flow: str, inputs: tuple[str, ...]) -> Target[Any]:
        return _RedisTarget(self, replace(self.job, inputs=inputs), settings, flow)


class _RedisTarget(Target[Any]):
    def __init__(self, sink: RedisSink, job: Job, settings: Settings, flow: str) -> None:
        self._job, self._to_writes, self._settings = job, sink.to_writes, settings
        self._following = jobs.dataflow_name(flow, settings) if settings.follow else None
        self._store = store = connect(settings)
        self._retry = partial(retry_until_available, forever=settings.follow)
        retention = settings.stream.dedup_seconds
        self._fence = fence.Fence(store, job.name, retention, sink.sweeps, job.fingerprint)
        self._relay = sink.relay(store) if sink.relay else None
        self._ends: dict[str, Mapping[str, int]] = {}
        self._gate = ControlGate(job, settings, store)
        #: Where each partition's last span ended that was dropped while the job was held.
        self._dropped: dict[str, int] = {}
        self._announced = 0.0
        self._writing: Future[None] | None = None
        self._retry(lambda: jobs.check_safe(store))

    def set_end_offsets(self, source: str, ends: Mapping[str, int]) -> None:
        self._ends[source] = ends

    @property
    def _held(self) -> bool:
        return self._gate.held or bool(self._relay and self._relay.stalled)

    def cursors(self) -> Sequence[Mapping[str, int]]:
        self._finish()
        self._retry(lambda: refill_if_changed(self._job, self._settings, self._store))
        self._retry(lambda: self._gate.catch_up(may_lag=self._settings.follow and bool(self._ends)))
        if self._held:  # The source goes on for the other jobs, and comes back for this one.
            ends = self._all_ends()
            return [ends | {p: max(end, ends.get(p, 0)) for p, end in self._dropped.items()}]
        self._dropped.clear()
        return self._retry(lambda: fence.cursors(self._store, self._job.name))

    def apply(self, span: Span, rows: Any) -> None:
        if self._held:
            self._dropped[span.partition] = span.end
            return
        writes = [*self._to_writes(rows, len(self._store.tags))]
        if span.rejected:
            writes += [jobs.rejecting(self._job.name, span.partition, span.rejected, span.rejects)]
        self._finish()
        if self._gate.is_stale(span):
            span.misplaced()
            return
        ends = self._all_ends()
        at_end = span.end >= ends.get(span.partition, 0)
        live = at_end and not partitions.is_of("file", span.partition)
        times = span.last_times if at_end else span.batch_times
        commit = fence.Commit(
            span.partition, span.start, span.end, span.records, span.time, writes, ends, live, times
        )
        if self._settings.follow and span.records < _LARGE_SPAN:
            self._write(span, commit, self._gate.mark)
        else:
            self._writing = _WRITER.submit(self._write, span, commit, self._gate.mark)
        if self._relay:
            self._relay.keep_up(len(rows))

    def _write(self, span: Span, commit: fence.Commit, mark: str) -> None:
        if time.monotonic() - self._announced >= 1:
            self._retry(lambda: jobs.announce(self._store, self._job, self._following))
            self._announced = time.monotonic()
        began = time.monotonic()
        cursors = self._retry(lambda: self._fence.apply(commit, mark))
        seconds = (time.monotonic() - began) / len(cursors)
        span.write_seconds = max(span.write_seconds, seconds)
        size = self._fence.sent - sum(write.fixed for write in commit.writes)
        span.write_bytes = max(span.write_bytes, size // len(cursors))
        span.applied(cursors)
        if self._settings.follow and span.records >= _LARGE_SPAN:
            time.sleep(pause_after(seconds))

    def _all_ends(self) -> dict[str, int]:
        return {name: end for each in self._ends.values() for name, end in each.items()}

    def _finish(self) -> None:
        if self._writing:
            self._writing.result()

    def close(self) -> None:
        with exit_on_error(), self._store:
            self._finish()
            if self._relay:
                self._relay.finish()
        self.closed = True
