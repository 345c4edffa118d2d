"""Items and lists as the console shows them: with titles, images and reasons."""

import time

from msgspec import Struct

from recsys.serve.blend import SOURCE_OF
from recsys.serve.recommender import Recommender
from recsys.serve.replies import Because, Page


class Card(Struct, frozen=True):
    id: str
    title: str | None = None
    #: The property `image`, if it is an http(s) URL.
    image: str | None = None
    #: Why no list shows it: hidden, expired, unpublished or deleted.
    absent: str | None = None


class Pick(Struct, frozen=True):
    item: Card
    source: str
    because: Because | None
    #: Each source's part of the score.
    parts: dict[str, float]


class KeptOff(Struct, frozen=True):
    item: Card
    reason: str
    term: str | None


class Explained(Struct, frozen=True):
    picks: list[Pick]
    removed: list[KeptOff]
    model: str | None
    variant: str | None
    degraded: bool


def card(recommender: Recommender, id: str) -> Card:
    """Give it a `batch` view, or each card costs a trip to Redis."""
    if (item := recommender.item(id, content=False)) is None:
        return Card(id)
    image = str((item.properties or {}).get("image"))
    return Card(
        id,
        item.title or None,
        image if image.lower().startswith(("http://", "https://")) else None,
        "deleted" if item.deleted else item.why_not_visible(time.time()),
    )


def explained(recommender: Recommender, page: Page) -> Explained:
    picks = []
    for each in page.items:
        parts: dict[str, float] = {}
        for signal, part in (each.why or {}).items():
            source = SOURCE_OF.get(signal, signal)
            parts[source] = parts.get(source, 0) + part
        picks.append(Pick(card(recommender, each.id), each.source, each.because, parts))
    removed = [KeptOff(card(recommender, r.id), r.reason, r.term) for r in page.removed or ()]
    return Explained(picks, removed, page.model, page.variant, page.degraded)
