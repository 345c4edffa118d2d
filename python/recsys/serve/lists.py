"""Lists that are the same for everyone: trending, hot and new. They also fill short lists."""

from collections.abc import Iterator

import numpy as np

from recsys.serve.ask import Ask
from recsys.serve.blending import Entry
from recsys.serve.items import Numbers, Rows
from recsys.serve.popularity import HALF_LIVES
from recsys.serve.sources.trending import everything, leading
from recsys.settings.ranking import HalfLife
from recsys.store.serving import ListName

#: How far down a list in Redis we look for items that pass the filters.
_DEEPEST = 20_000


def trending(ask: Ask) -> Iterator[Entry]:
    """Scored by how many users acted on the item, decayed."""
    half_life = ask.request.ranking.trending_half_life or ask.site.blend.trending_half_life
    return _most_counted(ask, half_life, "trending")


def stored(
    ask: Ask, name: ListName, channel: str | None, deepest: int = _DEEPEST
) -> Iterator[Entry]:
    """A list in Redis with its own scores, or what memory has for it if Redis cannot be read."""
    start, stop = 0, ask.need + len(ask.blocked)
    while True:
        found = ask.attempt(name, ask.lists, name, channel, start, stop) if ask.lists else None
        if found is None:
            yield from _most_counted(ask, "10y", name) if name == "hot" else _newest(ask)
            return
        # The site may not know these yet: they can be older than its window, or their jobs ahead.
        rows = ask.site.add([id for id, _, _ in found]).tolist()
        for row, (_, _, listed_in) in zip(rows, found, strict=True):
            if name == "hot" or not ask.site.catalogue.in_a_channel[row]:
                ask.site.note(listed_in, row)
        ask.refilter()
        for row, (_, score, _) in zip(rows, found, strict=True):
            yield row, score, name, None
        if len(found) < stop - start or stop >= deepest:
            return
        start, stop = stop, min(stop * 4, deepest)


def fill(ask: Ask) -> Iterator[Entry]:
    """Everything that is left, with a score of 0: what is popular, then what is newest."""
    for row, _, source, _ in _leftovers(ask):
        yield row, 0.0, source, None


def _leftovers(ask: Ask) -> Iterator[Entry]:
    filters = ask.request.filters
    # Only the catalogue gives tags, and memory has the whole of it.
    redis = ask.lists is not None and filters.tag is None
    yield from _most_counted(ask, "10y", "hot")
    if redis:
        yield from stored(ask, "hot", filters.channel, 0)
    yield from _newest(ask)
    if redis:
        yield from stored(ask, "new", filters.channel, 0)


def entries(rows: Rows, scores: Numbers, source: str) -> Iterator[Entry]:
    for row, score in zip(rows.tolist(), scores.tolist(), strict=True):
        yield row, score, source, None


def _most_counted(ask: Ask, half_life: HalfLife, source: str) -> Iterator[Entry]:
    popularity, column = ask.site.popularity, HALF_LIVES.index(half_life)
    if (rows := leading(ask, lambda leaders: leaders.at(column))) is None:
        rows = everything(ask)
    logs = popularity.logs(rows)[:, column]
    best = ask.site.items.best(rows, logs, ask.need + _spare(ask))
    return entries(rows.take(best), np.exp2(logs.take(best)).round(4), source)


def _newest(ask: Ask) -> Iterator[Entry]:
    rows = ask.site.catalogue.latest(ask.open_rows(), ask.need + _spare(ask))
    return entries(rows, ask.site.catalogue.published.take(rows).clip(0), "new")


def _spare(ask: Ask) -> int:
    """Under a cap, variety may lie far down a list."""
    return 0 if ask.need == ask.request.n + 1 else 2000
