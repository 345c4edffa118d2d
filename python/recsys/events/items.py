"""The item record: its fields, how edits merge, when it may be shown, and how it is decoded."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime, tzinfo
from math import inf
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import Meta, Struct, structs

from recsys.errors import InputError, plain_message
from recsys.events.chunks import (
    MAX_LINE_BYTES,
    UNREADABLE,
    Chunk,
    Decoded,
    decode_each,
    json_values,
)
from recsys.events.forms import Id, Number, check_numbers
from recsys.events.properties import Properties, Value, parse_properties
from recsys.events.records import DEFAULT_CHANNEL, NEVER
from recsys.events.times import field_time
from recsys.settings import Settings

MAX_TITLE_LENGTH, MAX_LABELS = 10_000, 1000
MAX_TEXT_LENGTH, MAX_VECTOR_LENGTH = 100_000, 4096
#: Logs, the archive and Redis store a deletion as `hidden` with this `expires`. The item has to
#: stay in the catalogue, or its clicks would bring it back.
_DELETED = NEVER - 1


class Item(Struct, frozen=True, omit_defaults=True, gc=False):
    """What is known of an item: one edit, made at `time`, or all its edits merged.

    A field that is None is not stated, so an edit leaves it as it was. A merged item has the time
    of its first edit.
    """

    id: str
    time: float
    title: str | None = None
    channels: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None
    published: float | None = None
    #: As it is stored. Read `expiry`.
    expires: float | None = None
    hidden: bool | None = None
    #: A description or body, and the site's own content embedding.
    text: str | None = None
    vector: tuple[float, ...] | None = None
    #: An edit changes these one by one, and None removes one. A merged item holds no None.
    properties: Properties | None = None
    #: Whether this edit also removes every property that it does not name.
    replace_properties: bool | None = None

    @property
    def stated(self) -> dict[str, Any]:
        return {name: value for name in FIELDS if (value := getattr(self, name)) is not None}

    @property
    def expiry(self) -> float | None:
        return None if self.expires is None or self.expires >= _DELETED else self.expires

    @property
    def deleted(self) -> bool:
        return bool(self.hidden) and self.expires == _DELETED

    @property
    def only_visibility(self) -> bool:
        """Whether this edit only hides, shows or expires the item, which does not make it new."""
        if self.title is not None:  # Most edits, at a tenth of the cost.
            return False
        stated = self.stated.keys()
        return bool(stated) and stated <= {"hidden", "expires"}

    @property
    def listed_in(self) -> tuple[str, ...]:
        """The channels whose new lists hold this item."""
        return self.channels or (DEFAULT_CHANNEL,)

    def visible_period(self) -> tuple[float, float]:
        """The one rule for every list and export: it may be shown while start <= now < end."""
        end = -inf if self.hidden else self.expiry
        return -inf if self.published is None else self.published, inf if end is None else end

    def why_not_visible(self, now: float) -> str | None:
        start, end = self.visible_period()
        if now >= end:
            return "hidden" if self.hidden else "expired"
        return "unpublished" if now < start else None


class FieldKind(NamedTuple):
    """How a type of field appears outside the program."""

    accepted: Any
    replied: Any
    #: An edit cannot remove a field, so it stores this value to clear one.
    cleared: object


_TEXT = FieldKind(Annotated[str, Meta(max_length=MAX_TITLE_LENGTH)], str | None, "")
_LABELS = FieldKind(Annotated[list[Id], Meta(max_length=MAX_LABELS)], tuple[str, ...], ())
TIME = FieldKind(str | float, datetime | None, NEVER)
_VECTOR = FieldKind(
    Annotated[tuple[Number, ...], Meta(max_length=MAX_VECTOR_LENGTH)], tuple[float, ...] | None, ()
)
_KINDS: dict[object, FieldKind] = {
    tuple[float, ...] | None: _VECTOR,
    Properties | None: FieldKind(dict[str, Any], dict[str, Value], None),
    str | None: _TEXT,
    tuple[str, ...] | None: _LABELS,
    float | None: TIME,
    bool | None: FieldKind(bool, bool, False),
}
#: The fields that an edit may state. Decoding, storage and the API all follow this.
FIELDS = {
    field.name: _KINDS[field.type]
    for field in structs.fields(Item)
    if not field.required and field.name != "replace_properties"
} | {"text": _TEXT._replace(accepted=Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)])}
#: An edit with these values clears every field but `published`.
CLEARED = {name: kind.cleared for name, kind in FIELDS.items() if name != "published"}
CLEARED["replace_properties"] = True
#: An item as users write it in JSON.
ItemJson: Any = msgspec.defstruct(
    "ItemJson",
    [
        ("id", Id),
        *((name, kind.accepted | None, None) for name, kind in ({"time": TIME} | FIELDS).items()),
        ("replace_properties", bool | None, None),
    ],
)


def deletion(id: str, time: float) -> Item:
    return Item(id, time, expires=_DELETED, hidden=True)


def merge_edits(edits: Iterable[Item]) -> dict[str, Item]:
    """Each item by id, with the last stated value of each field. Give the edits oldest first."""
    items: dict[str, Item] = {}
    for edit in edits:
        earlier = items.get(edit.id)
        item = structs.replace(earlier, **edit.stated) if earlier else edit
        if edit.properties is not None or edit.replace_properties:
            kept = earlier.properties if earlier and not edit.replace_properties else None
            both = (kept or {}) | (edit.properties or {})
            properties: Properties = {name: v for name, v in both.items() if v is not None}
            item = structs.replace(item, properties=properties or None, replace_properties=None)
        items[edit.id] = item
    return items


def parse_item(
    record: object,
    zone: tzinfo,
    now: float,
    received: Callable[[], float] | None = None,
    ours: bool = False,
) -> Item:
    """The edit in one decoded JSON object. Raises InputError, naming the field.

    One of `ours` has been given its place in the order of edits already, and keeps its time.
    """
    try:
        written = msgspec.convert(record, ItemJson)
    except msgspec.ValidationError as error:
        raise InputError(plain_message(error)) from None
    check_numbers([written.id])
    fields = {"replace_properties": written.replace_properties or None}
    for name, kind in FIELDS.items():
        if (value := getattr(written, name)) is None:
            continue
        if kind is _LABELS:
            check_numbers(value)
            value = tuple(dict.fromkeys(map(str, value)))
        elif kind is TIME:
            value = None if value == "" else field_time(name, value, zone)
        elif name == "properties":
            value = parse_properties(value)
        fields[name] = value
    # An edit dated ahead of its arrival would override the takedowns that follow it.
    edited = inf if written.time is None else field_time("time", written.time, zone)
    return Item(
        id=str(written.id),
        time=edited if ours and edited < inf else min(edited, received() if received else now),
        **fields,
    )


def _unwrapped(record: Any) -> object:
    """`properties` may be a JSON string, as it is in the archive."""
    if isinstance(record, dict) and isinstance(written := record.get("properties"), str):
        record["properties"] = msgspec.json.decode(written)
    return record


_decode_ours = msgspec.json.Decoder(Item).decode


def decode_items(chunk: Chunk, settings: Settings) -> Decoded[list[Item]]:
    # What we have logged ourselves was checked and put in its stored form then.
    if chunk.canonical and 0 < max(map(len, chunk.lines), default=0) <= MAX_LINE_BYTES:
        with suppress(*UNREADABLE):
            edits = list(map(_decode_ours, chunk.lines))
            return Decoded(edits, chunk.offsets, max(edit.time for edit in edits))
    zone = settings.zone

    def parse(line: bytes, now: float, received: Callable[[], float]) -> list[Item]:
        if line.startswith((b"{", b"[")):
            return [
                parse_item(_unwrapped(record), zone, now, received, chunk.canonical)
                for record in json_values(line)
            ]
        parts = [part.strip() for part in line.decode().split(",")]
        if len(parts) != 2 or not all(parts):
            raise InputError("an article is `channel,item` or a JSON object")
        return [parse_item({"id": parts[1], "channels": parts[:1]}, zone, now, received)]

    return decode_each(chunk, parse)
