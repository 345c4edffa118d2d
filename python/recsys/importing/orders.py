"""What is particular to the lines of orders: revenue, returns and statuses."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.events.actions import PURCHASES, REFUND, REFUNDS
from recsys.events.forms import MAX_NUMBER
from recsys.tables import names
from recsys.tables.cells import Cells, listed, replaced
from recsys.tables.names import plain, plains

#: An export may state these on an order's first line alone.
_OF_THE_ORDER = ("user", "email", "time", "status", "cancelled")


def fill_down(cells: Cells, earlier: dict[str, pa.Array]) -> dict[str, pa.Array]:
    """Give an order's later lines what its first states. Takes and returns a batch's last line."""
    if "order_id" not in cells:
        return {}
    orders = pa.concat_arrays([earlier.get("order_id", _NONE), cells.text("order_id")])
    later = np.append(False, pc.equal(orders[1:], orders[:-1]).fill_null(False))
    last = {"order_id": orders[-1:]}
    for field in filter(cells.__contains__, _OF_THE_ORDER):
        values = pa.concat_arrays([earlier.get(field, _NONE), cells.text(field)])
        if (blank := later & np.asarray(values.is_null())).any():
            values = values.take(np.maximum.accumulate(np.where(blank, 0, np.arange(len(blank)))))
            cells.columns[field] = values[1:]
        last[field] = values[-1:]
    return last


_NONE = pa.nulls(1, pa.string())


def priced(cells: Cells, rows: pa.RecordBatch) -> pa.RecordBatch:
    """The rows that are kept, with revenue as their value, and with refunds.

    A line with a negative quantity is a refund. A line of a refunded order is a purchase and, a
    second later, its refund. Orders that were cancelled or never paid are left out.
    """
    if not any(field in cells for field in ("quantity", "price", "revenue", "status", "cancelled")):
        return _kept(cells, rows)
    bought = pc.is_in(rows["action"], pa.array(PURCHASES))
    refunded = pc.and_(bought, _has_status(cells, "refunded"))
    unsold = pc.or_(_has_status(cells, "unsold"), cells.text("cancelled").is_valid())
    cells.leave_out(pc.and_not(pc.and_(bought, unsold), refunded), "their orders were not sold")

    # Only a sale's amounts matter, so only they can be at fault.
    sale = pc.or_(bought, pc.is_in(rows["action"], pa.array(REFUNDS)))
    quantity, price, discount, stated = (
        cells.numbers(field, where=sale) for field in ("quantity", "price", "discount", "revenue")
    )
    total = pc.subtract(pc.multiply(quantity.fill_null(1), price), discount.fill_null(0))
    total = pc.round(pc.coalesce(stated, total), 6)
    cells.reject(pc.greater(pc.abs(total), MAX_NUMBER), "price", "times the quantity is too large")
    action = pc.if_else(pc.less(quantity, 0).fill_null(False), REFUND, rows["action"])
    total = pc.if_else(pc.is_in(action, pa.array(REFUNDS)), _negative(total), total)
    rows = replaced(rows, action=action, value=pc.coalesce(rows["value"], total))

    refunds = rows.filter(np.asarray(pc.and_not(refunded, pc.equal(action, REFUND))) & cells.keep)
    refunds = replaced(
        refunds,
        action=pa.repeat(REFUND, len(refunds)),
        time=pc.add(refunds["time"], 1),
        value=_negative(refunds["value"]),
        id=pa.nulls(len(refunds), pa.string()),  # Or it would be a repeat of the purchase.
        hash=pc.bit_wise_not(refunds["hash"]),
    )
    return pa.concat_batches([_kept(cells, rows), refunds])


def _kept(cells: Cells, rows: pa.RecordBatch) -> pa.RecordBatch:
    return rows if cells.keep.all() else rows.filter(cells.keep)


def _negative(amounts: pa.Array) -> pa.Array:
    return pc.subtract(0.0, pc.abs(amounts))


def _has_status(cells: Cells, meaning: str) -> pa.Array:
    statuses, words = cells.text("status"), plains(names.EVENTS.words[meaning])
    spellings = ((text, plain(text)) for text in listed(statuses.unique().drop_null()))
    # WooCommerce stores its statuses with a prefix.
    found = [text for text, word in spellings if word in words or word.removeprefix("wc") in words]
    return pc.is_in(statuses, pa.array(found, pa.string()))
