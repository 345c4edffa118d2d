"""The newest actions, from which servers work out decayed popularity and next-item rules."""

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.store import trends as stored


def trends(events: Stream[stream.Batch[stream.Events]]) -> None:
    actions = stream.transform("trend_actions", events, lambda rows: rows.without({"exposure"}))
    lines = stream.fold("trend_lines", actions, stored.Actions, stored.add, stored.writes)
    stream.write("trends", lines, job="trends")


flow = Dataflow("recsys_trends")
trends(stream.read("events", flow, stream.EVENTS))
