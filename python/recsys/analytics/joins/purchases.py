"""The join that credits each purchase to a placement, and takes refunds off it.

Under the key (user, item), purchases and refunds are on the left, and clicks on placements on the
right. A purchase gives one row, at its own time, for as long as any of it is not refunded.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys.analytics.joins.definition import Join, Record
from recsys.events.actions import CLICK, PURCHASES, REFUNDS, is_refund
from recsys.events.columns import Events
from recsys.events.repeats import Repeats
from recsys.events.sales import DIGITS, PLACES
from recsys.logs.control import ControlLog
from recsys.settings import Settings

DAY = 86400
#: A click earns a purchase for this many seconds.
CREDIT_SECONDS = 7 * DAY
_SMALLEST = Decimal(1).scaleb(-PLACES)
_SIDES = pa.schema(
    dict.fromkeys(["user", "item", "amount", "refund", "order_id", "id", "placement"], pa.string())
    | {"weight": pa.int8(), "time": pa.float64(), "right": pa.bool_()}
)
_NO_ROWS = _SIDES.empty_table()


def amount_of(value: float | None) -> Decimal:
    """The size of an event's value, as the decimal that was written. 0 if it is no sum of money."""
    size = abs(value or 0.0)
    return (
        Decimal(repr(size)).quantize(_SMALLEST) if size < 10 ** (DIGITS - PLACES - 1) else Decimal()
    )


def from_events(control: ControlLog, events: Events) -> Any:
    """The purchases and refunds, and the clicks that name their placement themselves."""
    tables, events = [], events.only({*PURCHASES, *REFUNDS, CLICK})
    if len(sales := events.without({CLICK})):
        refunds = map(is_refund, sales.action, sales.value)
        tables.append(
            as_side(
                sales.table(["user", "item", "order_id", "id", "time"]),
                amount=[f"{amount_of(value).normalize():f}" for value in sales.value],
                refund=["1" if each else None for each in refunds],
                right=[False] * len(sales),
            )
        )
    if any((clicks := events.only({CLICK})).placement):
        table = clicks.where(clicks.placement).table(["user", "item", "placement", "time"])
        tables.append(from_clicks(control, table.append_column("weight", [[1] * len(table)])))
    return pa.concat_tables(tables) if tables else _NO_ROWS


def from_clicks(control: ControlLog, clicks: Any) -> Any:
    """Clicks with a placement and a weight. A guest's also count for the user that they became."""
    if not len(clicks):
        return _NO_ROWS
    if merged := control.merges().users:
        users = pa.array(map(merged.get, clicks["user"].to_pylist()), pa.string())
        copies = clicks.set_column(clicks.column_names.index("user"), "user", users)
        clicks = pa.concat_tables([clicks, copies.filter(pc.is_valid(users))])
    return as_side(clicks, right=[True] * len(clicks))


def as_side(table: Any, **more: Sequence[Any]) -> Any:
    columns = dict(zip(table.column_names, table.columns, strict=True)) | more
    return pa.table({f.name: columns.get(f.name, pa.nulls(len(table))) for f in _SIDES}).cast(
        _SIDES
    )


def credited(records: Sequence[Record], settings: Settings) -> Iterator[tuple[Any, ...]]:
    """One key's purchases, as (order_id, placement, amount less refunds, time)."""
    clicks: Counter[tuple[float, str]] = Counter()
    purchases: list[list[Any]] = []
    refunds: list[list[Any]] = []
    repeats = Repeats(settings.stream.dedup_seconds)
    for right, time, amount, refund, order, id, placement, weight in records:
        if right:
            clicks[time, placement] += int(weight)
        elif repeats.counts(id and (id, refund), time):
            (refunds if refund else purchases).append([time, order or "", Decimal(amount)])
    purchases.sort()
    for time, order, amount in sorted(refunds):
        _apply_refund(purchases, time, order, amount, settings.analytics.refund_days * DAY)
    standing = [click for click, weight in clicks.items() if weight > 0]
    for time, order, amount in purchases:
        earlier = (click for click in standing if 0 <= time - click[0] <= CREDIT_SECONDS)
        yield order or None, max(earlier, default=(0, None))[1], amount, time


def _apply_refund(
    purchases: list[list[Any]], time: float, order: str, amount: Decimal, within: float
) -> None:
    """Take a refund off the latest purchases before it. One with no amount takes the last whole.

    It is for one order only if its order id is a purchase's: a credit note has an id of its own.
    """
    named = order and any(its_order == order for _, its_order, _ in purchases)
    for place in reversed(range(len(purchases))):
        bought, its_order, left = purchases[place]
        if 0 <= time - bought <= within and (not named or its_order == order):
            if 0 < amount < left:
                purchases[place][2] -= amount
                return
            del purchases[place]
            if (amount := amount - left) <= 0:
                return


PURCHASE_JOIN = Join(
    "credited_purchases",
    pa.schema(
        dict.fromkeys(["user", "item", "order_id", "placement"], pa.string())
        | {"amount": pa.decimal128(DIGITS, PLACES), "time": pa.float64()}
    ),
    key=("user", "item"),
    kept=("amount", "refund", "order_id", "id", "placement", "weight"),
    from_right=("placement", "amount"),
    rule=None,
    window=lambda settings: CREDIT_SECONDS + settings.analytics.refund_days * DAY,
    lateness=DAY,
    strict=False,
    rows=credited,
    # Clicks come through the attribution join, so a backfill brings them weeks behind purchases.
    held=3600,
)
