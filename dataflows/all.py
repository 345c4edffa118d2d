"""Every job in one dataflow, which decodes each log once."""

from bytewax.dataflow import Dataflow

from dataflows.catalogue import catalogue
from dataflows.hot import hot
from dataflows.new import new
from dataflows.profiles import profiles
from dataflows.trends import trends
from recsys import stream
from recsys.stream.archiving import archived

flow = Dataflow("recsys_all")
events = archived("events", flow, stream.EVENTS)
articles = archived("articles", flow, stream.ARTICLES)
hot(events)
new(articles)
profiles(events)
trends(events)
catalogue(articles)
