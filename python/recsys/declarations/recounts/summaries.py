"""Visitors and sales."""

import time
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from recsys.analytics import summaries
from recsys.analytics.joins.joined_logs import PAID_ORDERS
from recsys.analytics.summaries import Summary, built_in
from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.declarations.recounts.counts import with_local_time
from recsys.events.actions import vocabulary
from recsys.settings import Settings
from recsys.store import Store, inspection
from recsys.store.summaries import late_members

_COLUMNS = "summary TEXT, period BIGINT, measure TEXT, name TEXT, value DECIMAL(38, 8)"


def stored(kept: Sequence[Summary], settings: Settings, store: Store) -> Rows:
    """The results of summaries by one column at most, and the size of their working state."""

    def rows(summary: Summary) -> Iterator[tuple[Any, ...]]:
        name, closed = summary.name, inspection.periods(store, summary.name, ":closed")
        for period in inspection.periods(store, name):
            groups = summaries.read(summary, settings, store, period).groups
            for (_, *group), values in groups.items():
                for measure, value in zip(summary.measures, values, strict=True):
                    if value:
                        yield name, period, measure, group[0] if group else None, value
            if period in closed:
                yield name, period, "late", None, late_members(store, name)
        for period in inspection.periods(store, name, ":open") - closed:
            yield name, period, "members", None, inspection.members(store, name, period, "m0")

    return Rows(_COLUMNS, chain.from_iterable(map(rows, kept)))


def recount_visitors(checkpoint: Checkpoint) -> str:
    """An erased user may have counted under their id, their token, or both.

    Late visitors are missing from a closed period, but no more than Redis has noted.
    """
    passive = vocabulary(checkpoint.settings).passive
    checkpoint.load_events(["user", "channel", "item", "time"], lambda rows: rows.without(passive))
    events = with_local_time(checkpoint, "events")
    counts = " UNION ALL ".join(
        f"""SELECT '{summary.name}' AS summary, {_period(summary)} AS period,
            {summary.by[0] if summary.by else "NULL::TEXT"} AS name, count(DISTINCT user) AS users,
            count(DISTINCT user) FILTER (erased) AS erased
        FROM {events}
        WHERE period > {_drop_expired(checkpoint, summary, "events")} GROUP BY ALL"""
        for summary in built_in.visitors(checkpoint.settings)
    )
    return f"""SELECT summary, period, 'visitors' AS measure, counts.name,
            greatest(users - erased - coalesce(late.value, 0), 0) AS least, users + erased AS most
        FROM ({counts}) counts
            LEFT JOIN (FROM stored WHERE measure = 'late') late USING (summary, period)
        UNION ALL
        SELECT summary, period, 'late', NULL, NULL, NULL FROM stored WHERE measure = 'late'
        UNION ALL
        SELECT summary, period, 'members', NULL, sum(value), sum(value) FROM stored
            ANTI JOIN (FROM stored WHERE measure = 'late') USING (summary, period)
        WHERE measure = 'visitors' GROUP BY summary, period"""


def recount_sales(checkpoint: Checkpoint) -> str:
    checkpoint.load_applied("paid", PAID_ORDERS)
    return f"""SELECT '{built_in.SALES.name}' AS summary, period, measure, name,
        total AS least, total AS most FROM (
            SELECT {_period(built_in.SALES)} AS period, seller_id AS name,
                sum(weight * amount)::DECIMAL(38, 8) AS amount,
                sum(weight)::DECIMAL(38, 8) AS payments
            FROM {with_local_time(checkpoint, "paid")}
            WHERE period > {_drop_expired(checkpoint, built_in.SALES, "paid")} GROUP BY ALL
        ) UNPIVOT (total FOR measure IN (amount, payments))"""


def _period(summary: Summary) -> str:
    return f"(floor(local / {summary.period}) * {summary.period})::BIGINT"


def _drop_expired(checkpoint: Checkpoint, summary: Summary, table: str) -> str:
    """Leave out the periods that may have expired, and give the last of them as SQL."""
    [(latest,)] = checkpoint.database.execute(f"SELECT max(time) FROM {table}").fetchall()
    reached = max(checkpoint.progress.watermark, min(latest or 0, time.time()))
    last = f"{reached - (summary.keep or 0):f}"
    checkpoint.database.execute(
        f"DELETE FROM stored WHERE summary = '{summary.name}' AND period <= {last}"
    )
    return last
