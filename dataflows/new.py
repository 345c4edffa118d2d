"""`ch:CHANNEL:new`: each article, scored by its publication time."""

from recsys import stream
from recsys.declarations.lists import NEW
from recsys.stream.lists import publications, with_channels


def add_jobs(wiring: stream.Wiring) -> None:
    scores = stream.transform("new_scores", wiring.read(stream.ARTICLES), publications)
    stream.write("new", stream.transform("new_channels", scores, with_channels), NEW)


flow = stream.dataflow("new", add_jobs)
