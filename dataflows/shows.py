"""What placements with `max_shows` have shown each user in the last 24 hours."""

from functools import partial

from recsys import stream
from recsys.declarations.shows import SHOWS, capped_placements
from recsys.events.actions import vocabulary
from recsys.store import shows


def add_jobs(wiring: stream.Wiring) -> None:
    settings, events = wiring.settings, wiring.read(stream.EVENTS)
    to_writes = partial(shows.writes, capped_placements(settings), vocabulary(settings).exposures)
    stream.write("shows", stream.transform("show_rows", events, to_writes), SHOWS)


flow = stream.dataflow("shows", add_jobs)
