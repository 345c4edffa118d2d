"""The catalogue's fields and properties as columns by row, for filters to read.

A column is built when a request first names it, and every edit then updates it. A property that
is only displayed, such as a URL, never takes one.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from recsys import mapped
from recsys.events.properties import TYPES, Type, Value, commonest_type
from recsys.serve.state.item_rows import ItemRows, Mask, Rows, grown
from recsys.serve.state.packed_items import PackedItem, PackedItems

#: Some rows, or all of them.
Selector = Rows | slice

#: A checkpoint holds the columns of the fields, and of this many of the commonest properties.
_STORED = 32
#: A property of one of these names is hidden from filters by the item's own field.
_FIELDS = {"id": Type.TEXT, "title": Type.TEXT, "tags": Type.LIST, "channels": Type.LIST}
_FIELDS |= {"published": Type.TIME}


class Column:
    """Numbers, booleans (0 or 1) or times (Unix seconds) as doubles. NaN is null."""

    def __init__(self, type: Type, size: int) -> None:
        self.type = type
        self.data: NDArray[Any] = np.full(size, np.nan)

    def grow(self, size: int) -> None:
        self.data = grown(self.data, size, np.nan)

    def set(self, rows: Rows, values: list[Any]) -> None:
        self.data[rows] = values

    def read(self, rows: Selector) -> NDArray[Any]:
        return self.data[rows]

    def value(self, row: int) -> Any:
        return None if np.isnan(number := self.data[row]) else float(number)

    def is_null(self, rows: Selector) -> Mask:
        null: Mask = np.isnan(self.data[rows])
        return null

    def is_in(self, rows: Selector, values: Collection[Any]) -> Mask:
        data = self.data[rows]
        found: Mask = data == next(iter(values)) if len(values) == 1 else np.isin(data, [*values])
        return found

    def dump(self) -> Any:
        return self.type, self.data

    def restore(self, dumped: Any) -> bool:
        """Fill a new column from `dump`, if that can be used."""
        if dumped[0] == self.type:
            data = dumped[1][: len(self.data)]
            self.data[: len(data)] = data
        return bool(dumped[0] == self.type)


class CodedColumn(Column):
    """Text, or lists of text, as positions in a dictionary. Position 0 is null."""

    def __init__(self, type: Type, size: int, default: object = None) -> None:
        self.type = type
        self.dictionary: list[Any] = [None]
        self._codes: dict[Any, int] = {None: 0}
        #: The codes of the lists that hold each text.
        self._lists: defaultdict[str, list[int]] = defaultdict(list)
        self._default = self._code(default)
        self.data = np.full(size, self._default, np.int32)

    def grow(self, size: int) -> None:
        self.data = grown(self.data, size, self._default)

    def set(self, rows: Rows, values: list[Any]) -> None:
        self.data[rows] = list(map(self._code, values))

    def read(self, rows: Selector) -> NDArray[Any]:
        """The values as objects, with None for null."""
        return np.fromiter(map(self.dictionary.__getitem__, self.data[rows].tolist()), object)

    def value(self, row: int) -> Any:
        return self.dictionary[self.data[row]]

    def is_null(self, rows: Selector) -> Mask:
        null: Mask = self.data[rows] == 0
        return null

    def is_in(self, rows: Selector, values: Collection[Any]) -> Mask:
        return super().is_in(rows, [self._codes.get(value, -1) for value in values])

    def contains(self, rows: Selector, text: str) -> Mask:
        codes, holders = self.data[rows], self._lists.get(text, [])
        if 4 * len(codes) < len(holders):
            return np.array([text in (self.dictionary[c] or ()) for c in codes.tolist()], bool)
        table = np.zeros(len(self.dictionary), bool)
        table[holders] = True
        return table.take(codes)

    def dump(self) -> Any:
        return *super().dump(), len(self.dictionary), mapped.packed(self.dictionary)

    def restore(self, dumped: Any) -> bool:
        # A dictionary that is longer than the column holds values that have been replaced.
        if dumped[0] != self.type or dumped[2] > len(self.data):
            return False
        for value in msgspec.msgpack.decode(dumped[3], type=list[str | tuple[str, ...] | None]):
            self._code(value)
        return super().restore(dumped)

    def _code(self, value: Any) -> int:
        if (code := self._codes.get(value)) is None:
            code = self._codes[value] = len(self.dictionary)
            self.dictionary.append(value)
            for text in value if self.type is Type.LIST else ():
                self._lists[text].append(code)
        return code


class Columns:
    """A property has the type that most items give it. A value of another type reads as null."""

    def __init__(self, items: ItemRows, by_row: PackedItems) -> None:
        self._items, self._by_row = items, by_row
        self._counts: Counter[tuple[str, type]] = Counter()
        #: The fields, and every property that some item has.
        self.types = dict(_FIELDS)
        self.built: dict[str, Column] = {}
        #: Rises when a column is dropped. What was compiled or computed from it is then void.
        self.version = 0
        #: The checkpoint's columns, by name.
        self._stored: dict[str, Any] = {}

    def find(self, name: str) -> Column | None:
        """The column of this name or, as in SQL, of this name in another case."""
        if name not in self.types:
            alike = (each for each in self.types if each.lower() == name.lower())
            if not (name := min(alike, default="")):
                return None
        if name not in self.built:
            self.built[name] = self._build(name, self.types[name])
        return self.built[name]

    def for_ids(self, ids: Sequence[str]) -> tuple["Columns", Rows]:
        """Columns of the same types for items of which nothing is known, and their rows."""
        items = ItemRows()
        columns = Columns(items, PackedItems())
        columns.types = self.types
        return columns, items.add(ids)

    def grow(self) -> None:
        for column in self.built.values():
            column.grow(len(self._items.tie_breaker))

    def add_ids(self, rows: range) -> None:
        if column := self.built.get("id"):
            column.set(np.array(rows, np.intp), self._items.ids[rows.start : rows.stop])

    def edit(self, rows: Rows, old: Iterable[PackedItem], new: Sequence[PackedItem]) -> None:
        """`old` are the items that `new`, at these rows, replace."""
        before, after = _count_types(old), _count_types(new)
        if before != after:
            self._counts.update(after)
            self._counts.subtract(before)
            for name in {name for name, _ in before + after} - _FIELDS.keys():
                self._retype(name)
        for name, column in list(self.built.items()):
            if name != "id":
                column.set(rows, _values(name, column.type, new))
            # Values that have been replaced stay in a dictionary until it is built again.
            if isinstance(column, CodedColumn) and len(column.dictionary) > 2 * len(column.data):
                self._drop(name)

    def dump(self) -> Any:
        items: Counter[str] = Counter()
        for (name, _), count in self._counts.items():
            items[name] += count
        names = {*_FIELDS, *dict((+items).most_common(_STORED))} - {"id"}
        counts = [(name, kind.__name__, count) for (name, kind), count in self._counts.items()]
        return counts, {name: self._build(name, self.types[name]).dump() for name in names}

    def restore(self, dumped: Any) -> None:
        (counts, self._stored), kinds = dumped, {kind.__name__: kind for kind in TYPES}
        self._counts = Counter({(name, kinds[kind]): count for name, kind, count in counts})
        for name in {name for name, _ in self._counts} - _FIELDS.keys():
            self._retype(name)

    def _retype(self, name: str) -> None:
        commonest = commonest_type({kind: self._counts[name, kind] for kind in TYPES})
        if self.types.pop(name, None) is not commonest:
            self._drop(name)
        if commonest:
            self.types[name] = commonest

    def _drop(self, name: str) -> None:
        if self.built.pop(name, None):
            self.version += 1

    def _build(self, name: str, type: Type) -> Column:
        size, ids = len(self._items.tie_breaker), self._items.ids
        if type in (Type.TEXT, Type.LIST):
            column: Column = CodedColumn(type, size, () if name in ("tags", "channels") else None)
        else:
            column = Column(type, size)
        if name == "id":
            column.set(np.arange(1, len(ids)), ids[1:])
        else:
            restored = name in self._stored and column.restore(self._stored[name])
            items = self._by_row.edited if restored else self._by_row.all()
            column.set(np.fromiter(items, np.intp), _values(name, type, items.values()))
        return column


def _count_types(items: Iterable[PackedItem]) -> Counter[tuple[str, type]]:
    each = filter(None, map(PackedItem.unpacked_properties, items))
    # Most items have the same names and types, and are cheaper to count as a whole.
    shapes = Counter((*properties, *map(type, properties.values())) for properties in each)
    counts: Counter[Any] = Counter()
    for shape, count in shapes.items():
        for name_and_type in zip(shape, shape[len(shape) // 2 :], strict=False):
            counts[name_and_type] += count
    return counts


def _values(name: str, wanted: Type, items: Iterable[PackedItem]) -> list[Any]:
    if name == "published":
        return [item.published for item in items]
    if name in _FIELDS:
        empty = () if wanted is Type.LIST else None
        return [getattr(item, name) or empty for item in items]
    values = map(_property_reader(name), items)
    return [value if TYPES.get(type(value)) is wanted else None for value in values]


@lru_cache(256)
def _property_reader(name: str) -> Callable[[PackedItem], Value | None]:
    """Decodes one property and skips the others."""
    field: Any = ("value", Value | None, None)
    one = msgspec.defstruct("One", [field], rename={"value": name}, gc=False)
    decode: Any = msgspec.msgpack.Decoder(one).decode
    return lambda item: decode(item.packed).value
