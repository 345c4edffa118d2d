"""What `Recommender` answers. Encoded as JSON, these are the API's replies."""

from msgspec import Struct


class Recommendation(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    score: float
    #: What did most to put the item here: embedding, rules, trending, tags, hot, new or popular.
    source: str
    title: str | None = None
    #: With `explain`: each signal's part of the score.
    why: dict[str, float] | None = None


class Removal(Struct, frozen=True):
    id: str
    #: seen, hidden, expired, unpublished, channel, tag, excluded, earlier_page, max_per_tag or
    #: max_per_channel.
    reason: str


class Page(Struct, frozen=True, omit_defaults=True):
    items: list[Recommendation]
    #: Pass it back for the next page. None on the last.
    cursor: str | None
    request_id: str
    model: str | None
    variant: str | None
    #: Redis or a source failed, so the list is less personal and may hold seen items.
    degraded: bool = False
    #: With `explain`: the items that filters kept off this page.
    removed: list[Removal] | None = None


class HistoryItem(Struct, frozen=True, omit_defaults=True):
    """One action of a user's on the item `id`."""

    id: str
    action: str
    time: float
    value: float | None = None
    title: str | None = None


class History(Struct, frozen=True):
    #: Newest first.
    items: list[HistoryItem]
    #: The tags that they favour, strongest first.
    interests: dict[str, float]
    #: Pass it back for older actions. None on the last page.
    cursor: str | None
