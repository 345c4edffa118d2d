"""`ch:CHANNEL:new`: each article, scored by its publication time."""

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.events.items import Item
from recsys.stream.lists import publications, with_channels


def new(articles: Stream[stream.Batch[list[Item]]]) -> None:
    scores = stream.transform("new_scores", articles, publications)
    stream.write("new", stream.transform("new_channels", scores, with_channels), job="new")


flow = Dataflow("recsys_new")
new(stream.read("articles", flow, stream.ARTICLES))
