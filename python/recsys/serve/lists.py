"""Lists that are the same for everyone: trending, hot and new. They also fill short lists."""

from collections.abc import Callable, Iterator
from itertools import compress, repeat

import numpy as np

from recsys.serve.blending import ScoredItem
from recsys.serve.context import RequestContext
from recsys.serve.sources.trending import all_counted, cached_top
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.popularity import HALF_LIVES
from recsys.settings.ranking import HalfLife
from recsys.store.serving import ListName, ListPart

#: How much of a list in Redis is searched, once, for items that the state does not know.
_DISCOVERED = 100_000


def trending(context: RequestContext) -> Iterator[ScoredItem]:
    """Scored by how many users acted on the item, decayed."""
    half_life = context.ranking.trending_half_life or context.state.blend.trending_half_life
    return _most_counted(context, half_life, "trending")


def hot(context: RequestContext) -> Iterator[ScoredItem]:
    return _from_redis(context, "hot")


def new(context: RequestContext) -> Iterator[ScoredItem]:
    return _from_redis(context, "new")


def _from_redis(context: RequestContext, name: ListName) -> Iterator[ScoredItem]:
    """Read ever further down a list, until it is less work to look up the allowed items in it.

    So 20 live items under 20,000 expired ones cost 20 lookups.
    """
    state, count = context.state, context.min_candidates + len(context.allowed.blocked)
    narrowed = context.allowed.size < (whole := state.scopes.get(context.filters, context.now).size)
    if narrowed:
        count += 2 * context.min_candidates * whole // max(context.allowed.size, 1)
    while not narrowed or context.allowed.size > count:
        found = _read(context, name, count)
        rows = np.array([entry[0] for entry in found], np.intp)
        yield from compress(found, context.allowed.take(rows).tolist())
        if len(found) < count or name in context.errors or context.read_list is None:
            return
        count, narrowed = 4 * count, True
        context.apply_filters()
    if (name, context.filters.channel) not in state.discovered_lists:
        _read(context, name, _DISCOVERED)
        state.discovered_lists.add((name, context.filters.channel))
    yield from _read(context, name, tuple(state.items.ids[row] for row in context.allowed_rows()))


def _read(context: RequestContext, name: ListName, part: ListPart) -> list[ScoredItem]:
    """Part of a list in Redis, or what memory has for the list if Redis cannot be read."""
    state, read = context.state, context.read_list
    found = context.attempt(name, read, name, context.filters.channel, part) if read else None
    if found is None:
        return list(_most_counted(context, "10y", name) if name == "hot" else _newest(context))
    # The state may not know these yet: they can be older than its window, or their job ahead.
    rows = state.add([id for _, id, _ in found]).tolist()
    for row, (_, _, channel) in zip(rows, found, strict=True):
        if name == "hot" or not state.catalogue.in_a_channel[row]:
            state.add_to_channel(channel, [row])
    context.apply_filters()
    return [(row, score, name, None) for row, (score, _, _) in zip(rows, found, strict=True)]


def fill(context: RequestContext) -> Iterator[ScoredItem]:
    """Everything that is left, with a score of 0: what is popular, then what is newest."""
    if not context.request.fill:
        return iter(())
    return ((row, 0.0, source, None) for row, _, source, _ in _leftovers(context))


def _leftovers(context: RequestContext) -> Iterator[ScoredItem]:
    count = context.min_candidates + len(context.allowed.blocked)
    # Only the catalogue gives tags, and memory has the whole of it.
    redis = context.read_list is not None and context.filters.tag is None
    redis &= context.request.among is None
    yield from _most_counted(context, "10y", "hot")
    if redis:
        yield from _read(context, "hot", count)
    yield from _newest(context)
    if redis:
        yield from _read(context, "new", count)


def scored(rows: Rows, scores: Numbers, source: str) -> Iterator[ScoredItem]:
    return zip(rows.tolist(), scores.tolist(), repeat(source), repeat(None))


def _most_counted(
    context: RequestContext, half_life: HalfLife, source: str
) -> Iterator[ScoredItem]:
    popularity, column = context.state.popularity, HALF_LIVES.index(half_life)

    def top() -> Iterator[ScoredItem]:
        if (rows := cached_top(context, lambda most_popular: most_popular.at(column))) is None:
            rows = all_counted(context)
        logs = popularity.logs(rows)[:, column]
        best = context.state.items.best(rows, logs, context.min_candidates + spare(context))
        return scored(rows.take(best), np.exp2(logs.take(best)).round(4), source)

    return in_rounds(context, top)


def _newest(context: RequestContext) -> Iterator[ScoredItem]:
    catalogue = context.state.catalogue

    def top() -> Iterator[ScoredItem]:
        rows = catalogue.latest(context.allowed_rows(), context.min_candidates + spare(context))
        return scored(rows, catalogue.published.take(rows).clip(0), "new")

    return in_rounds(context, top)


def in_rounds(
    context: RequestContext, top: Callable[[], Iterator[ScoredItem]]
) -> Iterator[ScoredItem]:
    """The top allowed items. If `distinct` turns them away, then the top of the other values."""
    used = context.distinct.used if context.distinct else ()
    before = -1
    while before < (before := len(used)):
        context.apply_filters()
        yield from top()


def spare(context: RequestContext) -> int:
    """Under a cap, variety may lie far down a list."""
    return 2000 if context.capped else 0
