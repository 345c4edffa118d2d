"""The `[analytics]` section, and the `[dimensions.NAME]` tables."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

_Positive = Annotated[float, Meta(gt=0, le=1e6)]
#: A filter of this many members takes 600 MB at the least error rate.
MOST_BLOOM_MEMBERS = 250_000_000


class Analytics(Struct, frozen=True, forbid_unknown_fields=True):
    """Joins and distinct counts. Times here are event time."""

    #: The longest time between an order and its payment.
    order_days: _Positive = 7
    #: The longest time between an exposure and its click.
    click_minutes: _Positive = 60
    #: The longest time between a purchase event and its refund.
    refund_days: _Positive = 60
    #: How long after a period's end a view still tells new members from known ones.
    late_days: _Positive = 8
    #: How `dataflows.visitors` counts.
    visitors: Literal["exact", "hyperloglog", "bloom"] = "exact"
    #: The members that one period's Bloom filter is sized for, and its error rate when full.
    bloom_capacity: Annotated[int, Meta(ge=1, le=MOST_BLOOM_MEMBERS)] = 1_000_000
    bloom_error: Annotated[float, Meta(ge=0.0001, le=0.5)] = 0.01
    #: In an access log, the paths that are items. Its first group is the item; a group named
    #: `item` goes before that, and one named `channel` gives the channel.
    item_url: str | None = None

    def __post_init__(self) -> None:
        try:
            if self.item_url is not None and not re.compile(self.item_url).groups:
                raise re.error("no group marks the item, as in ^/article/(\\d+)")
        except re.error as error:
            raise ValueError(f"item_url is not a usable regular expression: {error}") from None


class Dimension(Struct, frozen=True, forbid_unknown_fields=True):
    """A table that views can join."""

    #: A file, or a database URL.
    source: str
    #: The database's table; the dimension's own name by default.
    table: str | None = None
    #: Fetch rows from the database as they are needed, instead of loading them all.
    on_demand: bool = False
    #: How long a row that has been read is taken to be current.
    refresh_seconds: Annotated[float, Meta(ge=0)] = 60
