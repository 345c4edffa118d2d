"""Operators over Arrow tables: joins, lookups and summaries, with the guarantee of `write`."""

import hashlib
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import bytewax.operators as op
import pyarrow as pa
from bytewax.dataflow import Stream, operator

from recsys.analytics import joined_logs, joins, summing
from recsys.analytics.joins import Join
from recsys.analytics.summaries import Summary
from recsys.events.columns import Events
from recsys.logs.erasures import Erasures
from recsys.settings import Settings, load
from recsys.store import Store, Write, connect, reaching
from recsys.stream.batches import Batch, Span
from recsys.stream.operators import deduplicate, fold, transform
from recsys.stream.process import archive_patiently, clear_errors, patiently
from recsys.stream.sink import RedisSink, Sweeps
from recsys.stream.targets import JobSink, Target

#: Given a span's table, the settings and the number of shards.
Writer = Callable[[Any, Settings, int], Sequence[Write]]
_RELAY_SECONDS = 0.5
#: A join waits for its outbox to empty after this many records, which bounds Redis's memory.
_RELAY_RECORDS = 300_000


def settings_or_exit() -> Settings:
    """The settings, for a dataflow whose steps depend on them."""
    with clear_errors():
        return load()


@operator
def table(step_id: str, up: Stream[Batch[Events]], columns: Sequence[str]) -> Stream[Batch[Any]]:
    """Some columns of the events, and `time`. With `id`, repeats of an event count once."""
    names = list(dict.fromkeys([*columns, "time"]))
    events = deduplicate("once", up) if "id" in names else up
    return transform("columns", events, lambda rows: event_table(rows, names))


def event_table(events: Events, names: Sequence[str]) -> Any:
    return pa.table([events.column(name) for name in names], names)


@operator
def whole(step_id: str, up: Stream[Batch[Any]]) -> Stream[Batch[Any]]:
    """One table for each span."""

    def concatenated(tables: list[Any]) -> Any:
        return tables[0] if len(tables) == 1 else pa.concat_tables(tables).combine_chunks()

    return fold("concat", up, list[Any], list.append, concatenated)


@operator
def sides(step_id: str, left: Stream[Batch[Any]], right: Stream[Batch[Any]]) -> Stream[Batch[Any]]:
    """The tables of two different inputs, marked for `join`."""

    def marked(right: bool, rows: Any) -> Any:
        return rows.append_column("right", pa.repeat(pa.scalar(right, pa.bool_()), len(rows)))

    lefts = transform("left", left, partial(marked, False))
    return op.merge("merge", lefts, transform("right", right, partial(marked, True)))


@operator
def join(step_id: str, up: Stream[Batch[Any]], how: Join) -> None:
    """Keep the joined log of records whose column `right` says which side they are on.

    Either side may come first. Read the result with `joined_input(name, how)`.
    """
    writer, sweeps = partial(joins.additions, how), partial(joins.expiry, how)
    sink = _TableSink(up.flow().flow_id, how.name, writer, sweeps, how)
    op.output("redis", whole("whole", up), sink)


@operator
def look_up(
    step_id: str,
    up: Stream[Batch[Any]],
    dimension: str,
    by: Mapping[str, str],
    columns: Sequence[str],
) -> Stream[Batch[Any]]:
    """Add columns of `[dimensions.NAME]`; null where it has no row for a record.

    `by` maps the records' columns to the dimension's key. A replay meets the same rows.
    """
    from recsys.analytics import dimension_sources, dimensions

    settings, lock = settings_or_exit(), threading.Lock()
    with clear_errors():
        wanted = dimension_sources.chosen(dimension, settings, [*by.values()], columns)
        facts = repr((up.flow().flow_id, step_id, dimension, by, wanted.types, columns))
        history = hashlib.blake2b(facts.encode(), digest_size=8).hexdigest()
        lookup = dimensions.Lookup(settings, history, dimension, [*by.values()], wanted)
        lookup.check()

    def step(rows: Any) -> Any:
        find = partial(lookup.columns, [rows[name] for name in by], rows["time"].to_numpy())
        with lock, clear_errors():
            found = patiently(find, settings.follow)
        return pa.table([*rows.columns, *found], [*rows.column_names, *columns])

    return transform("rows", whole("whole", up), step)


@operator
def summarise(step_id: str, up: Stream[Batch[Any]], summaries: Sequence[Summary], job: str) -> None:
    """Add the rows to each summary exactly once. `job` names the cursors, as in `write`."""

    def writer(rows: Any, settings: Settings, shards: int) -> list[Write]:
        return [w for each in summaries for w in summing.additions(each, rows, settings, shards)]

    def sweeps(settings: Settings) -> list[Write]:
        return [write for each in summaries for write in summing.expiry(each, settings)]

    op.output("redis", whole("whole", up), _TableSink(up.flow().flow_id, job, writer, sweeps))


class _TableSink(JobSink[Any]):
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
        self._shards = patiently(partial(_shards, self._store), settings.follow)
        self._writer, self._settings = writer, settings
        self._relay = _Relay(how, settings, self._store) if how else None

    def cursors(self) -> Sequence[Mapping[str, int]]:
        return self._inner.cursors()

    def hear(self, source: str, ends: Mapping[str, int]) -> None:
        self._inner.hear(source, ends)

    def apply(self, span: Span, rows: Any) -> Sequence[int]:
        cursors = self._inner.apply(span, self._writer(rows, self._settings, self._shards))
        if self._relay:
            self._relay.keep_up(len(rows))
        return cursors

    def close(self) -> None:
        with clear_errors(), self._store:
            if self._relay:
                self._relay.finish()
            self._inner.close()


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
        archive_patiently(self._attempt, self._follow)


def _shards(store: Store) -> int:
    with reaching():
        return len(store.tags)
