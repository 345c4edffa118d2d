"""Building a dataflow from jobs that share their inputs."""

from collections.abc import Callable
from typing import Any

from bytewax.dataflow import Dataflow, Stream

from recsys.events.chunks import RowsT
from recsys.logs.inputs import Input
from recsys.stream.batches import Batch
from recsys.stream.operators import read
from recsys.stream.process import settings_or_exit
from recsys.stream.source import BUILT_IN


class Wiring:
    """A built-in dataflow under construction. Its jobs share one reader of each input."""

    def __init__(self, name: str) -> None:
        self.flow = Dataflow(BUILT_IN + name)
        self.settings = settings_or_exit()
        self._streams: dict[str, Stream[Batch[Any]]] = {}

    def read(self, source: Input[RowsT], reader: Callable[..., Any] = read) -> Stream[Batch[RowsT]]:
        """The input's records. The first call for an input chooses the operator that reads it."""
        if source.name not in self._streams:
            self._streams[source.name] = reader(source.name, self.flow, source)
        return self._streams[source.name]


def dataflow(name: str, *add_jobs: Callable[[Wiring], object]) -> Dataflow:
    wiring = Wiring(name)
    for add in add_jobs:
        add(wiring)
    return wiring.flow
