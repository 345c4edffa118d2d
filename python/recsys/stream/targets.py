"""Where jobs end, and how a source finds the jobs that it feeds."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic

from bytewax.dataflow import Dataflow
from bytewax.outputs import DynamicSink, StatelessSinkPartition

from recsys.events.chunks import RowsT
from recsys.settings import Settings
from recsys.stream.batches import Batch, Span
from recsys.stream.process import exit_on_error


class Target(StatelessSinkPartition[Batch[RowsT]]):
    """One worker's end of a job. It keeps the job's cursors together with the job's results."""

    #: Whether it has written all that it will.
    closed = False

    @abstractmethod
    def cursors(self) -> Sequence[Mapping[str, int]]:
        """For each shard, the next offset of each partition."""

    @abstractmethod
    def apply(self, span: Span, rows: RowsT) -> None:
        """Apply the span in each shard whose cursor is at its start, and call `span.applied`.

        That may go on after this returns, until the next call of any method but `set_end_offsets`.
        """

    def set_end_offsets(self, source: str, ends: Mapping[str, int]) -> None:
        """Learn where the partitions of one of the job's inputs end."""

    def write_batch(self, items: list[Batch[RowsT]]) -> None:
        with exit_on_error():
            for batch in items:
                self.apply(batch.span, batch.rows)


class JobSink(DynamicSink[Batch[RowsT]], Generic[RowsT]):
    """Gives a worker's sources and its output step the same target."""

    def __init__(self, name: str) -> None:
        self.name = name
        #: By worker.
        self.targets: dict[int, Target[RowsT]] = {}

    @abstractmethod
    def create(self, settings: Settings, flow: str, inputs: tuple[str, ...]) -> Target[RowsT]: ...

    @property
    def finished(self) -> bool:
        return bool(self.targets) and all(each.closed for each in list(self.targets.values()))

    def build(self, step_id: str, worker_index: int, worker_count: int) -> Target[RowsT]:
        # Bytewax builds a step after the steps that feed it.
        return self.targets[worker_index]


def sources_by_sink(flow: Dataflow) -> dict[JobSink[Any], set[Any]]:
    """Each job of the dataflow, with the sources that feed it."""
    origins: dict[str, set[Any]] = {}
    found = {}
    for step in _core_steps(flow.substeps):
        sources = {source for up in _streams(step, step.ups_names) for source in origins[up]}
        sources |= {step.source} if hasattr(step, "source") else set()
        origins |= dict.fromkeys(_streams(step, step.dwn_names), sources)
        if isinstance(sink := getattr(step, "sink", None), JobSink):
            found[sink] = sources
    return found


def _core_steps(steps: Sequence[Any]) -> Iterator[Any]:
    for step in steps:
        yield from _core_steps(step.substeps) if step.substeps else [step]


def _streams(step: Any, ports: Sequence[str]) -> set[str]:
    return {stream for port in ports for stream in getattr(step, port).stream_ids.values()}
