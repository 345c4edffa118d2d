"""Running a view's SQL over the rows of its log."""

from typing import Any

import pyarrow as pa

from recsys.analytics.dimensions.lookup import Lookup
from recsys.analytics.sql.plans import Plan, tried
from recsys.analytics.sql.tables import LOGS, database, with_clock
from recsys.events.repeats import key_column
from recsys.settings import Settings


class Projector:
    """Turns tables of a log into the input of a view's summary. For one thread at a time."""

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self._plan = plan
        self._settings = settings
        self._database = database(settings)
        self._lookups = [
            Lookup(
                settings, f"{plan.summary.name}-{n}", join.dimension, list(join.keys), join.wanted
            )
            for n, join in enumerate(plan.flat.joins)
        ]

    def check(self) -> None:
        for lookup in self._lookups:
            lookup.check()

    def __call__(self, table: Any) -> Any:
        return self.run(self._plan.projection, self.flattened(table)) if len(table) else table

    def flattened(self, table: Any, record: bool = True) -> Any:
        """The table that the plan's SQL reads. `record` is as in `Lookup.columns`."""
        guard = LOGS[self._plan.log].guard
        guards = pa.nulls(len(table), pa.string())
        if guard in table.column_names:
            guards = key_column(table) if guard == "id" else table[guard]
        rows = with_clock(table, self._settings).append_column(f"${guard}", guards)
        for join, lookup in zip(self._plan.flat.joins, self._lookups, strict=True):
            values = ", ".join(f"CAST({tried(value)} AS VARCHAR)" for value in join.keys.values())
            keys = self.run(f"SELECT {values} FROM rows", rows).columns
            users = table["user"] if join.by_user else None
            found = lookup.columns(keys, table["time"].to_numpy(), users, record)
            for name, column in zip(join.wanted.names, found, strict=True):
                rows = rows.append_column(f"{join.alias}.{name}", column)
        return rows

    def run(self, query: str, rows: Any) -> Any:
        return self._database.register("rows", rows).sql(query).to_arrow_table()


def event_columns(plan: Plan) -> list[str]:
    return sorted(plan.flat.columns | {"id", "time"})
