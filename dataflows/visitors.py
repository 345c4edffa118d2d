"""Distinct users who acted: on the whole site, by channel and by item, for each hour and day."""

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.analytics.summaries import built_in
from recsys.events.actions import vocabulary
from recsys.stream.process import settings_or_exit


def visitors(events: Stream[stream.Batch[stream.Events]]) -> None:
    settings = settings_or_exit()
    passive = vocabulary(settings).passive
    actions = stream.transform("visits", events, lambda rows: rows.without(passive))
    rows = stream.table("visit_rows", actions, ["user", "channel", "item"])
    job = "visitors" + built_in.way_suffix(settings)
    stream.summarise("visitors", rows, built_in.visitors(settings), job)


flow = Dataflow("recsys_visitors")
visitors(stream.read("events", flow, stream.EVENTS))
