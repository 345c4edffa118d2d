"""`ch:CHANNEL:hot`: +1 to the item for every action but an exposure, a read or a dislike."""

from recsys import stream
from recsys.declarations import lists
from recsys.events.actions import vocabulary
from recsys.store.keys import streams
from recsys.stream.lists import with_channels


def add_jobs(wiring: stream.Wiring) -> None:
    events, not_hot = wiring.read(stream.EVENTS), vocabulary(wiring.settings).not_hot
    actions = stream.transform("hot_actions", events, lambda rows: rows.without(not_hot))
    counts = stream.count("hot_counts", actions, by="channel", member="item", into=streams.hot)
    writes = stream.transform("hot_channels", counts, with_channels)
    stream.write("hot", writes, lists.hot_job(wiring.settings))


flow = stream.dataflow("hot", add_jobs)
