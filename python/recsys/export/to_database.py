"""Replace the rows of a `recommendations` table in one transaction.

The table itself stays, with its grants, indexes and the views on it. Readers see the old rows until
the commit, and a killed export leaves them all.
"""

import json
import logging
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from recsys.errors import InputError
from recsys.events.forms import MAX_ID_LENGTH
from recsys.tables.cells import listed
from recsys.tables.sql import connect
from recsys.tables.urls import split_options

if TYPE_CHECKING:
    from sqlalchemy import Connection, Table

_log = logging.getLogger(__name__)
_ROWS_AT_ONCE = 20_000


def check_database(url: str) -> None:
    """Fail now if the database cannot be reached, rather than after the lists are made."""
    with connect(split_options(url, "table")[0]):
        pass


def write_database(url: str, lists: pa.Table) -> None:
    """`lists` starts with (user_id, item_id, rank, score). `?table=[SCHEMA.]NAME` names a table."""
    url, options = split_options(url, "table")
    with connect(url) as connection:
        dialect = connection.dialect.name
        table = _table(options.get("table") or "recommendations", dialect, list(lists.schema)[4:])
        quoted = connection.dialect.identifier_preparer.format_table(table)
        table.create(connection, checkfirst=True)
        _require_columns(connection, table)
        if dialect == "postgresql":  # Holds off another export, but no reader.
            _allow_published_deletes(connection, quoted)
            connection.exec_driver_sql(f"LOCK TABLE {quoted} IN EXCLUSIVE MODE")
        elif dialect == "sqlite":  # Spilling would lock readers out until the commit.
            connection.exec_driver_sql("PRAGMA cache_spill = OFF")
        elif dialect in ("mysql", "mariadb"):
            _require_transactions(connection, table)
        connection.execute(table.delete())
        for batch in lists.to_batches(_ROWS_AT_ONCE):
            rows = list(zip(*map(_values, batch.columns), strict=True))
            if connection.dialect.driver == "psycopg":
                _copy(connection, table, rows)
            else:
                _insert(connection, table, rows)
        connection.commit()


def _table(name: str, dialect: str, more: list[pa.Field]) -> "Table":
    from sqlalchemy import (
        BigInteger,
        Boolean,
        Column,
        Double,
        Index,
        Integer,
        MetaData,
        PrimaryKeyConstraint,
        String,
        Table,
        Text,
    )

    # MySQL's default collation would take "a" and "A" for one id.
    text = Text().with_variant(String(MAX_ID_LENGTH, "utf8mb4_bin"), "mysql", "mariadb")
    schema, _, name = name.rpartition(".")
    types: dict[Any, Any] = {pa.int64(): BigInteger, pa.float64(): Double, pa.bool_(): Boolean}
    return Table(
        name,
        MetaData(schema or None),
        Column("user_id", text, nullable=False),
        Column("item_id", text, nullable=False),
        Column("rank", Integer, nullable=False, quote=True),
        Column("score", Double, nullable=False),
        *(
            Column(f.name, types.get(f.type, Text), key=f"f{n}", quote=True)
            for n, f in enumerate(more)
        ),
        # Replication in PostgreSQL needs a key. MySQL would take "a" and "a " for the same one.
        PrimaryKeyConstraint("user_id", "rank")
        if dialect == "postgresql"
        else Index(None, "user_id"),
        mysql_engine="InnoDB",
        mariadb_engine="InnoDB",
    )


def _require_columns(connection: "Connection", table: "Table") -> None:
    from sqlalchemy import inspect

    found = {
        each["name"].lower() for each in inspect(connection).get_columns(table.name, table.schema)
    }
    if missing := [each.name for each in table.columns if each.name.lower() not in found]:
        raise InputError(
            f"the table {table.name} lacks the columns {', '.join(missing)}: add them, or name"
            " another table with ?table=NAME"
        )


def _allow_published_deletes(connection: "Connection", table: str) -> None:
    """PostgreSQL refuses to delete from a published table that has no primary key."""
    query = """SELECT 1 FROM pg_publication_tables JOIN pg_class c
        ON c.oid = format('%%I.%%I', schemaname, tablename)::regclass
        WHERE c.oid = %s::regclass AND relreplident = 'd'
        AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    if connection.exec_driver_sql(query, (table,)).first():
        connection.exec_driver_sql(f"ALTER TABLE {table} REPLICA IDENTITY FULL")
        connection.commit()  # The change locks readers out.


def _require_transactions(connection: "Connection", table: "Table") -> None:
    query = """SELECT engine FROM information_schema.tables JOIN information_schema.engines
        USING (engine) WHERE table_schema = COALESCE(%s, DATABASE()) AND table_name = %s
        AND transactions = 'NO'"""
    if engine := connection.exec_driver_sql(query, (table.schema, table.name)).scalar():
        raise InputError(
            f"readers of a {engine} table would see half an export: "
            f"run ALTER TABLE {table.name} ENGINE = InnoDB"
        )


def _values(column: pa.Array) -> list[Any]:
    plain = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    if pa.types.is_list(plain.type):
        return [None if each is None else json.dumps(each) for each in plain.to_pylist()]
    return listed(plain)


def _copy(connection: "Connection", table: "Table", rows: list[tuple[Any, ...]]) -> None:
    storable = [row for row in rows if "\0" not in row[0] and "\0" not in row[1]]
    if left_out := len(rows) - len(storable):
        _log.warning("left out %d rows: PostgreSQL cannot store an id that holds NUL", left_out)
    if len(table.columns) > 4:  # Titles and fields only lose the character.
        storable = [
            tuple(v.replace("\0", "") if isinstance(v, str) else v for v in r) for r in storable
        ]
    names = connection.dialect.identifier_preparer
    columns = ", ".join(map(names.format_column, table.columns))
    statement = f"COPY {names.format_table(table)} ({columns}) FROM STDIN"
    with connection.connection.cursor().copy(statement) as copy:
        for row in storable:
            copy.write_row(row)


def _insert(connection: "Connection", table: "Table", rows: list[tuple[Any, ...]]) -> None:
    """Straight to the driver: SQLAlchemy's work on each row would take most of the time."""
    compiled, names = table.insert().compile(connection), table.columns.keys()
    values = rows if compiled.positional else [dict(zip(names, row, strict=True)) for row in rows]
    connection.exec_driver_sql(str(compiled), values)
