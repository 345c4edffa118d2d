"""The candidate pipeline, which makes every list.

1. Filter: `RequestContext.allowed` marks the items that the request may get.
2. Sources: each recalls candidates from among those (`sources/`).
3. Scorer: the blend weighs every source's signals (`blending.py`).
4. Selector: `select` takes a page from the top, within `distinct` and the caps on labels.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress

from msgspec import Struct

from recsys.events.records import DEFAULT_CHANNEL
from recsys.serve import fresh, lists
from recsys.serve.blending import ScoredItem, blended
from recsys.serve.context import RequestContext
from recsys.serve.reasons import because
from recsys.serve.replies import Recommendation, Removal
from recsys.serve.sources import embedding
from recsys.serve.state.item_rows import item_hash

#: Gives a list's items, best first. They may repeat, and need not pass the filters.
Ranker = Callable[[RequestContext], Iterable[ScoredItem]]


class Selection(Struct, frozen=True):
    items: list[ScoredItem]
    #: Whether another page would hold anything.
    more: bool
    #: The items that a cap or `distinct` turned away.
    capped: list[Removal]
    #: Ids of `among` of which nothing is known. They come after `items`.
    unknown: list[str] = []


def personal(context: RequestContext) -> Iterator[ScoredItem]:
    """A user's list: the blend with a few brand-new items, or one source alone; then the fill."""
    ranked: Iterable[ScoredItem]
    match context.ranking.source:
        case None:
            ranked = _with_fresh(context, blended(context))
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
    caps = {"tags": ranking.max_per_tag} if ranking.max_per_tag else {}
    caps |= {"channels": ranking.max_per_channel} if ranking.max_per_channel else {}
    used: defaultdict[tuple[str, str], int] = defaultdict(int)
    selected: list[ScoredItem] = []
    capped: list[Removal] = []
    repeats: list[Removal] = []
    distinct = context.distinct
    for entry in _allowed_once(context, with_among(context, ranked)):
        row = entry[0]
        if distinct and distinct.repeats(row):
            repeats.append(Removal(context.state.items.ids[row], "distinct"))
            continue
        if len(selected) == context.page_size:
            return Selection(selected, True, capped + repeats)
        if caps:
            labels = [(field, label) for field in caps for label in _labels(context, field, row)]
            if full := [field for field, label in labels if used[field, label] == caps[field]]:
                capped.append(Removal(context.state.items.ids[row], f"max_per_{full[0][:-1]}"))
                continue
            for label in labels:
                used[label] += 1
        if distinct:
            distinct.use(row)
        selected.append(entry)
    unknown, room = _unknown(context), context.page_size - len(selected)
    more = bool(capped) or len(unknown) > room
    return Selection(selected, more, capped + repeats, unknown[:room])


def _allowed_once(context: RequestContext, ranked: Iterable[ScoredItem]) -> Iterator[ScoredItem]:
    if context.request.among is not None or context.request.seen_rule == "only":
        # They are all known beforehand, so this can stop at the last, before any further source.
        left = set(context.allowed_rows().tolist())
        for entry in ranked if left else ():
            if entry[0] in left and context.allowed[entry[0]]:
                left.remove(entry[0])
                yield entry
                if not left:
                    return
        return
    considered = set()
    for entry in ranked:
        if (row := entry[0]) not in considered and context.allowed[row]:
            considered.add(row)
            yield entry


def recommendations(context: RequestContext, page: Selection) -> list[Recommendation]:
    """The page's items as they are replied, with their titles and fields."""
    ids, by_row = context.state.items.ids, context.state.catalogue.by_row
    fields, replies = context.request.fields, []
    blank = dict.fromkeys(fields) if fields else None
    for row, score, source, why in page.items:
        properties = blank
        if fields and (item := by_row.get(row)):
            known = item.unpacked_properties()
            properties = {name: known.get(name) for name in fields}
        cause = because(context, row, source, why) if why else None
        title = by_row.title(row)
        replies.append(Recommendation(ids[row], score, source, title, why, properties, cause))
    return replies + [Recommendation(id, 0.0, "among", properties=blank) for id in page.unknown]


def with_among(context: RequestContext, ranked: Iterable[ScoredItem]) -> Iterable[ScoredItem]:
    """Every item of `among` comes back, even from a list that is otherwise never filled."""
    return ranked if context.request.among is None else chain(ranked, lists.fill(context))


def _unknown(context: RequestContext) -> list[str]:
    """The eligible ids of `among` that have no row. Giving them one would put them on all lists."""
    request = context.request
    if request.among is None or len(request.among) == context.allowed.size:
        return []
    among = list(request.among)
    ids = list(compress(among, (context.state.items.find(among) == 0).tolist()))
    labelled = (request.channel, request.tag) != (None, None)
    if not ids or not request.fill or labelled or context.state.catalogue.synced:
        return []
    rule, seen, served = request.seen_rule, context.user.seen, set(context.served)
    unwanted = {*(seen if rule == "hide" else context.disliked), *context.given}
    unwanted.update(request.exclude or ())
    ids = [id for id in ids if id not in unwanted and (rule != "only" or id in seen)]
    ids = [id for id in ids if item_hash(id) not in served]
    return list(compress(ids, context.filter.passes_unknown(ids))) if context.filter else ids


def _labels(context: RequestContext, field: str, row: int) -> set[str]:
    """The item's tags or channels, but for the one that the whole page was asked to have."""
    state, filters = context.state, context.filters
    labels = set(getattr(state.catalogue.by_row.get(row), field, None) or ())
    if field == "channels" and not labels:
        labels = {channel for channel, rows in state.visited.items() if row in rows}
        labels.discard(DEFAULT_CHANNEL)
    return labels - {filters.tag if field == "tags" else filters.channel}


def _with_fresh(context: RequestContext, ranked: list[ScoredItem]) -> Iterator[ScoredItem]:
    above: list[int] = []
    for place, row in context.attempt("new", fresh.places, context) or ():
        above += [entry[0] for entry in ranked[len(above) : place]]
        # It takes the score of the item that it displaces, so that scores still descend.
        if place < len(ranked) and row not in above:
            ranked.insert(place, (row, ranked[place][1], "new", None))
    return iter(ranked)
