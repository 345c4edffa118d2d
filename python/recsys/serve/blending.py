"""Recall from every source, and rank the candidates by the blend."""

from collections.abc import Callable, Iterator

import numpy as np

from recsys.serve.ask import Ask
from recsys.serve.blend import COLUMNS, SIGNALS, SOURCES, Weights, weights
from recsys.serve.items import NO_ROWS, Numbers, Rows, distinct
from recsys.serve.rules import VISIT
from recsys.serve.sources import embedding, rules, tags, trending
from recsys.serve.sources.opinion import Opinion

#: A row, its score, its source, and each signal's part of the score if that was asked for.
Entry = tuple[int, float, str, dict[str, float] | None]

OPINIONS: dict[str, Callable[[Ask, Numbers], Opinion | None]] = {
    "trending": trending.opinion,
    "rules": rules.opinion,
    "embedding": embedding.opinion,
    "tags": tags.opinion,
}
#: What is left of a count that has decayed away, or that never was.
_NOTHING = 1e-12


def during_a_visit(ask: Ask) -> bool:
    """By the site's newest action and not the wall clock, so that a replay agrees."""
    return ask.site.popularity.now - ask.user.last_time < VISIT


def candidates(ask: Ask, chosen: Weights) -> tuple[Rows, Numbers]:
    """What any of the sources recalls, and every signal for each."""
    opinions = {}
    for source, its_weights in chosen.of.items():
        if opinion := ask.attempt(source, OPINIONS[source], ask, its_weights):
            opinions[source] = opinion
    rows = distinct(np.concatenate([NO_ROWS, *[opinion.rows for opinion in opinions.values()]]))
    signals = np.zeros((len(rows), len(SIGNALS)))
    for source, opinion in opinions.items():
        if (columns := ask.attempt(source, opinion.signals, rows)) is not None:
            signals[:, COLUMNS[source]] = columns
    return rows, signals


def blended(ask: Ask) -> Iterator[Entry]:
    """The candidates with a score above 0, best first."""
    chosen = weights(ask.site.blend, ask.request.ranking, during_a_visit(ask))
    rows, signals = candidates(ask, chosen)
    if not len(rows):
        return
    scores = signals @ chosen.all
    best = ask.site.items.best(rows, scores, ask.need)
    # The source that lifts an item most above the other candidates, of those that back it at all.
    parts = signals.take(best, axis=0) @ chosen.by_source
    lifts = parts - np.full(len(rows), 1 / len(rows)) @ signals @ chosen.by_source
    lifts[parts <= _NOTHING] = -np.inf
    entries = rows.take(best).tolist(), scores.take(best).tolist(), lifts.argmax(axis=1).tolist()
    for place, row, score, source in zip(best.tolist(), *entries, strict=True):
        if score > _NOTHING:
            why = _why(signals[place] * chosen.all) if ask.request.explain else None
            yield row, score, SOURCES[source], why


def _why(parts: Numbers) -> dict[str, float]:
    named = sorted(zip(SIGNALS, parts.round(4).tolist(), strict=True), key=lambda part: -part[1])
    return {signal: part for signal, part in named if part}
