"""The joins behave as the manual's examples with numbers say."""

from datetime import datetime

import pyarrow as pa

from recsys.analytics.joins import definition, lists
from recsys.analytics.joins.built_in import CLICK_JOIN, ORDER_JOIN
from recsys.analytics.joins.changes import changes
from recsys.events.clock import QUORUM
from recsys.settings import load
from recsys.store import connect, joins
from recsys.store.fence import Commit, Fence


def rows_by_span(join, spans, columns):
    """Apply each span of (UTC time in March, records), and give the rows that it led to."""
    settings, found, start = load(), [], 0
    with connect(settings) as store:
        fence = Fence(store, "job", 0, definition.expiry(join, settings))
        for offset, (when, records) in enumerate(spans):
            time = datetime.fromisoformat(f"2025-03-{when}Z").timestamp()
            table = pa.Table.from_pylist([record | {"time": time} for record in records])
            writes = definition.additions(join, table, settings, 1) if records else []
            times = [time] * QUORUM
            fence.apply(Commit("p", offset, offset + 1, writes=writes, ends={"p": 99}, times=times))
            entries, _ = joins.entries(store, join.name, 0, start)
            table = changes(join, entries, settings) if entries else None
            table = lists.by_value(table, join.listed) if table and join.listed else table
            rows = table.to_pylist() if table else []
            found.append(sorted(tuple(row[name] for name in columns) for row in rows))
            start = entries[-1].id + 1 if entries else start
    return found


def test_the_attribution_example_of_the_architecture_page(site):
    def event(*items, click=False):
        return {"user": "ann", "item": items, "right": click}

    spans = [
        ("01 12:01", [event("A", "B")]),
        ("01 12:05", [event("B", click=True)]),
        ("01 12:06", [event("C", click=True)]),
        ("01 14:15", []),
        ("01 14:16", []),
    ]
    assert rows_by_span(CLICK_JOIN, spans, ["item", "clicked", "weight", "matched"]) == [
        [("A", False, 1, True), ("B", False, 1, True)],
        [("B", False, -1, True), ("B", True, 1, True)],
        [],
        [],
        [("C", True, 1, False)],
    ]
    assert site.redis.keys("*:pending") == []


def test_the_unpaid_order_of_the_analytics_page(site):
    order = {"order_id": "1", "right": True}
    spans = [("01 10:00", [order]), ("10 00:00", []), ("10 00:01", [])]
    assert rows_by_span(ORDER_JOIN, spans, ["order_id", "matched"]) == [[], [], [("1", False)]]
