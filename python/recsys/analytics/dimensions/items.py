"""The built-in dimension `items`: each item's id, title and properties.

It reads the items' logs and not Redis, so a view never meets a catalogue that is still filling.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Any

import pyarrow as pa

from recsys.events.items import Item, merge_edits
from recsys.events.properties import TYPES, Type, commonest_type
from recsys.logs.feed import Feed, replay
from recsys.logs.inputs import ARTICLES
from recsys.settings import Settings

NAME = "items"
#: Like other dimensions, it has no column that cannot be kept as text, and so no lists.
_ARROW = {Type.NUMBER: pa.float64(), Type.BOOLEAN: pa.bool_(), Type.TEXT: pa.string()}
_FIELDS = pa.schema([("id", pa.string()), ("title", pa.string())])


class ItemsDimension:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._feed = settings, Feed(ARTICLES, settings)
        self._cursor: dict[str, int] = {}
        #: Each item with its edits merged, and the time of the last of them.
        self._items: dict[str, Item] = {}
        self._edited: dict[str, float] = {}

    def whole(self) -> Any:
        self._catch_up()
        counts: defaultdict[str, Counter[type]] = defaultdict(Counter)
        for item in self._items.values():
            for name, value in (item.properties or {}).items():
                counts[name][type(value)] += 1
        types = {name: commonest_type(counts[name]) for name in sorted(counts.keys())}
        fields = [(name, _ARROW[type]) for name, type in types.items() if type in _ARROW]
        others = [field for field in fields if field[0] not in _FIELDS.names]
        return _table(list(self._items.values()), pa.schema([*_FIELDS, *others]))

    def fetched(self, ids: Iterable[str], wanted: Any) -> Any:
        """The `id` and the wanted columns of these items, as they are now."""
        self._catch_up()
        schema = pa.schema([_FIELDS[0], *(field for field in wanted if field.name != "id")])
        return _table([self._items[id] for id in ids if id in self._items], schema)

    def close(self) -> None:
        self._feed.close()

    def _catch_up(self) -> None:
        if all(end <= self._cursor.get(name, 0) for name, end in self._feed.scan_whole().items()):
            return
        edits: list[Item] = []
        cursor = dict(self._cursor)
        for partition, chunk, decoded in replay(ARTICLES, self._settings, self._cursor):
            edits += map(_needed, decoded.rows)
            cursor[partition] = chunk.end
        edits.sort(key=attrgetter("time"))
        if any(edit.time < self._edited.get(edit.id, edit.time) for edit in edits):
            # It came after a later edit, so its place is among those that were merged.
            self._cursor, self._items, self._edited = {}, {}, {}
            self._catch_up()
            return
        earlier = [self._items[id] for id in {edit.id for edit in edits} if id in self._items]
        self._items |= merge_edits([*earlier, *edits])
        self._edited |= {edit.id: edit.time for edit in edits}
        self._cursor = cursor


def _needed(edit: Item) -> Item:
    """With names in lower case, as every dimension has them."""
    properties = edit.properties and {name.lower(): v for name, v in edit.properties.items()}
    whole = edit.replace_properties
    return Item(edit.id, edit.time, edit.title, properties=properties, replace_properties=whole)


def _table(items: Sequence[Item], schema: Any) -> Any:
    def column(field: Any) -> list[Any]:
        if field.name in _FIELDS.names:
            return [getattr(item, field.name) or None for item in items]
        fitting = {kind for kind, type in TYPES.items() if _ARROW.get(type) == field.type}
        values = ((item.properties or {}).get(field.name) for item in items)
        return [value if type(value) in fitting else None for value in values]

    return pa.table(list(map(column, schema)), schema=schema)
