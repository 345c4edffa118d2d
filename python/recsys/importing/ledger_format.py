"""The import ledger's tables. A new ledger is made in format 1 and migrated, as an old one is."""

import sqlite3
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import msgspec

from recsys.errors import LogError

FORMAT_VERSION = 2

_FORMAT_1 = (
    "CREATE TABLE imports (id INTEGER PRIMARY KEY, place TEXT, opening INT, first INT, last INT)",
    "CREATE TABLE chunks (id INTEGER PRIMARY KEY, import INT, hashes BLOB)",
    "CREATE INDEX chunks_by_import ON chunks (import)",
    "CREATE TABLE unsettled (chunk INT, position INT, times BLOB)",
    "CREATE TABLE known (scope TEXT, key TEXT, value BLOB, PRIMARY KEY (scope, key)) WITHOUT ROWID",
)
#: Sets of offsets and of row ids are packed by `ranges`.
_FORMAT_2 = (
    # One file or table of events, and the hashes of its first row and of the first and last added.
    "ALTER TABLE imports RENAME TO sources",
    "ALTER TABLE sources ADD import INT",
    "UPDATE sources SET import = id",
    # A chunk of item edits has no source. One from format 1 has no offsets.
    "ALTER TABLE chunks RENAME import TO source",
    "ALTER TABLE chunks ADD partition TEXT",
    "ALTER TABLE chunks ADD offsets BLOB",
    # `items` is the ids of its `item_rows`, or for events the hashes of their items.
    """CREATE TABLE imports (id INTEGER PRIMARY KEY, kind TEXT, source TEXT, time REAL,
        state TEXT, rows INT DEFAULT 0, digest TEXT, sync INT DEFAULT 0, items BLOB)""",
    """INSERT INTO imports (id, kind, source, state, rows) SELECT id, 'events', place, 'done',
        (SELECT total(length(hashes)) / 8 FROM chunks WHERE source = sources.id) FROM sources""",
    # The events that a source holds too, and that an earlier one added.
    "CREATE TABLE shared (source INT, partition TEXT, offsets BLOB)",
    # What an undo has yet to drop.
    "CREATE TABLE dropped (partition TEXT, offsets BLOB)",
    # `item_state` describes these four.
    # Items come in the order of their ids, so an index that starts with them is written in order.
    """CREATE TABLE item_rows (id INTEGER PRIMARY KEY, item TEXT, digest BLOB, fields BLOB,
        UNIQUE (item, digest))""",
    "CREATE TABLE items (id TEXT PRIMARY KEY, fields BLOB, base BLOB)",
    "CREATE TABLE aliases (kind, name, item, PRIMARY KEY (kind, name)) WITHOUT ROWID",
    "CREATE TABLE outbox (id INTEGER PRIMARY KEY, times BLOB, lines BLOB)",
)


def version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def migrate(database: sqlite3.Connection, path: Path) -> None:
    if (found := version(database)) > FORMAT_VERSION:
        raise LogError(f"{path} has format {found}; upgrade recsys to read it")
    if found < FORMAT_VERSION:
        with database:
            database.execute("BEGIN")
            for statement in (*(() if found else _FORMAT_1), *_FORMAT_2):
                database.execute(statement)
            _move_items(database)
            database.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _move_items(database: sqlite3.Connection) -> None:
    """Format 1 kept an item once for each set of columns, and not the import that brought it."""
    imported = "FROM known WHERE scope LIKE 'items%'"
    rows = database.execute(f"SELECT key, value {imported} AND length(value) ORDER BY key")
    for id, versions in groupby(rows, itemgetter(0)):
        said = (msgspec.json.decode(value) for _, value in versions)
        fields = {name: (v, 0.0) for each in said for name, v in each.items() if name != "time"}
        stored = msgspec.json.encode(fields)
        database.execute("INSERT INTO items VALUES (?, ?, ?)", [id, stored, stored])
    database.execute(f"DELETE {imported}")
