"""From the joined logs to the writes that keep the buyers and the revenue of experiments' arms."""

from collections.abc import Sequence
from typing import Any

import pyarrow.compute as pc

from recsys.store import Write, conversions


def exposed(attributions: Any) -> Sequence[Write]:
    if attributions["variant"].null_count == len(attributions):
        return []
    rows = attributions.select(["user", "variant", "time"]).filter(
        pc.and_(pc.is_valid(attributions["variant"]), pc.greater(attributions["weight"], 0))
    )
    times = rows.group_by(["user", "variant"], use_threads=False).aggregate(
        [("time", "min"), ("time", "max")]
    )
    return conversions.exposing(_rows(times, "user", "variant", "time_min", "time_max"))


def bought(purchases: Any) -> Sequence[Write]:
    return conversions.buying(_rows(purchases, "user", "time", "weight", "amount"))


def _rows(table: Any, *names: str) -> Any:
    return zip(*(table[name].to_pylist() for name in names), strict=True)
