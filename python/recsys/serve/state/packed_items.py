"""The catalogue's items by row, in the compact form in which a server keeps them."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from recsys.content.terms import terms
from recsys.events.items import Item
from recsys.events.properties import Properties

_unpack = msgspec.msgpack.Decoder(Properties).decode
_NO_PROPERTIES = msgspec.msgpack.encode({})


class PackedItem(Item, frozen=True, array_like=True, gc=False):
    """A merged item as a server keeps it: no text or vector, and the properties as msgpack."""

    packed: bytes = _NO_PROPERTIES
    #: Of its title, text and tags.
    terms: bytes = b""

    @classmethod
    def of(cls, item: Item) -> "PackedItem":
        if isinstance(item, cls):
            return item
        packed = msgspec.msgpack.encode(item.properties) if item.properties else _NO_PROPERTIES
        fields = item.title, item.channels, item.tags, item.published, item.expires, item.hidden
        return cls(item.id, item.time, *fields, packed=packed, terms=terms(item))

    def same_fields(self, other: "PackedItem | None") -> bool:
        """Whether they differ in nothing but their properties and text."""
        return other is not None and structs.astuple(self)[:-2] == structs.astuple(other)[:-2]

    def unpacked_properties(self) -> Properties:
        return _unpack(self.packed)

    def unpacked(self) -> Item:
        item = Item(*structs.astuple(self)[:-2])
        return structs.replace(item, properties=self.unpacked_properties() or None)


class _Titled(msgspec.Struct, array_like=True, gc=False):
    """The start of a `PackedItem`."""

    id: str
    time: float
    title: str | None = None


_decode = msgspec.msgpack.Decoder(PackedItem).decode
_decode_title = msgspec.msgpack.Decoder(_Titled).decode


class PackedItems(Mapping[int, PackedItem]):
    """The items of a checkpoint stay in its file, as the first rows, and are decoded when read."""

    def __init__(self) -> None:
        #: The items that differ from the checkpoint's, in the order of their last edits.
        self.edited: dict[int, PackedItem] = {}
        # Row `n` of the checkpoint ends at `_ends[n]`. Row 0 is no item.
        self._data, self._ends = memoryview(b""), np.zeros(1, np.int64).data
        self._count = 0

    def title(self, row: int) -> str | None:
        return (item.title or None) if (item := self.get(row, None, _decode_title)) else None

    def get(self, row: int, default: Any = None, decode: Callable[[Any], Any] = _decode) -> Any:
        if item := self.edited.get(row):
            return item
        if 0 < row < len(ends := self._ends):
            return decode(self._data[ends[row - 1] : ends[row]])
        return default

    def __getitem__(self, row: int) -> PackedItem:
        item: PackedItem | None = self.get(row)
        if item is None:
            raise KeyError(row)
        return item

    def __iter__(self) -> Iterator[int]:
        stored = len(self._ends)
        return chain(range(1, stored), (row for row in self.edited if row >= stored))

    def __len__(self) -> int:
        return self._count

    def all(self) -> Mapping[int, PackedItem]:
        """The same items, in a form that is quicker to go through if there is no checkpoint."""
        return self if len(self._ends) > 1 else self.edited

    def put(self, rows: list[int], items: list[PackedItem]) -> None:
        stored = len(self._ends)
        self._count += sum(row >= stored and row not in self.edited for row in rows)
        self.edited.update(zip(rows, items, strict=True))

    def move_to_end(self, rows: list[int]) -> None:
        self.edited.update({row: self.edited.pop(row) for row in rows})

    def dump(self) -> Any:
        """Every row but 0 must have an item."""
        encode, data, ends = msgspec.msgpack.Encoder().encode_into, bytearray(), [0]
        for row in range(1, len(self) + 1):
            if item := self.edited.get(row):
                encode(item, data, -1)
            else:
                data += self._data[self._ends[row - 1] : self._ends[row]]
            ends.append(len(data))
        return np.frombuffer(data, np.uint8), np.array(ends, np.int64)

    def restore(self, dumped: Any) -> None:
        self._data, self._ends = (array.data for array in dumped)
        self._count = len(self._ends) - 1
