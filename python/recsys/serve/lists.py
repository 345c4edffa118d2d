"""Lists that are the same for everyone: trending, hot and new. They also fill short lists."""

from collections.abc import Iterator

import numpy as np

from recsys.serve.blending import ScoredItem
from recsys.serve.context import RequestContext
from recsys.serve.sources.trending import everything, leading
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.popularity import HALF_LIVES
from recsys.settings.ranking import HalfLife
from recsys.store.serving import ListName

#: How far down a list in Redis we look for items that pass the filters.
_DEEPEST = 20_000


def trending(context: RequestContext) -> Iterator[ScoredItem]:
    """Scored by how many users acted on the item, decayed."""
    half_life = context.request.ranking.trending_half_life or context.state.blend.trending_half_life
    return _most_counted(context, half_life, "trending")


def stored(
    context: RequestContext, name: ListName, channel: str | None, deepest: int = _DEEPEST
) -> Iterator[ScoredItem]:
    """A list in Redis with its own scores, or what memory has for it if Redis cannot be read."""
    start, stop = 0, context.need + len(context.blocked)
    while True:
        found = (
            context.attempt(name, context.lists, name, channel, start, stop)
            if context.lists
            else None
        )
        if found is None:
            yield from _most_counted(context, "10y", name) if name == "hot" else _newest(context)
            return
        # The site may not know these yet: they can be older than its window, or their jobs ahead.
        rows = context.state.add([id for id, _, _ in found]).tolist()
        for row, (_, _, listed_in) in zip(rows, found, strict=True):
            if name == "hot" or not context.state.catalogue.in_a_channel[row]:
                context.state.note(listed_in, row)
        context.refilter()
        for row, (_, score, _) in zip(rows, found, strict=True):
            yield row, score, name, None
        if len(found) < stop - start or stop >= deepest:
            return
        start, stop = stop, min(stop * 4, deepest)


def fill(context: RequestContext) -> Iterator[ScoredItem]:
    """Everything that is left, with a score of 0: what is popular, then what is newest."""
    for row, _, source, _ in _leftovers(context):
        yield row, 0.0, source, None


def _leftovers(context: RequestContext) -> Iterator[ScoredItem]:
    filters = context.request.filters
    # Only the catalogue gives tags, and memory has the whole of it.
    redis = context.lists is not None and filters.tag is None
    yield from _most_counted(context, "10y", "hot")
    if redis:
        yield from stored(context, "hot", filters.channel, 0)
    yield from _newest(context)
    if redis:
        yield from stored(context, "new", filters.channel, 0)


def entries(rows: Rows, scores: Numbers, source: str) -> Iterator[ScoredItem]:
    for row, score in zip(rows.tolist(), scores.tolist(), strict=True):
        yield row, score, source, None


def _most_counted(
    context: RequestContext, half_life: HalfLife, source: str
) -> Iterator[ScoredItem]:
    popularity, column = context.state.popularity, HALF_LIVES.index(half_life)
    if (rows := leading(context, lambda most_popular: most_popular.at(column))) is None:
        rows = everything(context)
    logs = popularity.logs(rows)[:, column]
    best = context.state.items.best(rows, logs, context.need + _spare(context))
    return entries(rows.take(best), np.exp2(logs.take(best)).round(4), source)


def _newest(context: RequestContext) -> Iterator[ScoredItem]:
    rows = context.state.catalogue.latest(context.open_rows(), context.need + _spare(context))
    return entries(rows, context.state.catalogue.published.take(rows).clip(0), "new")


def _spare(context: RequestContext) -> int:
    """Under a cap, variety may lie far down a list."""
    return 0 if context.need == context.request.n + 1 else 2000
