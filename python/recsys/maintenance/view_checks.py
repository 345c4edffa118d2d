"""Recounts of the exact views: DuckDB runs each one's SQL over all the rows that it has read."""

from collections import Counter
from functools import partial
from typing import Any

import duckdb
import pyarrow as pa

from recsys.analytics.history import without_repeats
from recsys.analytics.sql import reading, rows, views
from recsys.analytics.sql.plans import Plan
from recsys.analytics.sql.tables import LOGS, database
from recsys.errors import LogError
from recsys.maintenance.recounts import Check, Snapshot, Values
from recsys.settings import Settings
from recsys.store import Store, summaries


def view_checks(settings: Settings) -> list[Check]:
    defined = views.load(settings)

    def stored(name: str, store: Store) -> Values:
        return _counted(reading.read(defined, name, settings, store)[0])

    return [
        Check(view.plan.summary.name, partial(stored, name), partial(_recount, view.plan))
        for name, view in defined.items()
        if view.plan and view.plan.exact
    ]


def _recount(plan: Plan, snapshot: Snapshot) -> Values:
    settings = snapshot.settings
    if any(cursor != snapshot.cursors[0] for cursor in snapshot.cursors):
        raise LogError("its shards were at different places; try again")
    if summaries.late_members(snapshot.store, plan.summary.name):
        raise LogError("some rows came after their period's working state had expired")
    source, schema, *_ = LOGS[plan.log]
    applied = (each for each, _ in snapshot.applied(source))
    if plan.log == "events":
        tables = [each.table(rows.event_columns(plan)) for each in applied]
        once = without_repeats("log", settings)
    else:
        tables = list(applied)
        once = """SELECT * EXCLUDE (n, range) FROM (
            SELECT * EXCLUDE weight, sum(weight)::BIGINT AS n FROM log GROUP BY ALL), range(n)"""
    records = schema.empty_table()
    if tables:
        connection = database(settings).register("log", pa.concat_tables(tables))
        records = connection.sql(once).to_arrow_table()
    projector = rows.Projector(plan, settings)
    try:
        return _counted(projector.run(plan.direct, projector.flattened(records, record=False)))
    except duckdb.Error as error:
        raise LogError(f"its SQL fails for some row: {str(error).splitlines()[0]}") from None


def _counted(table: Any) -> Values:
    """How often each row occurs. A sum of floats depends on their order in its last digits."""
    columns = (
        [f"{value:.9g}" if isinstance(value, float) else str(value) for value in each.to_pylist()]
        for each in table.columns
    )
    return Counter(zip(*columns, strict=True))
