"""Each item's title, channels, tags, expiry and hidden flag: the latest edit of each field."""

from recsys import stream
from recsys.declarations.ranking import CATALOGUE
from recsys.store import catalogue


def add_jobs(wiring: stream.Wiring) -> None:
    edits = stream.transform("catalogue_edits", wiring.read(stream.ARTICLES), catalogue.writes)
    stream.write("catalogue", edits, CATALOGUE)


flow = stream.dataflow("catalogue", add_jobs)
