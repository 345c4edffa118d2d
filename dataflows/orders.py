"""The joined log `paid_orders`: each payment with its order. And each seller's sales by day."""

from recsys import stream
from recsys.analytics.joins.built_in import ORDER_JOIN
from recsys.analytics.summaries.built_in import SALES
from recsys.declarations.summaries import sales_job


def add_jobs(wiring: stream.Wiring) -> None:
    sides = stream.sides("orders_sides", wiring.read(stream.PAYMENTS), wiring.read(stream.ORDERS))
    stream.join("orders_join", sides, ORDER_JOIN)
    stream.summarise("sales", wiring.read(stream.PAID_ORDERS), [SALES], sales_job(wiring.settings))


flow = stream.dataflow("orders", add_jobs)
