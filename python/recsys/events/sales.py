"""Orders and payments. A chunk of either decodes to an Arrow table with its record's columns."""

from collections.abc import Callable
from contextlib import suppress
from datetime import tzinfo
from decimal import Decimal
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from recsys.errors import InputError
from recsys.events import debezium
from recsys.events.chunks import UNREADABLE, Chunk, Decoded, decode_each
from recsys.events.decoding import decode_lines
from recsys.events.forms import check_numbers, optional_text, written_form
from recsys.events.times import parse_times, past_time
from recsys.settings import Settings

#: Amounts are exact with this many digits, so many of them after the point.
DIGITS, PLACES = 24, 8
_EXACT = msgspec.json.Decoder(float_hook=Decimal)


class Order(Struct, frozen=True, gc=False):
    """One version of an order."""

    order_id: str
    seller_id: str | None
    item_id: str | None
    time: float
    #: From a change log: when this version was written, and whether it deletes the row.
    changed: float | None = None
    deleted: bool | None = None


class Payment(Struct, frozen=True, gc=False):
    order_id: str
    payment_id: str
    amount: Decimal
    time: float
    #: As in `Order`.
    changed: float | None = None
    deleted: bool | None = None


_WrittenOrder = written_form("Order", Order, required=("order_id", "time"))
_WrittenPayment = written_form("Payment", Payment, required=("order_id", "time", "amount"))


def decode_orders(chunk: Chunk, settings: Settings) -> Decoded[Any]:
    return _decode(chunk, settings.zone, _WrittenOrder, _order_columns)


def decode_payments(chunk: Chunk, settings: Settings) -> Decoded[Any]:
    return _decode(chunk, settings.zone, _WrittenPayment, _payment_columns)


def _order_columns(orders: list[Any]) -> dict[str, Any]:
    names = ("order_id", "seller_id", "item_id")
    return {name: _ids(list(map(attrgetter(name), orders))) for name in names}


def _payment_columns(payments: list[Any]) -> dict[str, Any]:
    import pyarrow as pa

    amounts = pa.array([str(payment.amount) for payment in payments], pa.string())
    return {
        "order_id": _ids([payment.order_id for payment in payments]),
        "payment_id": _ids(
            [p.order_id if p.payment_id in (None, "") else p.payment_id for p in payments]
        ),
        "amount": amounts.cast(pa.decimal128(DIGITS, PLACES)),
    }


def _ids(written: list[Any]) -> Any:
    import pyarrow as pa

    with suppress(pa.ArrowTypeError):
        if "" not in written:
            return pa.array(written, pa.string())
    return pa.array(list(map(optional_text, written)), pa.string())


def _decode(
    chunk: Chunk, zone: tzinfo, form: type[Any], columns: Callable[[list[Any]], dict[str, Any]]
) -> Decoded[Any]:
    import pyarrow as pa

    def table(rows: list[Any], times: Any) -> Any:
        changed = pa.array([row.changed for row in rows], pa.float64())
        deleted = pa.array([row.deleted or None for row in rows], pa.bool_())
        return pa.table(columns(rows) | {"time": times, "changed": changed, "deleted": deleted})

    lines, failed = decode_lines(chunk, msgspec.json.Decoder(form))
    with suppress(*UNREADABLE):  # Regular lines take a fast way to what `_parse` gives.
        if lines and not failed:
            times = parse_times([line.time for line in lines], zone)
            if (latest := float(times.max())) <= chunk.horizon:
                return Decoded(table(lines, times), chunk.offsets, latest)

    def parse(line: bytes, now: float, received: Callable[[], float]) -> list[Any]:
        rows = (row for record in _EXACT.decode_lines(line) for row in _rows(record, form))
        return [_parse(row, form, zone, now, received) for row in rows]

    each = decode_each(chunk, parse)
    times = pa.array([row.time for row in each.rows], pa.float64())
    return Decoded(table(each.rows, times), each.offsets, each.time, each.rejects, each.blanks)


def _rows(record: Any, form: type[Any]) -> list[dict[str, Any]]:
    if record is None:  # The tombstone that follows a delete.
        return []
    if not isinstance(record, dict):
        raise InputError("an order or a payment is a JSON object")
    key = "payment_id" if form is _WrittenPayment else "order_id"
    return debezium.changed_rows(record, key) if debezium.is_change(record) else [record]


def _parse(
    record: dict[str, Any], form: type[Any], zone: tzinfo, now: float, received: Callable[[], float]
) -> Any:
    if form is _WrittenPayment and "amount" in record:
        record["amount"] = _money(record["amount"])
    changed = float(c) if isinstance(c := record.get("changed"), Decimal) else c
    parsed = msgspec.convert(record | {"time": 0, "changed": changed}, form)
    check_numbers(msgspec.structs.astuple(parsed))
    written = record.get("time")
    written = float(written) if isinstance(written, Decimal) else written
    parsed.time = received() if written in (None, "") else past_time("time", written, zone, now)
    return parsed


def _money(written: object) -> Decimal:
    with suppress(ArithmeticError):
        # Rounding takes off the noise of a producer that adds binary fractions.
        amount = round(Decimal(str(written)), PLACES)
        if abs(amount) < 10 ** (DIGITS - PLACES):
            return amount
    raise InputError(
        f"`amount`: {written!s:.40} is not a number below 1e{DIGITS - PLACES}"
        " (from Debezium, send schemas or set decimal.handling.mode=string)"
    )
