"""The joined log `paid_orders`: each payment with its order. And each seller's sales by day."""

from typing import Any

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.analytics.joins.built_in import ORDER_JOIN
from recsys.analytics.summaries.built_in import SALES


def paid_orders(orders: Stream[stream.Batch[Any]], payments: Stream[stream.Batch[Any]]) -> None:
    stream.join("orders_join", stream.sides("orders_sides", payments, orders), ORDER_JOIN)


def sales(paid: Stream[stream.Batch[Any]]) -> None:
    stream.summarise("sales", paid, [SALES], job="sales")


flow = Dataflow("recsys_orders")
paid_orders(
    stream.read("orders", flow, stream.ORDERS), stream.read("payments", flow, stream.PAYMENTS)
)
sales(stream.read("paid_orders", flow, stream.PAID_ORDERS))
