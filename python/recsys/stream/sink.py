"""The end of a job that writes to Redis."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from recsys.logs import partitions
from recsys.settings import Settings
from recsys.store import Write, connect, fence, jobs
from recsys.stream.batches import Span
from recsys.stream.process import exit_on_error, retry_until_available
from recsys.stream.targets import JobSink, Target

#: The ids of our own dataflows start with this.
BUILT_IN = "recsys_"
Sweeps = Callable[[Settings], Sequence[Write]]
#: A run that ends decodes its next span while Redis applies the last. One that follows its logs
#: does not, since Redis answers the API's requests in those pauses.
_WRITER = ThreadPoolExecutor(1, "writer")


class RedisSink(JobSink[Sequence[Write]]):
    def __init__(self, flow: str, job: str, sweeps: Sweeps | None) -> None:
        super().__init__()
        self._arguments = flow, job, sweeps

    def create(self, settings: Settings) -> Target[Sequence[Write]]:
        return _RedisTarget(settings, *self._arguments)


class _RedisTarget(Target[Sequence[Write]]):
    def __init__(self, settings: Settings, flow: str, job: str, sweeps: Sweeps | None) -> None:
        self._flow = flow
        self._job = job
        self._settings = settings
        self._store = connect(settings)
        self._retry = partial(retry_until_available, forever=settings.follow)
        retention = settings.stream.dedup_seconds
        self._fence = fence.Fence(self._store, job, retention, sweeps(settings) if sweeps else ())
        self._ends: dict[str, Mapping[str, int]] = {}
        self._announced = 0.0
        self._writing: Future[None] | None = None
        self._retry(lambda: jobs.check_safe(self._store))

    def set_end_offsets(self, source: str, ends: Mapping[str, int]) -> None:
        self._ends[source] = ends

    def cursors(self) -> Sequence[Mapping[str, int]]:
        self._finish()
        return self._retry(lambda: fence.cursors(self._store, self._job))

    def apply(self, span: Span, rows: Sequence[Write]) -> None:
        self._finish()
        if span.rejected:
            rows = [*rows, jobs.rejecting(self._job, span.partition, span.rejected, span.rejects)]
        ends = {name: end for each in self._ends.values() for name, end in each.items()}
        at_end = span.end >= ends.get(span.partition, 0)
        live = at_end and not partitions.is_of("file", span.partition)
        commit = fence.Commit(
            span.partition, span.start, span.end, span.records, span.time, rows, ends, live
        )
        if self._settings.follow:
            self._write(span, commit)
        else:
            self._writing = _WRITER.submit(self._write, span, commit)

    def _write(self, span: Span, commit: fence.Commit) -> None:
        if time.monotonic() - self._announced >= 1:
            self._announce()
        began = time.monotonic()
        cursors = self._retry(lambda: self._fence.apply(commit))
        span.write_seconds = max(span.write_seconds, (time.monotonic() - began) / len(cursors))
        size = self._fence.sent - sum(write.fixed for write in commit.writes)
        span.write_bytes = max(span.write_bytes, size // len(cursors))
        span.applied(cursors)

    def _finish(self) -> None:
        if self._writing:
            self._writing.result()

    def _announce(self) -> None:
        job = jobs.Job(self._job, tuple(sorted(self._ends)), self._flow.startswith(BUILT_IN))
        following = f"{self._flow} {self._settings.home}" if self._settings.follow else None
        self._retry(lambda: jobs.announce(self._store, job, following))
        self._announced = time.monotonic()

    def close(self) -> None:
        with exit_on_error(), self._store:
            self._finish()
