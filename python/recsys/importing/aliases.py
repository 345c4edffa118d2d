"""Other names of imported items: orders often name a SKU, a variant or a title, and not the id."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.importing.fingerprint import Hashes, text_hashes
from recsys.tables.cells import listed
from recsys.tables.table import BATCH_ROWS

#: For each field of an event's row, the kinds of name that it may hold, likeliest first.
_KINDS = {"item": ("id", "variant", "sku"), "sku": ("sku", "id"), "title": ("title",)}
_AMONG = "IN (SELECT value FROM json_each(:names))"
#: Shops name an order's line as in `Wool Hat - Red / S`.
_BEFORE_OPTIONS = " - "


class Aliases:
    """True once a catalogue has been imported."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database, self._run = database, database.execute

    def __bool__(self) -> bool:
        return self._run("SELECT 1 FROM items LIMIT 1").fetchone() is not None

    def add(self, aliases: Iterable[tuple[str, str, str]]) -> None:
        """Take (kind, name, item). A title that two items share stands for neither."""
        self._database.executemany(
            """INSERT INTO aliases VALUES (?, ?, ?) ON CONFLICT DO UPDATE
            SET item = iif(kind = 'title' AND item IS NOT ?3, NULL, ?3)""",
            aliases,
        )

    def can_rename(self, fields: Collection[str]) -> bool:
        """Whether `resolve` may give a row with these fields another id than that in `item`."""
        query = "SELECT 1 FROM aliases WHERE kind IN ('variant', 'sku') LIMIT 1"
        return bool(self._run(query).fetchone() if [*fields] == ["item"] else self)

    def resolve(self, columns: Mapping[str, pa.Array]) -> pa.Array:
        """For each row, the id of the item that one of these fields names, or else null."""
        found = []
        for field, values in columns.items():
            encoded = values.dictionary_encode()
            names = listed(encoded.dictionary)
            ids = self._titled(names) if field == "title" else self._find(names, _KINDS[field])
            found.append(pa.array(map(ids.get, names), pa.string()).take(encoded.indices))
        return pc.coalesce(*found)

    def ids(self) -> Hashes:
        """The hashes of the imported items' ids."""
        return _hashed(self._run("SELECT id FROM items"))

    def other_names(self) -> Hashes:
        """The hashes of the aliases that are no item's id."""
        return _hashed(self._run("SELECT name FROM aliases EXCEPT SELECT id FROM items"))

    def _titled(self, names: list[str]) -> dict[str, str]:
        found = self._find([title for name in names for title in _titles(name)], ("title", "id"))
        best = ((name, next(filter(found.__contains__, _titles(name)), None)) for name in names)
        return {name: found[title] for name, title in best if title}

    def _find(self, names: list[str], kinds: Iterable[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        for kind in kinds:
            query = f"SELECT name, item FROM aliases WHERE kind = :kind AND name {_AMONG}"
            query = f"SELECT id, id FROM items WHERE id {_AMONG}" if kind == "id" else query
            left = msgspec.json.encode([name for name in names if name not in found]).decode()
            found.update(row for row in self._run(query, {"kind": kind, "names": left}) if row[1])
        return found


def _titles(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(_BEFORE_OPTIONS)[0]


def _hashed(rows: sqlite3.Cursor) -> Hashes:
    batches = iter(lambda: [name for (name,) in rows.fetchmany(BATCH_ROWS)], [])
    return np.concatenate([np.zeros(0, np.int64), *(text_hashes(pa.array(b)) for b in batches)])
