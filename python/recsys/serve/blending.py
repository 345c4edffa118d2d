"""Recall from every source, and rank the candidates by the blend."""

from collections.abc import Callable, Iterator

import numpy as np

from recsys.serve.blend import COLUMNS, SIGNALS, SOURCES, Weights, weights
from recsys.serve.context import RequestContext
from recsys.serve.sources import embedding, rules, tags, trending
from recsys.serve.sources.candidates import Candidates
from recsys.serve.state.item_rows import NO_ROWS, Numbers, Rows, distinct
from recsys.serve.state.next_items import VISIT

#: A row, its score, its source, and each signal's part of the score if that was asked for.
ScoredItem = tuple[int, float, str, dict[str, float] | None]

RECALLERS: dict[str, Callable[[RequestContext, Numbers], Candidates | None]] = {
    "trending": trending.recall,
    "rules": rules.recall,
    "embedding": embedding.recall,
    "tags": tags.recall,
}
#: What is left of a count that has decayed away, or that never was.
_NOTHING = 1e-12


def during_a_visit(context: RequestContext) -> bool:
    """By the site's newest action and not the wall clock, so that a replay agrees."""
    return context.state.popularity.now - context.user.last_time < VISIT


def candidates(context: RequestContext, chosen: Weights) -> tuple[Rows, Numbers]:
    """What any of the sources recalls, and every signal for each."""
    recalled = {}
    for source, its_weights in chosen.of.items():
        if recall := context.attempt(source, RECALLERS[source], context, its_weights):
            recalled[source] = recall
    rows = distinct(np.concatenate([NO_ROWS, *[recall.rows for recall in recalled.values()]]))
    signals = np.zeros((len(rows), len(SIGNALS)))
    for source, recall in recalled.items():
        if (columns := context.attempt(source, recall.signals, rows)) is not None:
            signals[:, COLUMNS[source]] = columns
    return rows, signals


def blended(context: RequestContext) -> Iterator[ScoredItem]:
    """The candidates with a score above 0, best first."""
    chosen = weights(context.state.blend, context.request.ranking, during_a_visit(context))
    rows, signals = candidates(context, chosen)
    if not len(rows):
        return
    scores = signals @ chosen.all
    best = context.state.items.best(rows, scores, context.need)
    # The source that lifts an item most above the other candidates, of those that back it at all.
    parts = signals.take(best, axis=0) @ chosen.by_source
    lifts = parts - np.full(len(rows), 1 / len(rows)) @ signals @ chosen.by_source
    lifts[parts <= _NOTHING] = -np.inf
    entries = rows.take(best).tolist(), scores.take(best).tolist(), lifts.argmax(axis=1).tolist()
    for place, row, score, source in zip(best.tolist(), *entries, strict=True):
        if score > _NOTHING:
            why = _why(signals[place] * chosen.all) if context.request.explain else None
            yield row, score, SOURCES[source], why


def _why(parts: Numbers) -> dict[str, float]:
    named = sorted(zip(SIGNALS, parts.round(4).tolist(), strict=True), key=lambda part: -part[1])
    return {signal: part for signal, part in named if part}
