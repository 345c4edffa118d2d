"""A view's rows."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import duckdb
import pyarrow as pa

from recsys.analytics import summaries
from recsys.analytics.dimensions import sources
from recsys.analytics.sql.plans import Aggregate, Plan
from recsys.analytics.sql.tables import database, naming
from recsys.analytics.sql.views import View
from recsys.settings import Settings
from recsys.store import Store, jobs
from recsys.store.constants import FIELD


def read(
    views: Mapping[str, View], name: str, settings: Settings, store: Store
) -> tuple[Any, list[str]]:
    """An Arrow table, and what its reader should be warned of."""
    needed = {name}
    for each in reversed(list(views.values())):
        needed |= each.reads if each.name in needed and not each.plan else set()
    connection, warnings = database(settings), []
    running = {job.name for job in jobs.known(store)}
    for dimension in needed - views.keys():
        rows = sources.whole(dimension, settings)
        connection.register(dimension, sources.typed(dimension, settings, rows))
    for view in (each for each in views.values() if each.name in needed):
        with naming(view.name):
            if view.plan is None:
                connection.execute(view.statement)
                continue
            results = summaries.read(view.plan.summary, settings, store)
            _create(connection, view, view.plan, results)
            warnings += [f"{view.name}: {warning}" for warning in results.warnings]
            if view.plan.summary.name not in running:
                warnings.append(f"{view.name} has not been filled yet: run dataflows.views")
    with naming(name):
        order = " ORDER BY ALL" if views[name].plan else ""
        return connection.sql(f'FROM "{name}"{order}').to_arrow_table(), warnings


def _create(
    connection: duckdb.DuckDBPyConnection, view: View, plan: Plan, results: summaries.Results
) -> None:
    summary, groups = plan.summary, results.groups
    if plan.total and not groups:
        groups = {(0,): [None if m.kind == "least" else 0 for m in summary.measures.values()]}
    measures = {
        name: [each[i] for each in groups.values()] for i, name in enumerate(summary.measures)
    }
    columns = {
        "period": pa.array([key[0] for key in groups], pa.int64()),
        "rows": pa.array(measures["rows"], pa.int64()),
    }
    for i, name in enumerate(summary.by, start=1):
        columns[name] = pa.array([key[i] for key in groups], pa.string())
    for i, each in enumerate(plan.aggregates):
        columns[f"a{i}"] = pa.array(_texts(each, [measures[m] for m in each.measures]), pa.string())
    names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in view.columns)
    connection.register("results", pa.table(columns))
    connection.execute(f'CREATE TABLE "{view.name}" AS FROM ({plan.selection}) AS chosen({names})')
    connection.unregister("results")


def _texts(aggregate: Aggregate, measures: Sequence[list[Any]]) -> list[str | None]:
    if aggregate.function == "count":
        return list(map(str, measures[0]))
    if aggregate.function in ("min", "max"):
        return [value and value.rpartition(FIELD)[2].decode() for value in measures[0]]
    pairs = zip(*measures, strict=True)
    if aggregate.function == "sum":
        return [str(total) if count else None for total, count in pairs]
    return [str(_mean(total, count)) if count else None for total, count in pairs]


def _mean(total: Any, count: int) -> float:
    return total / count if isinstance(total, float) else float(Fraction(total) / count)
