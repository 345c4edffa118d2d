"""The catalogue: each item's merged edits, and a feed that tells servers what has changed.

A hash holds the items. A sorted set holds the number of each item's last change, so the feed is
as large as the catalogue and never needs trimming. The head is the latest number.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct

from recsys.content.terms import EncodedItem, encode
from recsys.events.items import FIELDS, Item
from recsys.store import full
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import ranking as keys
from recsys.store.scripts import lua
from recsys.store.writes import Write, binary

_KEYS = (keys.CATALOGUE_HEAD, keys.CATALOGUE_ITEMS, keys.CATALOGUE_CHANGES)
#: Redis gives this many items at a time. A server takes in about this many bytes at once.
_PAGE, _BATCH_BYTES = 2000, 16 << 20


class _StoredItem(EncodedItem, frozen=True, gc=False):
    """A merged item, under the field names that Redis has."""

    time: float = msgspec.field(name="added")


class _HashValue(Struct, array_like=True, gc=False):
    """The time of each field follows the item, and is not read."""

    item: _StoredItem


_decode = msgspec.msgpack.Decoder(list[_HashValue]).decode


def writes(edits: Iterable[Item]) -> list[Write]:
    args: list[object] = []
    for edit in edits:
        values = edit.stated | encode(edit)
        properties = values.pop("properties", {})
        # The latest time wins, so negating it keeps the earliest `added`.
        times = dict.fromkeys(values, edit.time) | {"added": -edit.time}
        values |= {"id": edit.id, "added": edit.time}
        entry = [values, times]
        if kept := {name: value for name, value in properties.items() if value is not None}:
            values["properties"] = kept
        if edit.replace_properties:
            times["properties"] = edit.time
        elif properties:
            entry.append(dict.fromkeys(properties, edit.time))
        args += edit.id, binary(msgspec.msgpack.encode(entry))
    return [Write("catalogue", _KEYS, args)]


def apply(store: Store, edits: Iterable[Item], *, even_if_full: bool = False) -> None:
    """Write logged edits ahead of the job, whose own write then changes nothing."""
    (write,) = writes(edits)
    if write.args:
        script = full.EVEN_IF_FULL * even_if_full + lua(
            "prelude", "ops/catalogue", "edit_catalogue"
        )
        with translate_errors():
            store.client.eval(
                script, 3, *map(store.name, _KEYS), msgspec.msgpack.encode(write.args)
            )


def read(store: Store, id: str) -> Item | None:
    with translate_errors():
        packed = store.client.hget(store.name(keys.CATALOGUE_ITEMS), id)
    return msgspec.msgpack.decode(packed, type=_HashValue).item if packed else None


@translate_errors()
def last_edits(store: Store, ids: Sequence[str]) -> dict[str, Item]:
    """Of each known item: `hidden` and `expires`, with the time of its latest edit of any field."""
    found = {}
    for id, packed in zip(
        ids, store.client.hmget(store.name(keys.CATALOGUE_ITEMS), ids), strict=True
    ):
        if packed:
            values, *times = msgspec.msgpack.decode(packed)
            latest = max(values["added"], *(at for each in times for at in each.values()))
            found[id] = Item(id, latest, expires=values.get("expires"), hidden=values.get("hidden"))
    return found


@translate_errors()
def edits_after(store: Store, ids: Sequence[str], time: float) -> list[Item]:
    """Of each known item, as one edit: the fields and properties that were last set after then."""
    edits = []
    for packed in filter(None, store.client.hmget(store.name(keys.CATALOGUE_ITEMS), ids)):
        values, times, *by_property = msgspec.msgpack.decode(packed)
        later = {name for name, at in times.items() if at > time}
        edit = {name: values[name] for name in FIELDS.keys() & values.keys() & later}
        edit["replace_properties"] = "properties" in later
        if "properties" not in later:
            names = [name for each in by_property for name, at in each.items() if at > time]
            edit["properties"] = {name: values.get("properties", {}).get(name) for name in names}
        edits.append(msgspec.convert(edit | {"id": values["id"], "time": time}, Item))
    return edits


@translate_errors()
def epoch(store: Store) -> bytes:
    """A value that changes whenever Redis has lost the catalogue."""
    name = store.name(keys.CATALOGUE_EPOCH)
    while not (found := store.client.get(name)):
        full.write(store, "SET", name, secrets.token_hex(8), "NX")
    return bytes(found)


@translate_errors()
def extent(store: Store) -> tuple[int, int]:
    """How many items there are, and the head."""
    head, items, _ = map(store.name, _KEYS)
    return store.client.hlen(items), int(store.client.get(head) or 0)


def changes(store: Store, after: int) -> Iterator[tuple[list[Item], int]]:
    """Batches of the items that changed after that number, each with its last number."""
    names, count = list(map(store.name, _KEYS[1:])), _PAGE
    while count == _PAGE:
        items: list[Item] = []
        size = 0
        while count == _PAGE and size < _BATCH_BYTES:
            with translate_errors():
                count, last, packed = store.client.eval(
                    lua("read_catalogue"), 2, *names, after, _PAGE
                )
            items += [each.item for each in _decode(packed)]
            after, size = int(float(last)), size + len(packed)
        yield items, after
