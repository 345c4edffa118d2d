"""What `Recommender` answers. Encoded as JSON, these are the API's replies."""

from typing import Any

from msgspec import Struct

from recsys.events.properties import Properties


class Because(Struct, frozen=True, omit_defaults=True):
    """The item behind a recommendation, as in "because you bought X"."""

    id: str
    title: str | None = None
    #: The user's strongest action on it. None for an item that the request gave, as in a cart.
    action: str | None = None


class Recommendation(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    score: float
    #: The blend's source with the largest part of the score, or else hot, new, popular or pin.
    source: str
    title: str | None = None
    #: With `explain`: each signal's part of the score.
    why: dict[str, float] | None = None
    #: With `fields`: each of them, or None where the item lacks it.
    properties: Properties | None = None
    #: With `explain`: the user's item that did most for `source`, if it went by one.
    because: Because | None = None


class Removal(Struct, frozen=True, omit_defaults=True):
    id: str
    #: seen, not_seen, disliked, hidden, expired, unpublished, channel, tag, filter, excluded,
    #: earlier_page, distinct, max_per_tag, max_per_channel, max_shows, boost, pin,
    #: not_in_catalogue, or for a pin unknown.
    reason: str
    #: For `filter`: the first of its terms that the item fails.
    term: str | None = None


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

    def to_arrow(self) -> Any:
        """A row for each item: `id`, `title`, `score`, `source`, and a column for each field."""
        import pyarrow as pa

        types = {"id": "string", "title": "string", "score": "double", "source": "string"}
        columns = {
            name: pa.array([getattr(item, name) for item in self.items], type)
            for name, type in types.items()
        }
        properties = [item.properties or {} for item in self.items]
        for name in properties[0] if properties else ():
            values = [each.get(name) for each in properties]
            if len({float if type(v) is int else type(v) for v in values if v is not None}) > 1:
                values = [None if value is None else str(value) for value in values]
            columns[f"properties.{name}" if name in types else name] = pa.array(values)
        return pa.table(columns)

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets `polars.DataFrame(page)` and DuckDB read a page."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)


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

    @property
    def empty(self) -> bool:
        return not self.items and not self.interests
