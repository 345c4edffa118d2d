"""The end of a job that writes tables, and that may keep a joined log."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

from recsys.analytics.joins import joined_logs
from recsys.analytics.joins.definition import Join
from recsys.logs.erasures import Erasures
from recsys.settings import Settings
from recsys.store import Store, Write, connect, translate_errors
from recsys.stream.batches import Span
from recsys.stream.process import exit_on_error, retry_archive_write, retry_until_available
from recsys.stream.sink import RedisSink, Sweeps
from recsys.stream.targets import JobSink, Target

#: Given a span's table, the settings and the number of shards.
Writer = Callable[[Any, Settings, int], Sequence[Write]]
_RELAY_SECONDS = 0.5
#: A join waits for its outbox to empty after this many records, which bounds Redis's memory.
_RELAY_RECORDS = 300_000


class TableSink(JobSink[Any]):
    def __init__(
        self, flow: str, job: str, writer: Writer, sweeps: Sweeps, relayed: Join | None = None
    ) -> None:
        super().__init__()
        self._inner = RedisSink(flow, job, sweeps)
        self._writer = writer
        self._relayed = relayed

    def create(self, settings: Settings) -> Target[Any]:
        return _TableTarget(self._inner.create(settings), self._writer, settings, self._relayed)


class _TableTarget(Target[Any]):
    """Turns tables into writes here, where the settings and the number of shards are known."""

    def __init__(
        self, inner: Target[Sequence[Write]], writer: Writer, settings: Settings, how: Join | None
    ) -> None:
        self._inner = inner
        self._store = connect(settings)
        self._shards = retry_until_available(partial(_shards, self._store), settings.follow)
        self._writer, self._settings = writer, settings
        self._relay = _Relay(how, settings, self._store) if how else None

    def cursors(self) -> Sequence[Mapping[str, int]]:
        return self._inner.cursors()

    def set_end_offsets(self, source: str, ends: Mapping[str, int]) -> None:
        self._inner.set_end_offsets(source, ends)

    def apply(self, span: Span, rows: Any) -> None:
        self._inner.apply(span, self._writer(rows, self._settings, self._shards))
        if self._relay:
            self._relay.keep_up(len(rows))

    def close(self) -> None:
        with exit_on_error(), self._store:
            self._inner.close()
            if self._relay:
                self._relay.finish()


class _Relay:
    """Empties a join's outboxes on a thread, so that writing files holds up no other job."""

    def __init__(self, how: Join, settings: Settings, store: Store) -> None:
        self._name = how.name
        self._attempt = partial(joined_logs.relay, how, settings, store, Erasures(settings.home))
        self._follow = settings.follow
        self._thread = ThreadPoolExecutor(1)
        self._running: Future[None] = self._thread.submit(lambda: None)
        self._records, self._started = 0, time.monotonic()
        joined_logs.unfinished.update([self._name])

    def keep_up(self, records: int) -> None:
        self._records += records
        due = self._running.done() and time.monotonic() - self._started >= _RELAY_SECONDS
        if due or self._records >= _RELAY_RECORDS:
            self._running.result()
            self._records, self._started = 0, time.monotonic()
            self._running = self._thread.submit(self._run)

    def finish(self) -> None:
        self._running.result()
        self._run()
        joined_logs.unfinished.subtract([self._name])

    def _run(self) -> None:
        retry_archive_write(self._attempt, self._follow)


def _shards(store: Store) -> int:
    with translate_errors():
        return len(store.tags)
