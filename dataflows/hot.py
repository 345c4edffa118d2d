"""`ch:CHANNEL:hot`: +1 to the item for every action but an exposure or a read."""

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.events.records import UNCOUNTED
from recsys.store.keys import streams
from recsys.stream.lists import with_channels


def hot(events: Stream[stream.Batch[stream.Events]]) -> None:
    actions = stream.transform("hot_actions", events, lambda rows: rows.without(UNCOUNTED))
    counts = stream.count("hot_counts", actions, by="channel", member="item", into=streams.hot)
    stream.write("hot", stream.transform("hot_channels", counts, with_channels), job="hot")


flow = Dataflow("recsys_hot")
hot(stream.read("events", flow, stream.EVENTS))
