"""The file of views: each is checked, and those over a log are planned."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from typing import Any

import duckdb
import pyarrow as pa
import sqlglot
from sqlglot import exp

from recsys.analytics.dimensions import sources
from recsys.analytics.sql import constructs
from recsys.analytics.sql.flattening import flatten
from recsys.analytics.sql.plans import Plan, plan
from recsys.analytics.sql.tables import LOGS, database, naming, with_clock
from recsys.errors import SettingsError
from recsys.settings import Settings

MOST_BYTES = 1 << 20


@dataclass(frozen=True)
class View:
    name: str
    statement: str
    columns: list[str]
    #: The logs, dimensions and views that it reads.
    reads: set[str]
    #: None for a view over views, which is computed when it is read.
    plan: Plan | None


def text_of(settings: Settings) -> str:
    if settings.views is None:
        return ""
    try:
        if settings.views.stat().st_size > MOST_BYTES:
            raise SettingsError(f"VIEWS: {settings.views} is larger than {MOST_BYTES:,} bytes")
        return settings.views.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise SettingsError(f"VIEWS cannot be read: {error}") from None


def load(settings: Settings, fresh: bool = False) -> dict[str, View]:
    """Load the views, each after those that it reads. `fresh` re-reads dimensions' schemas."""
    connection = database(settings)
    written = _statements(connection, text_of(settings), settings)
    reads = {name: _tables(query) for name, (_, query) in written.items()}
    dimensions = {
        name: sources.schema(name, settings, fresh)
        for name in sources.available(settings)
        if name not in written and any(name in each for each in reads.values())
    }
    for name, schema in dimensions.items():
        connection.register(name, schema.empty_table())
    for name, log in LOGS.items():
        empty = with_clock(log.schema.empty_table(), settings)
        connection.register(name, empty.drop_columns("$time"))
    aggregates = cache(partial(_aggregates, connection))
    try:
        order = [name for name in TopologicalSorter(reads).static_order() if name in written]
    except CycleError as error:
        raise SettingsError(f"views read each other: {' -> '.join(error.args[1])}") from None

    views = {}
    for name in order:
        statement, query = written[name]
        with naming(name):
            if unknown := sorted(reads[name] - written.keys() - LOGS.keys() - dimensions.keys()):
                raise SettingsError(
                    f"{unknown[0]} is not a log ({', '.join(LOGS)}), a view, or declared as"
                    f" [dimensions.{unknown[0]}]"
                )
            over_log = bool(reads[name] & LOGS.keys())
            select = constructs.check(query, aggregates) if over_log else None
            connection.execute(statement)
            columns = connection.sql(f'FROM "{name}"').columns
            planned = _plan(name, select, connection, dimensions, settings) if select else None
            views[name] = View(name, statement, columns, reads[name], planned)
    return views


def _aggregates(connection: duckdb.DuckDBPyConnection) -> set[str]:
    """The names of DuckDB's aggregates. Listing them takes as long as planning a view."""
    listed = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
    return {name for (name,) in connection.execute(listed).fetchall()}


def _statements(
    connection: duckdb.DuckDBPyConnection, text: str, settings: Settings
) -> dict[str, tuple[str, exp.Expr]]:
    found: dict[str, tuple[str, exp.Expr]] = {}
    taken = {*LOGS, *map(str.lower, settings.dimensions)}
    try:
        for statement in (each.query for each in connection.extract_statements(text)):
            tree = sqlglot.parse_one(statement, read="duckdb")
            if not isinstance(tree, exp.Create) or tree.kind != "VIEW":
                raise SettingsError(
                    f"VIEWS may hold only CREATE VIEW, not {tree.sql('duckdb'):.60}"
                )
            name = next(tree.this.find_all(exp.Table)).name.lower()
            if not re.fullmatch(r"\w{1,100}", name):
                raise SettingsError(f"the view {name!r}: a name is letters, digits and underscores")
            if name in found or name in taken:
                raise SettingsError(f"the view {name} has the name of a log, a dimension or a view")
            # To DuckDB, which checks it, one approximate count is as good as another.
            known = re.sub(r"(?i)\bbloom(?=_count_distinct\s*\()", "approx", statement)
            found[name] = known, tree.expression.unnest()
    except (duckdb.Error, sqlglot.errors.SqlglotError, RecursionError) as error:
        raise SettingsError(f"{settings.views}: {str(error).splitlines()[0]}") from None
    return found


def _tables(query: exp.Expr) -> set[str]:
    named = {table.name.lower() for table in query.find_all(exp.Table) if table.name}
    return named - {each.alias.lower() for each in query.find_all(exp.CTE)}


def _plan(
    name: str,
    query: exp.Select,
    connection: duckdb.DuckDBPyConnection,
    dimensions: Mapping[str, Any],
    settings: Settings,
) -> Plan:
    log = next(query.find_all(exp.From)).this.name.lower()
    if log not in LOGS:
        constructs.refuse(f"a JOIN that starts from {log or 'a function'} instead of the log")
    for join in query.args.get("joins", ()):
        if join.this.name.lower() not in dimensions:
            constructs.refuse(f"a JOIN to {join.this.sql('duckdb')}, which is not a dimension,")
    flat = flatten(query, LOGS[log].schema, dimensions)
    looked_up = [each.with_name(f"{j.alias}.{each.name}") for j in flat.joins for each in j.wanted]
    empty = pa.schema([*LOGS[log].schema, *looked_up]).empty_table()
    connection.register("rows", with_clock(empty, settings))
    by_all = bool((group := query.args.get("group")) and group.args.get("all"))
    return plan(name, log, flat, by_all, partial(_type_of, connection), settings)


def _type_of(connection: duckdb.DuckDBPyConnection, value: str) -> str:
    return str(connection.sql(f"SELECT {value} FROM rows").types[0])
