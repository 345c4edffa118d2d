"""The operators that every job is made of.

A job is `read`, any operators that keep to the rule in `Batch`, and `write`. Its results are then
exact after any crash, provided that they depend only on the rows. Keep no state in Bytewax.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import bytewax.operators as op
from bytewax.dataflow import Dataflow, Stream, operator

from recsys.events.chunks import Decoded
from recsys.events.columns import Events
from recsys.logs.inputs import Input
from recsys.store import Key, Write
from recsys.stream.batches import Batch
from recsys.stream.process import take_charge
from recsys.stream.sink import RedisSink, Sweeps
from recsys.stream.source import InputSource

A = TypeVar("A")
B = TypeVar("B")
State = TypeVar("State")


@operator
def read_decoded(step_id: str, flow: Dataflow, source: Input[A]) -> Stream[Batch[Decoded[A]]]:
    """Like `read`, with each row's offset at hand."""
    take_charge()
    return op.input("log", flow, InputSource(flow, source))


@operator
def rows(step_id: str, up: Stream[Batch[Decoded[A]]]) -> Stream[Batch[A]]:
    """Leave the offsets behind."""
    return transform("rows", up, lambda decoded: decoded.rows)


@operator
def read(step_id: str, flow: Dataflow, source: Input[A]) -> Stream[Batch[A]]:
    """An input's records, from where the jobs downstream stopped. Each is decoded once.

    A record that cannot be read goes to the dead letters of each of those jobs.
    """
    return rows("rows", read_decoded("read", flow, source))


@operator
def transform(step_id: str, up: Stream[Batch[A]], change: Callable[[A], B]) -> Stream[Batch[B]]:
    """Filter, map or look up: `change` gets a few thousand rows at a time, and sometimes none."""
    return op.flat_map_batch(
        "map", up, lambda batches: [b.holding(change(b.rows)) for b in batches]
    )


@operator
def fold(
    step_id: str,
    up: Stream[Batch[A]],
    empty: Callable[[], State],
    add: Callable[[State, A], object],
    finish: Callable[[State], B],
) -> Stream[Batch[B]]:
    """Aggregate inside each span, of up to `batch_records` rows, and give one result for it.

    Spans differ from run to run, so the result must not depend on where they end.
    """

    def step(batches: list[Batch[A]]) -> Iterable[Batch[B]]:
        for batch in batches:
            states = batch.span.states
            if step_id not in states:
                states[step_id] = empty()
            add(states[step_id], batch.rows)
            if batch.last:
                yield batch.holding(finish(states.pop(step_id)))

    return op.flat_map_batch("fold", up, step)


@operator
def deduplicate(step_id: str, up: Stream[Batch[Events]]) -> Stream[Batch[Events]]:
    """Drop the repeats of an `id` inside a span. Redis drops the rest, given `Write.ids`."""

    def step(batch: Batch[Events]) -> Batch[Events]:
        events = batch.rows
        if not events.has_ids:
            return batch
        seen: dict[str | None, float] = batch.span.states.setdefault(step_id, {})
        times = dict(zip(events.id, events.time.tolist(), strict=True))
        if len(times) == len(events) and seen.keys().isdisjoint(times):
            seen |= times
            return batch
        keep = []
        for name, time in zip(events.id, events.time.tolist(), strict=True):
            keep.append(
                not name or name not in seen or abs(time - seen[name]) > batch.span.id_retention
            )
            if keep[-1]:
                seen[name] = time
        return batch.holding(events.where(keep))

    return op.flat_map_batch("repeats", up, lambda batches: map(step, batches))


class _Tally:
    def __init__(self) -> None:
        self.counts: dict[str, dict[str, int]] = defaultdict(dict)
        #: Rows with an id travel one by one, since only Redis knows which are repeats.
        self.guarded: dict[str, list[Any]] = defaultdict(list)


@operator
def count(
    step_id: str, up: Stream[Batch[Events]], by: str, member: str, into: Callable[[str], Key]
) -> Stream[Batch[Sequence[Write]]]:
    """For each event, add 1 to its `member` field in the sorted set `into(its "by" field)`.

    Events that share an `id` count once.
    """

    def add(tally: _Tally, events: Events) -> None:
        groups, members, counts = getattr(events, by), getattr(events, member), tally.counts
        if events.has_ids:
            columns = zip(groups, members, events.id, events.time.tolist(), strict=True)
            for group, name, event_id, time in columns:
                if event_id:
                    tally.guarded[group] += (1, name, event_id, time)
                else:
                    counts[group][name] = counts[group].get(name, 0) + 1
            return
        # A Counter of pairs takes half as long again, in making and hashing them.
        for group, name in zip(groups, members, strict=True):
            amounts = counts[group]
            amounts[name] = amounts.get(name, 0) + 1

    def finish(tally: _Tally) -> Sequence[Write]:
        writes = [
            Write("zincr", [into(group)], [part for m, n in amounts.items() for part in (n, m)])
            for group, amounts in tally.counts.items()
        ]
        for group, flat in tally.guarded.items():
            args = [1] * (len(flat) // 2)
            args[1::2] = flat[1::4]
            writes.append(Write("zincr", [into(group)], args, ids=flat[2::4], times=flat[3::4]))
        return writes

    def present(events: Events) -> Events:
        optional = {by, member} & {"value", "id", "request_id", "variant"}
        for name in optional:
            events = events.where(value is not None for value in getattr(events, name))
        return events

    return fold(
        "tally", transform("present", deduplicate("once", up), present), _Tally, add, finish
    )


@operator
def write(
    step_id: str, up: Stream[Batch[Sequence[Write]]], job: str, sweeps: Sweeps | None = None
) -> None:
    """Apply the writes exactly once. `job` names the cursors: a new name starts from the beginning.

    `sweeps` gives writes that run in every shard after each span, to expire state by the watermark.
    Several inputs may be merged into one job, but two branches of one input are two jobs.
    """
    whole = fold("gather", up, list[Write], list.extend, lambda writes: writes)
    op.output("redis", whole, RedisSink(up.flow().flow_id, job, sweeps))
