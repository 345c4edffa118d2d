"""Recall from every source, and rank the candidates by the blend."""

from collections.abc import Iterator

import numpy as np

from recsys.serve.blend import COLUMNS, SIGNALS, SOURCE_MODULES, Weights, weights
from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates
from recsys.serve.state.item_rows import NO_ROWS, Numbers, Rows, distinct
from recsys.serve.state.next_items import VISIT
from recsys.settings.ranking import SOURCES

#: A row, its score, its source, and each signal's part of the score if that was asked for.
ScoredItem = tuple[int, float, str, dict[str, float] | None]

#: What is left of a count that has decayed away, or that never was.
_NOTHING = 1e-12


def during_a_visit(context: RequestContext) -> bool:
    """Whether the user acted just before the site's newest action. A replay has no wall clock."""
    return context.state.popularity.now - context.user.last_time < VISIT


def candidates(context: RequestContext, chosen: Weights) -> tuple[Rows, Numbers]:
    """The rows that any source recalls, and their signals: shape (rows, len(SIGNALS))."""
    recalled: dict[str, Candidates] = {}
    for source, its_weights in chosen.of.items():
        if recall := context.attempt(source, SOURCE_MODULES[source].recall, context, its_weights):
            recalled[source] = recall
    if context.request.among is None:
        rows = distinct(np.concatenate([NO_ROWS, *[recall.rows for recall in recalled.values()]]))
    else:
        rows = context.allowed_rows()
    signals = np.zeros((len(rows), len(SIGNALS)))
    for source, recall in recalled.items():
        if (columns := context.attempt(source, recall.signals, rows)) is not None:
            signals[:, COLUMNS[source]] = columns
    return rows, signals


def blended(context: RequestContext) -> Iterator[ScoredItem]:
    """The candidates with a score above 0, best first."""
    chosen = weights(context.state.blend, context.ranking, during_a_visit(context))
    rows, signals = candidates(context, chosen)
    if not len(rows):
        return
    scores = signals @ chosen.all
    best = context.state.items.best(rows, scores, context.min_candidates)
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
