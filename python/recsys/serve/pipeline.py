"""The one way that every list is made: recall and rank, fill, filter, cut."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from msgspec import Struct

from recsys.events.records import DEFAULT_CHANNEL
from recsys.serve import fresh, lists
from recsys.serve.blending import ScoredItem, blended
from recsys.serve.context import RequestContext
from recsys.serve.replies import Removal
from recsys.serve.sources import embedding

#: A route: its entries for a request, best first. They may repeat, and need not pass the filters.
Route = Callable[[RequestContext], Iterable[ScoredItem]]


class Cut(Struct, frozen=True):
    entries: list[ScoredItem]
    #: Whether another page would hold anything.
    more: bool
    #: The items that a cap turned away.
    capped: list[Removal]


def personal(context: RequestContext) -> Iterator[ScoredItem]:
    """A user's list."""
    match context.request.ranking.source:
        case "embedding":
            found = context.attempt("embedding", embedding.alone, context)
            ranked = lists.entries(found[0], found[1], "embedding") if found else iter(())
        case "trending":
            ranked = lists.trending(context)
        case "hot" | "new" as name:
            ranked = lists.stored(context, name, context.request.filters.channel)
        case "rules" | "tags":
            ranked = blended(context)
        case None:
            ranked = _with_fresh(context, list(blended(context)))
    return chain(ranked, lists.fill(context))


def cut(context: RequestContext, route: Route) -> Cut:
    """The first `n` of a route's entries that pass the filters and the caps."""
    ranking = context.request.ranking
    caps = {"tags": ranking.max_per_tag, "channels": ranking.max_per_channel}
    caps = {field: cap for field, cap in caps.items() if cap}
    used: Counter[tuple[str, str]] = Counter()
    entries: list[ScoredItem] = []
    capped: list[Removal] = []
    met = set()
    for entry in route(context):
        if (row := entry[0]) in met or not context.open[row]:
            continue
        if len(entries) == context.request.n:
            return Cut(entries, True, capped)
        met.add(row)
        if caps:
            labels = [(field, label) for field in caps for label in _labels(context, field, row)]
            if full := [field for field, label in labels if used[field, label] == caps[field]]:
                capped.append(Removal(context.state.items.ids[row], f"max_per_{full[0][:-1]}"))
                continue
            used.update(labels)
        entries.append(entry)
    return Cut(entries, bool(capped), capped)


def _labels(context: RequestContext, field: str, row: int) -> set[str]:
    """The item's tags or channels, but for the one that the whole page was asked to have."""
    state, filters = context.state, context.request.filters
    labels = set(getattr(state.catalogue.by_row.get(row), field, None) or ())
    if field == "channels" and not labels:
        labels = {channel for channel, rows in state.visited.items() if row in rows}
        labels.discard(DEFAULT_CHANNEL)
    return labels - {filters.tag if field == "tags" else filters.channel}


def _with_fresh(context: RequestContext, ranked: list[ScoredItem]) -> Iterator[ScoredItem]:
    for place, row in context.attempt("new", fresh.places, context) or ():
        # It takes the score of the item that it displaces, so that scores still descend.
        if place < len(ranked) and all(entry[0] != row for entry in ranked[:place]):
            ranked.insert(place, (row, ranked[place][1], "new", None))
    return iter(ranked)
