"""The candidate pipeline, which makes every list.

1. Filter: `RequestContext.allowed` marks the items that the request may get.
2. Sources: each recalls candidates from among those (`sources/`).
3. Scorer: the blend weighs every source's signals (`blending.py`).
4. Selector: `select` takes a page from the top, within the caps on tags and channels.
"""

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

#: Gives a list's items, best first. They may repeat, and need not pass the filters.
Ranker = Callable[[RequestContext], Iterable[ScoredItem]]


class Selection(Struct, frozen=True):
    items: list[ScoredItem]
    #: Whether another page would hold anything.
    more: bool
    #: The items that a cap turned away.
    capped: list[Removal]


def personal(context: RequestContext) -> Iterator[ScoredItem]:
    """A user's list: the blend with a few brand-new items, or one source alone; then the fill."""
    match context.ranking.source:
        case None:
            ranked = _with_fresh(context, list(blended(context)))
        case "embedding":
            found = context.attempt("embedding", embedding.alone, context)
            ranked = lists.scored(found[0], found[1], "embedding") if found else iter(())
        case "trending" | "hot" | "new" as name:
            ranked = getattr(lists, name)(context)
        case _:
            ranked = blended(context)
    return chain(ranked, lists.fill(context))


def select(context: RequestContext, ranked: Iterable[ScoredItem]) -> Selection:
    """The first page of the ranked items that pass the filters and the caps."""
    ranking = context.ranking
    caps = {"tags": ranking.max_per_tag, "channels": ranking.max_per_channel}
    caps = {field: cap for field, cap in caps.items() if cap}
    used: Counter[tuple[str, str]] = Counter()
    selected: list[ScoredItem] = []
    capped: list[Removal] = []
    considered = set()
    for entry in ranked:
        if (row := entry[0]) in considered or not context.allowed[row]:
            continue
        if len(selected) == context.page_size:
            return Selection(selected, True, capped)
        considered.add(row)
        if caps:
            labels = [(field, label) for field in caps for label in _labels(context, field, row)]
            if full := [field for field, label in labels if used[field, label] == caps[field]]:
                capped.append(Removal(context.state.items.ids[row], f"max_per_{full[0][:-1]}"))
                continue
            used.update(labels)
        selected.append(entry)
    return Selection(selected, bool(capped), capped)


def _labels(context: RequestContext, field: str, row: int) -> set[str]:
    """The item's tags or channels, but for the one that the whole page was asked to have."""
    state, filters = context.state, context.filters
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
