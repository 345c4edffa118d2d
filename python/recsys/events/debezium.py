"""Rows from a database's change log, in Debezium's JSON envelope."""

import base64
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from recsys.errors import InputError
from recsys.events.times import parse_time

#: A table's time is the first of these columns that holds a value.
_TIME_COLUMNS = (
    *("time", "paid_at", "payment_date", "payment_time", "ordered_at", "order_date", "order_time"),
    *("created_at", "createdat", "create_time", "date_created", "created", "timestamp", "date"),
)
_TICKS = {"Date": 1 / 86400, "Timestamp": 10**3, "MicroTimestamp": 10**6, "NanoTimestamp": 10**9}
#: As seconds this is the year 5138, so a larger number counts milliseconds or less.
_FINER_THAN_SECONDS = 10**11


def is_change(record: dict[str, Any]) -> bool:
    return "order_id" not in record and ("payload" in record or "op" in record)


def changed_rows(record: dict[str, Any], key: str) -> list[dict[str, Any]]:
    """The versions of rows that a change gives, each with the time at which it was `changed`.

    A delete gives the old row as `deleted`, and so does an update that moves a row to another
    order. The column `id` stands for `key`. A row with no time has that of the change.
    """
    change = record.get("payload", record)
    if change is None:
        return []
    if not isinstance(change, dict) or change.get("op") not in ("c", "u", "r", "d", "t", "m"):
        raise InputError("a change has an `op` of c, u, r or d")
    if change["op"] in ("t", "m"):
        return []
    try:
        types = _field_types(record.get("schema"))
        changed = (change.get("source") or {}).get("ts_ms") or change.get("ts_ms")
        before = _row(change.get("before") or {}, types, key, changed)
        deletion = before | {"deleted": True, "amount": 0}
        # PostgreSQL sends only the primary key by default, with 0 or "" in NOT NULL columns.
        names_order = bool(before.get("order_id"))
        if change["op"] == "d":
            if not names_order:
                raise InputError("a delete names no order; set the table's REPLICA IDENTITY FULL")
            return [deletion]
        after = _row(change["after"], types, key, changed)
    except (AttributeError, KeyError, TypeError, ArithmeticError) as error:
        raise InputError(f"the change's `after` or `schema` is malformed: {error!r}") from None
    moved = names_order and before["order_id"] != after.get("order_id")
    return [deletion, after] if moved else [after]


def _row(image: Any, types: dict[str, Any], key: str, changed_ms: int | None) -> dict[str, Any]:
    row = {name.lower(): _value(value, types.get(name, {})) for name, value in image.items()}
    time = next((row[name] for name in _TIME_COLUMNS if row.get(name)), None)
    if not types and isinstance(time, int) and time >= _FINER_THAN_SECONDS:
        time = _wall_clock(parse_time(time))  # As Debezium writes a column without a zone.
    changed = changed_ms / 1000 if changed_ms else None
    return (
        {key: row.get("id")} | row | {"time": time or changed, "changed": changed, "deleted": None}
    )


def _wall_clock(seconds: float) -> str:
    """Debezium counts a time without a zone from 1970 on the wall clock."""
    return (datetime(1970, 1, 1) + timedelta(seconds=seconds)).isoformat()


def _field_types(schema: Any) -> dict[str, Any]:
    parts = (schema or {}).get("fields", ())
    after = next((part["fields"] for part in parts if part.get("field") == "after"), ())
    return {each["field"]: each for each in after}


def _value(value: Any, declared: dict[str, Any]) -> Any:
    kind = declared.get("name", "").rpartition(".")[2]
    if isinstance(value, dict) and value.keys() == {"scale", "value"}:
        return _decimal(value["value"], value["scale"])
    if kind == "Decimal" and isinstance(value, str):
        return _decimal(value, declared["parameters"]["scale"])
    if kind in _TICKS and isinstance(value, int):
        return _wall_clock(value / _TICKS[kind])
    return value


def _decimal(encoded: str, scale: str | int) -> Decimal:
    return Decimal(int.from_bytes(base64.b64decode(encoded), signed=True)).scaleb(-int(scale))
