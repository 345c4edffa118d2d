"""The records that logs carry. Ids are text and times are Unix seconds."""

from msgspec import Struct

DEFAULT_CHANNEL = "default"
#: The action of an imported interest: its `item` is a tag, and its `value` the weight.
INTEREST = "tag_interest"
#: Actions that add nothing to an item's hot score.
UNCOUNTED = frozenset({"exposure", "read", INTEREST})
#: An edit cannot remove a field, so this `expires` stands for none. A larger number
#: would be read back from a log as milliseconds.
NEVER = 1e11 - 1
#: An erased user's events keep a random id that starts with this, so that aggregates stay.
ERASED = "erased:"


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
