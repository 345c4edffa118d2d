"""The operators that every job is made of.

A job is `read`, any operators that keep to the rule in `Batch`, and `write`. Its results are then
exact after any crash, provided that they depend only on the rows. Keep no state in Bytewax.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import bytewax.operators as op
from bytewax.dataflow import Dataflow, Stream, operator

from recsys.declarations.job import Job
from recsys.events.chunks import Decoded
from recsys.logs.inputs import Input
from recsys.store import Write
from recsys.stream.batches import Batch
from recsys.stream.process import configure_process
from recsys.stream.sink import RedisSink
from recsys.stream.source import InputSource

A = TypeVar("A")
B = TypeVar("B")
State = TypeVar("State")


@operator
def read_decoded(step_id: str, flow: Dataflow, source: Input[A]) -> Stream[Batch[Decoded[A]]]:
    """Like `read`, with each row's offset at hand."""
    configure_process()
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
def write(step_id: str, up: Stream[Batch[Sequence[Write]]], job: Job) -> None:
    """Apply the writes exactly once, as the job that `job` declares.

    Several inputs may be merged into one job, but two branches of one input are two jobs.
    """
    whole = fold("gather", up, list[Write], list.extend, lambda writes: writes)
    op.output("redis", whole, RedisSink(job, lambda writes, _: writes))
