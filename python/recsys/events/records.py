"""The records that logs carry. Ids are text and times are Unix seconds."""

from msgspec import Struct

DEFAULT_CHANNEL = "default"


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that a user did with one item, or one item that they were shown."""

    user: str
    item: str
    time: float
    action: str = "click"
    channel: str = DEFAULT_CHANNEL
    value: float | None = None
    id: str | None = None
    request_id: str | None = None
    variant: str | None = None


class Item(Struct, frozen=True, omit_defaults=True):
    """An edit of the catalogue, made at `time`. A field that is None keeps its value."""

    id: str
    time: float
    title: str | None = None
    channels: tuple[str, ...] | None = None
    tags: tuple[str, ...] | None = None
    published: float | None = None
    expires: float | None = None
    hidden: bool | None = None
