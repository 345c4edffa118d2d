"""Merging the rows of all an import's sources into one row for each item, on disk."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from recsys.events.items import MAX_LABELS
from recsys.importing.item_columns import Row, Rules
from recsys.importing.item_state import ALIASES
from recsys.importing.property_columns import PREFIX
from recsys.tables.names import ITEMS, plain, plains

#: A variant names its parent as `id:100`, or by its SKU. Parents come first.
_GROUPED = """SELECT coalesce(
        (SELECT id FROM rows p WHERE p.id = replace(r.parent, 'id:', '') AND r.parent LIKE 'id:%'),
        (SELECT id FROM rows p WHERE p.sku = r.parent), id) AS item, source, fields
    FROM rows r ORDER BY item, parent IS NOT NULL, rowid"""


class StagedItems:
    def __init__(self) -> None:
        self._database = sqlite3.connect("")  # SQLite deletes it however the process ends.
        self._database.execute("CREATE TABLE rows (id TEXT, sku TEXT, parent TEXT, source, fields)")
        self._rules: dict[int, Rules] = {}
        #: The titles, by id, of the items that `merged` has hidden as postage or fees.
        self.charges: dict[str, str] = {}

    def add(self, source: int, rules: Rules, rows: Iterable[Row]) -> None:
        self._rules[source] = rules
        self._database.executemany(
            "INSERT INTO rows VALUES (?, ?, ?, ?, ?)",
            ((r["id"], r.get("sku"), r.pop("parent", None), source, _encode(r)) for r in rows),
        )

    def discard(self, source: int) -> None:
        self._database.execute("DELETE FROM rows WHERE source = ?", [source])

    def merged(self) -> Iterator[tuple[int, Row]]:
        """Each item's row in the order of their ids, with the last source that holds it."""
        for column in ("id", "sku"):
            self._database.execute(f"CREATE INDEX by_{column} ON rows ({column})")
        for id, group in groupby(self._database.execute(_GROUPED), itemgetter(0)):
            rows = [(source, msgspec.json.decode(stored)) for _, source, stored in group]
            yield rows[-1][0], self._item(id, rows)

    def _item(self, id: str, rows: list[tuple[int, Row]]) -> Row:
        item: Row = {}
        aliases: dict[tuple[str, str], None] = {}
        titles: dict[str, int] = {}
        for source, row in rows:
            rules, variant, sku = self._rules[source], row.pop("id"), row.pop("sku", None)
            if variant != id:  # Its flags and its title are its own.
                row = {name: value for name, value in row.items() if name.startswith(PREFIX)}
                aliases["variant", variant] = None
            if sku not in (id, None):
                aliases["sku", sku] = None
            if item or rules.collected or rules.format.variants:
                _merge(item, row, rules)
            else:
                item = row
            if rules.of_events and (title := row.get("title")):
                titles[title] = titles.get(title, 0) + 1
        if titles:
            item["title"] = max(titles, key=titles.__getitem__)
            of_orders = all(self._rules[source].of_orders for source, _ in rows)
            if of_orders and item.get("hidden") is None and _is_charge(item["title"]):
                item["hidden"], self.charges[id] = True, item["title"]
        if item.get("title"):
            aliases["title", item["title"]] = None
        return {"id": id, **item, ALIASES: list(map(list, aliases))}

    def close(self) -> None:
        self._database.close()


_encode = msgspec.json.encode


def _is_charge(title: str) -> bool:
    """`Postage` and `Bank Charges` are. `Postage stamp album` and `Baby carriage` are products."""
    words = title.split()
    return plain(title) in plains(ITEMS.words["charge"]) or (
        0 < len(words) <= 3 and plain(words[-1]) in plains(ITEMS.words["charge_ending"])
    )


def _merge(item: Row, row: Row, rules: Rules) -> None:
    """An empty cell wipes nothing. The later row wins, unless the rules say otherwise."""
    form = rules.format
    for name, new in row.items():
        old: Any = item.get(name)
        column = (
            plain(name.removeprefix(PREFIX)) if form.variants and name.startswith(PREFIX) else ""
        )
        numbers = isinstance(old, int | float) and isinstance(new, int | float)
        if new is None:
            new = old
        elif name in rules.collected or column in plains(form.listed):
            both = [*(old if isinstance(old, list) else ()), *(new if type(new) is list else [new])]
            new = list(dict.fromkeys(map(str, both)))[:MAX_LABELS]
        elif numbers and column in plains(form.lowest):
            new = min(old, new)
        elif numbers and column in plains(form.summed):
            new = int(total) if (total := old + new) % 1 == 0 else total
        elif form.variants and old is not None:
            new = old
        item[name] = new
