"""The one way that every list is made: recall and rank, fill, filter, cut."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from msgspec import Struct

from recsys.events.records import DEFAULT_CHANNEL
from recsys.serve import fresh, lists
from recsys.serve.ask import Ask
from recsys.serve.blending import Entry, blended
from recsys.serve.replies import Removal
from recsys.serve.sources import embedding

#: A route: its entries for a request, best first. They may repeat, and need not pass the filters.
Route = Callable[[Ask], Iterable[Entry]]


class Cut(Struct, frozen=True):
    entries: list[Entry]
    #: Whether another page would hold anything.
    more: bool
    #: The items that a cap turned away.
    capped: list[Removal]


def personal(ask: Ask) -> Iterator[Entry]:
    """A user's list."""
    match ask.request.ranking.source:
        case "embedding":
            found = ask.attempt("embedding", embedding.alone, ask)
            ranked = lists.entries(found[0], found[1], "embedding") if found else iter(())
        case "trending":
            ranked = lists.trending(ask)
        case "hot" | "new" as name:
            ranked = lists.stored(ask, name, ask.request.filters.channel)
        case "rules" | "tags":
            ranked = blended(ask)
        case None:
            ranked = _with_fresh(ask, list(blended(ask)))
    return chain(ranked, lists.fill(ask))


def cut(ask: Ask, route: Route) -> Cut:
    """The first `n` of a route's entries that pass the filters and the caps."""
    ranking = ask.request.ranking
    caps = {"tags": ranking.max_per_tag, "channels": ranking.max_per_channel}
    caps = {field: cap for field, cap in caps.items() if cap}
    used: Counter[tuple[str, str]] = Counter()
    entries: list[Entry] = []
    capped: list[Removal] = []
    met = set()
    for entry in route(ask):
        if (row := entry[0]) in met or not ask.open[row]:
            continue
        if len(entries) == ask.request.n:
            return Cut(entries, True, capped)
        met.add(row)
        if caps:
            labels = [(field, label) for field in caps for label in _labels(ask, field, row)]
            if full := [field for field, label in labels if used[field, label] == caps[field]]:
                capped.append(Removal(ask.site.items.ids[row], f"max_per_{full[0][:-1]}"))
                continue
            used.update(labels)
        entries.append(entry)
    return Cut(entries, bool(capped), capped)


def _labels(ask: Ask, field: str, row: int) -> set[str]:
    """The item's tags or channels, but for the one that the whole page was asked to have."""
    site, filters = ask.site, ask.request.filters
    labels = set(getattr(site.catalogue.articles.get(row), field, ()))
    if field == "channels" and not labels:
        labels = {channel for channel, rows in site.visited.items() if row in rows}
        labels.discard(DEFAULT_CHANNEL)
    return labels - {filters.tag if field == "tags" else filters.channel}


def _with_fresh(ask: Ask, ranked: list[Entry]) -> Iterator[Entry]:
    for place, row in ask.attempt("new", fresh.places, ask) or ():
        # It takes the score of the item that it displaces, so that scores still descend.
        if place < len(ranked) and all(entry[0] != row for entry in ranked[:place]):
            ranked.insert(place, (row, ranked[place][1], "new", None))
    return iter(ranked)
