"""Operators over Arrow tables: joins, lookups and summaries, with the guarantee of `write`."""

import hashlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import bytewax.operators as op
import pyarrow as pa
from bytewax.dataflow import Stream, operator

from recsys.analytics.arrays import concatenated
from recsys.analytics.joins import definition
from recsys.analytics.joins.definition import Join
from recsys.analytics.summaries import Summary, writes
from recsys.analytics.summaries.erased import ErasedMembers
from recsys.declarations import joins
from recsys.declarations.job import Job
from recsys.declarations.summaries import declare
from recsys.events.columns import Events
from recsys.logs.control import ControlLog
from recsys.store import Write
from recsys.stream.batches import Batch
from recsys.stream.counting import deduplicate
from recsys.stream.operators import fold, transform
from recsys.stream.process import exit_on_error, retry_until_available, settings_or_exit
from recsys.stream.relay import Relay
from recsys.stream.sink import RedisSink

_BLOCK_ROWS = 100_000


@operator
def table(step_id: str, up: Stream[Batch[Events]], columns: Sequence[str]) -> Stream[Batch[Any]]:
    """Some columns of the events, and `time`. With `id`, repeats of an event count once."""
    names = list(dict.fromkeys([*columns, "time"]))
    events = deduplicate("once", up) if "id" in names else up
    return transform("columns", events, lambda rows: rows.table(names))


@operator
def whole(step_id: str, up: Stream[Batch[Any]]) -> Stream[Batch[Any]]:
    """One table for each span."""
    return fold("concat", up, list[Any], list.append, concatenated)


@operator
def blocks(step_id: str, up: Stream[Batch[Any]]) -> Stream[Batch[Any]]:
    """Tables that are large enough to be worth a call of DuckDB or NumPy, yet stay in the cache."""

    def step(batches: list[Batch[Any]]) -> Iterator[Batch[Any]]:
        for batch in batches:
            tables, size = batch.span.states.pop(step_id, ([], 0))
            tables.append(batch.rows)
            if (size := size + len(batch.rows)) >= _BLOCK_ROWS or batch.last:
                # An empty table may have other columns.
                yield batch.holding(concatenated(list(filter(len, tables)) or tables[:1]))
            else:
                batch.span.states[step_id] = tables, size

    return op.flat_map_batch("concat", up, step)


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
    settings = settings_or_exit()
    sink = RedisSink(
        joins.declare(how, settings),
        lambda rows, shards: definition.additions(how, rows, settings, shards),
        definition.expiry(how, settings),
        partial(Relay, how, settings),
    )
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
    from recsys.analytics.dimensions import sources
    from recsys.analytics.dimensions.lookup import Lookup

    settings, lock = settings_or_exit(), threading.Lock()
    with exit_on_error():
        wanted = sources.chosen(dimension, settings, [*by.values()], columns)
        facts = repr((up.flow().flow_id, step_id, dimension, by, wanted.types, columns))
        history = hashlib.blake2b(facts.encode(), digest_size=8).hexdigest()
        lookup = Lookup(settings, history, dimension, [*by.values()], wanted)
        lookup.check()

    def step(rows: Any) -> Any:
        keys, users = [rows[name] for name in by], rows["user"] if "user" in by else None
        find = partial(lookup.columns, keys, rows["time"].to_numpy(), users)
        with lock, exit_on_error():
            found = retry_until_available(find, settings.follow)
        return pa.table([*rows.columns, *found], [*rows.column_names, *columns])

    return transform("rows", whole("whole", up), step)


@operator
def summarise(
    step_id: str, up: Stream[Batch[Any]], summaries: Sequence[Summary], job: str | Job
) -> None:
    """Add the rows to each summary exactly once. Given a name, it declares the job itself."""
    settings = settings_or_exit()

    erased = ErasedMembers(ControlLog(settings))

    def to_writes(additions: writes.Additions, shards: int) -> list[Write]:
        return additions.writes(shards, erased)

    declared = declare(job, summaries, settings) if isinstance(job, str) else job
    sweeps = [write for each in summaries for write in writes.expiry(each, settings)]
    empty = partial(writes.Additions, summaries, settings)
    spans = fold("gather", blocks("blocks", up), empty, writes.Additions.add, lambda each: each)
    op.output("redis", spans, RedisSink(declared, to_writes, sweeps))
