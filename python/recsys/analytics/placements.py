"""Figures by placement and day, and purchases by day."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys.analytics.joins.purchases import PURCHASE_JOIN
from recsys.analytics.summaries import DAY, Measure, Summary

#: A click counts on the day of its impression, and a refund on the day of its purchase.
PLACEMENTS = Summary(
    "placements_by_day",
    by=("placement",),
    measures={
        "impressions": Measure("count", "clicked"),
        "clicks": Measure("sum", "clicked"),
        "purchases": Measure("count", "amount"),
        "revenue": Measure("sum", "amount"),
    },
    period=DAY,
)
#: Of the whole site, whether or not a placement earned them.
PURCHASES = Summary(
    "purchases_by_day",
    by=(),
    measures={"purchases": Measure("count"), "revenue": Measure("sum", "amount")},
    period=DAY,
)
_ROWS = pa.schema(
    {"placement": pa.string(), "time": pa.float64(), "weight": pa.int32(), "clicked": pa.int8()}
).append(PURCHASE_JOIN.schema.field("amount"))


def placement_rows(joined: Any) -> Any:
    """What PLACEMENTS counts of a table of `attributions` or of `credited_purchases`."""
    if joined["placement"].null_count == len(joined):
        return _ROWS.empty_table()
    rows = joined.select([name for name in _ROWS.names if name in joined.column_names])
    rows = rows.filter(pc.is_valid(rows["placement"]))
    absent = pa.nulls(len(rows))
    return pa.table({n: rows[n] if n in rows.column_names else absent for n in _ROWS.names}).cast(
        _ROWS
    )


def with_click_rate(row: dict[str, Any]) -> dict[str, Any]:
    """A row of PLACEMENTS, with `click_rate` after `clicks`."""
    rate = row["clicks"] / row["impressions"] if row["impressions"] else None
    later = {name: row.pop(name) for name in ("purchases", "revenue")}
    return row | {"click_rate": rate} | later
