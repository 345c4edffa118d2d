"""Each day's count of each action on each item, for `/v1/popular`."""

from functools import partial

from recsys import stream
from recsys.declarations.popular import popular_job
from recsys.events.actions import vocabulary
from recsys.store import popular


def add_jobs(wiring: stream.Wiring) -> None:
    settings, events = wiring.settings, wiring.read(stream.EVENTS)
    passive, add = vocabulary(settings).passive, partial(popular.add, settings.zone)
    actions = stream.transform("popular_actions", events, lambda rows: rows.without(passive))
    once = stream.deduplicate("popular_once", actions)
    writes = stream.fold("popular_counts", once, popular.Additions, add, popular.writes)
    stream.write("popular", writes, popular_job(settings))


flow = stream.dataflow("popular", add_jobs)
