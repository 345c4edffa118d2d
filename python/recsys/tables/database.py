"""A database's table, or a query's result, streamed as a table."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from operator import length_hint
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys.errors import InputError
from recsys.tables.sql import connect
from recsys.tables.table import PIECE_ROWS, ColumnBatch, ImportStats, Table, column, gathered
from recsys.tables.urls import split_options

if TYPE_CHECKING:
    from sqlalchemy import Connection, Select


def open_database(url: str) -> Table:
    """`url` ends in `?table=NAME` or `?query=SELECT ...`, unless the database has one table."""
    url, options = split_options(url, "table", "query")
    # Connecting to SQLite would create the file.
    if url.startswith("sqlite") and not Path(url.partition("?")[0].partition(":///")[2]).is_file():
        raise InputError("no such file")
    with connect(url) as connection:
        rows = named_rows(connection, **options)
        names = list(connection.execute(_select(rows, None).limit(0)).keys())
    return Table(names, partial(_scan, url, rows, names), "typed")


def named_rows(connection: "Connection", table: str = "", query: str = "") -> Any:
    """What to select from: the query, the table, or else the only table."""
    import sqlalchemy

    if query:
        # To SQLAlchemy a bare colon starts a parameter.
        statement = query.strip().removesuffix(";").replace(":", r"\:")
        return sqlalchemy.text(f"({statement}\n) AS chosen")
    schema, _, name = table.rpartition(".")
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
