"""The records that logs carry. Ids are text and times are Unix seconds."""

from msgspec import Struct
from msgspec.structs import fields

#: The action of an event that names none.
CLICK = "click"
DEFAULT_CHANNEL = "default"
#: An edit cannot remove a field, so this `expires` stands for none. Logs store it, and a larger
#: number would be read back as milliseconds.
NEVER = 1e11 - 1
#: An erased user's events keep a random id that starts with this, so that aggregates stay.
ERASED = "erased:"
#: How the ids start that we give to visitors without an account: the tracker's guests, and imported
#: rows that have only a session's number or an order.
ANONYMOUS = GUEST, SESSION, ORDER = "guest-", "session:", "order:"


class Event(Struct, frozen=True, omit_defaults=True, gc=False):
    """One thing that a user did with one item, or one item that they were shown.

    This is the only declaration of an event's fields. To add one, append it as `str | None` or
    `float | None`: logs, posts, imports, `[fields]`, the archive and SQL views all follow.
    """

    user: str
    item: str
    time: float
    action: str = CLICK
    channel: str = DEFAULT_CHANNEL
    value: float | None = None
    id: str | None = None
    request_id: str | None = None
    variant: str | None = None
    #: Purchases with one order id are a basket.
    order_id: str | None = None
    #: The saved request whose list the item was shown in.
    placement: str | None = None


class ShownList(Event, frozen=True, kw_only=True, gc=False):
    """The exposures of one list as a single record of a log. Readers get an `Event` an item."""

    item: str = ""
    items: list[str]


#: The fields that hold numbers. The others hold text.
NUMERIC_FIELDS = tuple(each.name for each in fields(Event) if each.type in (float, float | None))
#: The fields that are None unless an event gives them.
OPTIONAL_FIELDS = tuple(each.name for each in fields(Event) if each.default is None)
