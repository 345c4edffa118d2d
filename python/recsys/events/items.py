"""Decoding the catalogue's log: `channel,item` lines and items as JSON."""

import math
import time
from collections.abc import Callable
from datetime import tzinfo
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from recsys.errors import InputError, plain_message
from recsys.events.chunks import Chunk, Decoded, decode_each, json_values
from recsys.events.forms import Id, check_numbers
from recsys.events.records import DEFAULT_CHANNEL, NEVER
from recsys.events.times import field_time, past_time
from recsys.settings import Settings

MAX_TITLE_LENGTH, MAX_LABELS = 10_000, 1000
#: An edit cannot remove a field, so these values stand for none.
CLEARED = {"title": "", "channels": (), "tags": (), "expires": NEVER, "hidden": False}
_Ids = Annotated[list[Id], Meta(max_length=MAX_LABELS)]


class Item(Struct, frozen=True, omit_defaults=True, gc=False):
    """An edit of the catalogue, made at `time`. A field that is None keeps its value."""

    id: str
    time: float
    title: str | None = None
    channels: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None
    published: float | None = None
    expires: float | None = None
    hidden: bool | None = None

    @property
    def listed_in(self) -> tuple[str, ...]:
        """The channels whose new lists this edit reaches. A mere takedown publishes nothing."""
        described = self.title is not None or self.tags is not None or self.published is not None
        takedown = self.hidden is not None or self.expires is not None
        if self.channels is None and takedown and not described:
            return ()
        return self.channels or (DEFAULT_CHANNEL,)


class Written(Struct):
    id: Id
    time: str | float | None = None
    title: Annotated[str, Meta(max_length=MAX_TITLE_LENGTH)] | None = None
    channels: _Ids | None = None
    tags: _Ids | None = None
    published: str | float | None = None
    expires: str | float | None = None
    hidden: bool | None = None


def parse_item(record: object, zone: tzinfo, received: Callable[[], float]) -> Item:
    """The edit in one decoded JSON object. Raises InputError, naming the field."""
    try:
        item = msgspec.convert(record, Written)
    except msgspec.ValidationError as error:
        raise InputError(plain_message(error)) from None

    check_numbers([item.id, *(item.channels or ()), *(item.tags or ())])

    def moment(name: str, written: str | float | None) -> float | None:
        return None if written is None or written == "" else field_time(name, written, zone)

    def names(written: list[str | int] | None) -> tuple[str, ...] | None:
        return None if written is None else tuple(dict.fromkeys(map(str, written)))

    # An edit dated ahead of its arrival would override the takedowns that follow it.
    edited = math.inf if item.time is None else past_time("time", item.time, zone, time.time())
    return Item(
        str(item.id),
        min(edited, received()),
        item.title,
        names(item.channels),
        names(item.tags),
        moment("published", item.published),
        moment("expires", item.expires),
        item.hidden,
    )


def decode_items(chunk: Chunk, settings: Settings) -> Decoded[list[Item]]:
    zone = settings.zone

    def parse(line: bytes, received: Callable[[], float]) -> list[Item]:
        if line.startswith((b"{", b"[")):
            return [parse_item(record, zone, received) for record in json_values(line)]
        parts = [part.strip() for part in line.decode().split(",")]
        if len(parts) != 2 or not all(parts):
            raise InputError("an article is `channel,item` or a JSON object")
        return [parse_item({"id": parts[1], "channels": parts[:1]}, zone, received)]

    return decode_each(chunk, parse)
