"""The inputs that come from outside, all of which are archived."""

from typing import Any

from recsys.events.sales import Order, Payment, decode_orders, decode_payments
from recsys.logs.inputs import ARTICLES, EVENTS, Input

#: These two give Arrow tables.
ORDERS: Input[Any] = Input("orders", Order, decode_orders)
PAYMENTS: Input[Any] = Input("payments", Payment, decode_payments)

INPUTS: tuple[Input[Any], ...] = (EVENTS, ARTICLES, ORDERS, PAYMENTS)
