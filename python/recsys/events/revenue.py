"""The revenue of a posted sale that gives the amounts of an order's line, and no `value`."""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from recsys.errors import InputError, plain_message
from recsys.events.actions import PURCHASES, REFUND, REFUNDS
from recsys.events.forms import MAX_NUMBER, Number
from recsys.events.records import Event


class Amounts(Struct):
    quantity: Number | None = None
    price: Number | None = None
    revenue: Number | None = None


def lacks_revenue(event: Event) -> bool:
    return event.value is None and (event.action in PURCHASES or event.action in REFUNDS)


def with_revenue(sale: Event, record: Any) -> Event:
    """As in an import: `revenue`, or else quantity times price. A negative quantity is a refund."""
    try:
        amounts = msgspec.convert(record, Amounts, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(plain_message(error)) from None
    quantity, total = 1 if amounts.quantity is None else amounts.quantity, amounts.revenue
    if total is None and amounts.price is not None:
        total = round(quantity * amounts.price, 6)
    if total and abs(total) > MAX_NUMBER:
        raise InputError("`price` times the quantity is too large")
    action = REFUND if quantity < 0 else sale.action
    return replace(sale, action=action, value=-abs(total) if total and action in REFUNDS else total)
