"""The newest actions, from which servers work out decayed popularity and next-item rules."""

from functools import partial

from recsys import stream
from recsys.declarations.ranking import trends_job
from recsys.events.actions import vocabulary
from recsys.store import trends


def add_jobs(wiring: stream.Wiring) -> None:
    events, add = wiring.read(stream.EVENTS), partial(trends.add, vocabulary(wiring.settings))
    lines = stream.fold("trend_lines", events, trends.Additions, add, trends.writes)
    stream.write("trends", lines, trends_job(wiring.settings))


flow = stream.dataflow("trends", add_jobs)
