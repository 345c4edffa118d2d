"""A database's table, or a query's result, streamed as a table."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from operator import length_hint
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from recsys.errors import InputError
from recsys.tables.sql import connect
from recsys.tables.table import PIECE_ROWS, ColumnBatch, ImportStats, Table, column, gathered

if TYPE_CHECKING:
    from sqlalchemy import Connection, Select


def open_database(url: str) -> Table:
    """`url` ends in `?table=NAME` or `?query=SELECT ...`, unless the database has one table."""
    base, _, tail = url.partition("?")
    options = [option.partition("=") for option in tail.split("&") if option]
    ours = {name: unquote(value) for name, _, value in options if name in ("table", "query")}
    theirs = "&".join("".join(option) for option in options if option[0] not in ours)
    url = f"{base}?{theirs}" if theirs else base
    # Connecting to SQLite would create the file.
    if base.startswith("sqlite") and not Path(base.partition(":///")[2]).is_file():
        raise InputError("no such file")
    with connect(url) as connection:
        rows = _rows(connection, ours.get("table"), ours.get("query"))
        names = list(connection.execute(_select(rows, None).limit(0)).keys())
    return Table(names, partial(_scan, url, rows, names), "typed")


def _rows(connection: "Connection", table: str | None, query: str | None) -> Any:
    import sqlalchemy

    if query:
        # To SQLAlchemy a bare colon starts a parameter.
        statement = query.strip().removesuffix(";").replace(":", r"\:")
        return sqlalchemy.text(f"({statement}\n) AS chosen")
    schema, _, name = (table or "").rpartition(".")
    inspector = sqlalchemy.inspect(connection)
    if not name or not inspector.has_table(name, schema or None):
        tables = [
            *inspector.get_table_names(schema or None),
            *inspector.get_view_names(schema or None),
        ]
        if name or len(tables) != 1:
            fault = f"there is no table {table}" if name else "no table is named"
            listed = ", ".join(sorted(tables))[:500] or "none"
            fix = "add --table NAME or --query 'SELECT ...'"
            raise InputError(f"{fault}; {fix}. The tables are: {listed}")
        name = tables[0]
    return sqlalchemy.table(name, schema=schema or None)


def _select(rows: Any, names: Sequence[str] | None) -> "Select[Any]":
    from sqlalchemy import column, quoted_name, select, text

    chosen: list[Any] = (
        [text("*")] if names is None else [column(quoted_name(n, True)) for n in names]
    )
    return select(*chosen).select_from(rows)


def _scan(
    url: str, rows: Any, names: list[str], wanted: Sequence[int], stats: ImportStats
) -> Iterator[ColumnBatch]:
    with connect(url) as connection:
        connection.execution_options(stream_results=True, max_row_buffer=4 * PIECE_ROWS)
        with connection.execute(_select(rows, [names[index] for index in wanted])) as result:
            number = 1
            for run in gathered(result.partitions(PIECE_ROWS), _size):
                batch = list(chain.from_iterable(run))
                columns = [column(values) for values in zip(*batch, strict=True)]
                yield ColumnBatch(columns, np.arange(number, number + len(batch)))
                number += len(batch)


def _size(rows: Sequence[Any]) -> int:
    return sum(map(length_hint, chain.from_iterable(rows)))
