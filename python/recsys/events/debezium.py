"""Rows from a database's change log, in Debezium's JSON envelope."""

import base64
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from recsys.errors import InputError

_TICKS = {"Timestamp": 10**3, "MicroTimestamp": 10**6, "NanoTimestamp": 10**9}


def is_change(record: dict[str, Any]) -> bool:
    return "order_id" not in record and ("payload" in record or "op" in record)


def changed_row(record: dict[str, Any]) -> dict[str, Any] | None:
    """The row after an insert, an update or a snapshot read; None after a delete.

    A row with no `time` gets the time of the change.
    """
    change = record.get("payload", record)
    if change is None:
        return None
    if not isinstance(change, dict) or change.get("op") not in ("c", "u", "r", "d", "t", "m"):
        raise InputError("a change has an `op` of c, u, r or d")
    if change["op"] not in ("c", "u", "r"):
        return None
    try:
        types = _field_types(record.get("schema"))
        row = {name.lower(): _value(v, types.get(name, {})) for name, v in change["after"].items()}
        if row.get("time") is None:
            row["time"] = (change.get("source") or {}).get("ts_ms") or change.get("ts_ms")
        elif isinstance(row["time"], int) and row["time"] >= 10**14:
            # With no schema, only their size tells microseconds and nanoseconds.
            row["time"] /= 10**6 if row["time"] < 10**17 else 10**9
    except (AttributeError, KeyError, TypeError, ArithmeticError) as error:
        raise InputError(f"the change's `after` or `schema` is malformed: {error!r}") from None
    return row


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
        # These count from 1970 on the wall clock, as their columns hold no zone.
        moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=value / _TICKS[kind])
        return moment.replace(tzinfo=None).isoformat()
    return value


def _decimal(encoded: str, scale: str | int) -> Decimal:
    return Decimal(int.from_bytes(base64.b64decode(encoded), signed=True)).scaleb(-int(scale))
