"""The newest actions, from which servers work out decayed popularity and next-item rules."""

from functools import partial

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.events.actions import vocabulary
from recsys.store import trends as stored
from recsys.stream.process import settings_or_exit


def trends(events: Stream[stream.Batch[stream.Events]]) -> None:
    add = partial(stored.add, vocabulary(settings_or_exit()))
    lines = stream.fold("trend_lines", events, stored.Additions, add, stored.writes)
    stream.write("trends", lines, job="trends")


flow = Dataflow("recsys_trends")
trends(stream.read("events", flow, stream.EVENTS))
