"""`ch:CHANNEL:hot`: +1 to the item for every action but an exposure, a read or a dislike."""

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.events.actions import vocabulary
from recsys.store.keys import streams
from recsys.stream.lists import with_channels
from recsys.stream.process import settings_or_exit


def hot(events: Stream[stream.Batch[stream.Events]]) -> None:
    not_hot = vocabulary(settings_or_exit()).not_hot
    actions = stream.transform("hot_actions", events, lambda rows: rows.without(not_hot))
    counts = stream.count("hot_counts", actions, by="channel", member="item", into=streams.hot)
    stream.write("hot", stream.transform("hot_channels", counts, with_channels), job="hot")


flow = Dataflow("recsys_hot")
hot(stream.read("events", flow, stream.EVENTS))
