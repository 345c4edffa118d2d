"""Each item's title, channels, tags, expiry and hidden flag: the latest edit of each field."""

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.events.items import Item
from recsys.store import catalogue as stored


def catalogue(articles: Stream[stream.Batch[list[Item]]]) -> None:
    edits = stream.transform("catalogue_edits", articles, stored.writes)
    stream.write("catalogue", edits, job="catalogue")


flow = Dataflow("recsys_catalogue")
catalogue(stream.read("articles", flow, stream.ARTICLES))
