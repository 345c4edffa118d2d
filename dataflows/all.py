"""Every job in one dataflow, which decodes each log once for all but the views."""

from bytewax.dataflow import Dataflow

from dataflows.attribution import attribution
from dataflows.catalogue import catalogue
from dataflows.experiments import experiments
from dataflows.hot import hot
from dataflows.new import new
from dataflows.orders import paid_orders, sales
from dataflows.profiles import profiles
from dataflows.trends import trends
from dataflows.visitors import visitors
from recsys import stream
from recsys.stream.archiving import archived
from recsys.stream.process import settings_or_exit

flow = Dataflow("recsys_all")
events = archived("events", flow, stream.EVENTS)
articles = archived("articles", flow, stream.ARTICLES)
hot(events)
new(articles)
profiles(events)
trends(events)
catalogue(articles)
visitors(events)

attribution(events)
paid_orders(archived("orders", flow, stream.ORDERS), archived("payments", flow, stream.PAYMENTS))
experiments(stream.read("attributions", flow, stream.ATTRIBUTIONS))
sales(stream.read("paid_orders", flow, stream.PAID_ORDERS))

if (settings := settings_or_exit()).views:
    from recsys.stream.views import add_views  # Loads DuckDB.

    add_views(flow, settings)
