"""Recall from every source, and rank the candidates by the blend."""

from collections.abc import Iterator

import numpy as np

from recsys.kernels import union
from recsys.serve import dislikes
from recsys.serve.blend import (
    BY_SOURCE,
    COLUMNS,
    SIGNALS,
    SOURCE_MODULES,
    SOURCE_OF,
    Kind,
    Weights,
    weights,
)
from recsys.serve.context import RequestContext
from recsys.serve.features import features
from recsys.serve.sources.candidates import Candidates
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.next_items import VISIT
from recsys.settings.ranking import SOURCES

#: A row, its score, its source, and each signal's part of the score if that was asked for.
ScoredItem = tuple[int, float, str, dict[str, float] | None]

#: The network and dislikes reorder this many of the linear blend's best.
SHORTLIST = 50
#: What is left of a count that has decayed away, or that never was.
_NOTHING = 1e-12


def kind_of(context: RequestContext) -> Kind:
    if context.user.cart:
        return "cart"
    if context.state.blend.repeat and context.request.seen_rule != "hide" and context.user.actions:
        return "repeat"
    # By the site's newest action, since a replay has no wall clock.
    return "during" if context.state.popularity.now - context.user.last_time < VISIT else "arriving"


def candidates(context: RequestContext, chosen: Weights) -> tuple[Rows, Numbers]:
    """The rows that any source recalls, and their signals: shape (rows, len(SIGNALS))."""
    recalled: dict[str, Candidates] = {}
    for source, its_weights in chosen.of.items():
        if recall := context.attempt(source, SOURCE_MODULES[source].recall, context, its_weights):
            recalled[source] = recall
    if context.request.among is None:
        rows = union([recall.rows for recall in recalled.values()])
    else:
        rows = context.allowed_rows()
    signals = np.zeros((len(rows), len(SIGNALS)))
    for source, recall in recalled.items():
        if (columns := context.attempt(source, recall.signals, rows)) is not None:
            signals[:, COLUMNS[source]] = columns
    return rows, signals


def shortlist(
    context: RequestContext, chosen: Weights, count: int
) -> tuple[Rows, Numbers, Numbers]:
    """The best candidates with a linear score above 0, best first: rows, signals and scores."""
    rows, signals = candidates(context, chosen)
    scores = signals @ chosen.all
    best = context.state.items.best(rows, scores, count)
    if len(best) and scores[best[-1]] <= _NOTHING:
        best = best[scores.take(best) > _NOTHING]
    return rows.take(best), signals.take(best, axis=0), scores.take(best)


def network_inputs(context: RequestContext, rows: Rows, signals: Numbers) -> Numbers:
    return np.concatenate([signals, features(context, rows)], axis=1)


def blended(context: RequestContext) -> Iterator[ScoredItem]:
    """The candidates with a score above 0, best first."""
    chosen = weights(context.state.blend, context.ranking, kind_of(context))
    network, count = chosen.network, context.min_candidates
    reordered = network or context.recent.dislikes
    rows, inputs, scores = shortlist(context, chosen, max(count, SHORTLIST) if reordered else count)
    if not len(rows):
        return
    slopes, penalties = chosen.all, None
    if network:
        inputs = network_inputs(context, rows, inputs)
        added, slopes = network.scores_and_slopes(inputs)
        slopes[:, : len(SIGNALS)] += chosen.all
        # Only differences were fitted. The lowest score stays as it was, and so above 0.
        added += scores
        scores = added + (scores[-1] - added.min())
    if context.recent.dislikes:
        scores = scores - (penalties := dislikes.penalties(context, rows))
    # Each signal's part of each score, and with a network each item feature's too.
    parts = (inputs * slopes)[:, : len(SOURCE_OF)]
    by_source = parts @ BY_SOURCE[: parts.shape[1]]
    if network:  # It can make every part negative, and a source without one must not win.
        by_source[by_source == 0] = -np.inf
    entries = list(
        zip(rows.tolist(), scores.tolist(), by_source.argmax(axis=1).tolist(), strict=True)
    )
    best = context.state.items.best(rows, scores, count).tolist() if reordered else range(len(rows))
    for at in best:
        row, score, source = entries[at]
        if score > 0:
            why = None
            if context.request.explain:
                why = _why(parts[at], 0 if penalties is None else penalties[at], score)
            yield row, score, SOURCES[source], why


def _why(parts: Numbers, penalty: float, score: float) -> dict[str, float]:
    """The parts by name, largest first. They add up to the score."""
    named = dict(zip(SOURCE_OF, parts.tolist(), strict=False))
    named |= {"disliked": -penalty, "baseline": score + penalty - parts.sum()}
    ordered = sorted(named.items(), key=lambda part: -part[1])
    return {name: rounded for name, part in ordered if (rounded := round(float(part), 4))}
