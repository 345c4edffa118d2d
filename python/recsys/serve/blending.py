"""Recall from every source, and rank the candidates by the blend."""

import numpy as np

from recsys import kernels
from recsys.serve import dislikes
from recsys.serve.blend import (
    COLUMNS,
    SIGNALS,
    SOURCE_MODULES,
    SOURCE_NUMBERS,
    SOURCE_OF,
    Kind,
    Weights,
    weights,
)
from recsys.serve.context import RequestContext
from recsys.serve.features import features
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


def shortlist(
    context: RequestContext, chosen: Weights, count: int, floor: float = _NOTHING
) -> tuple[Rows, Numbers, Numbers]:
    """The best of what any source recalls, with a linear score above `floor`, best first.

    Gives their rows, their signals in shape (rows, len(SIGNALS)), and their scores.
    """
    attempt, recalled = context.attempt, {}
    for source, its_weights in chosen.of.items():
        if recall := attempt(source, SOURCE_MODULES[source].recall, context, its_weights):
            recalled[source] = recall
    if context.request.among is None:
        rows = kernels.union([recall.rows for recall in recalled.values()])
    else:
        rows = context.allowed_rows()
    blocks = []
    for source, recall in recalled.items():
        if (columns := attempt(source, recall.signals, rows)) is not None:
            blocks.append((COLUMNS[source].start, columns))
    ties = context.state.items.tie_breaker
    return kernels.shortlist(rows, blocks, chosen.all, ties, count, floor)


def network_inputs(context: RequestContext, rows: Rows, signals: Numbers) -> Numbers:
    return np.concatenate([signals, features(context, rows)], axis=1)


def blended(context: RequestContext) -> list[ScoredItem]:
    """The candidates with a score above 0, best first."""
    chosen = weights(context.state.blend, context.ranking, kind_of(context))
    network, count, disliked = chosen.network, context.min_candidates, context.recent.dislikes
    reordered = network or disliked
    rows, inputs, scores = shortlist(context, chosen, max(count, SHORTLIST) if reordered else count)
    if not len(rows):
        return []
    slopes, penalties = chosen.all, None
    if network:
        inputs = network_inputs(context, rows, inputs)
        added, slopes = network.scores_and_slopes(inputs)
        slopes[:, : len(SIGNALS)] += chosen.all
        # Only differences were fitted. The lowest score stays as it was, and so above 0.
        added += scores
        scores = added + (scores[-1] - added.min())
    if disliked:
        scores = scores - (penalties := dislikes.penalties(context, rows))
    # Each signal's part of each score, and with a network each item feature's too.
    parts = np.multiply(inputs, slopes, order="C")
    whys: list[dict[str, float] | None] = [None] * len(rows)
    if context.request.explain:
        lowered = np.zeros(len(rows)) if penalties is None else penalties
        whys = list(map(_why, parts[:, : len(SOURCE_OF)], lowered, scores))
    sources = map(SOURCES.__getitem__, kernels.largest_groups(parts, SOURCE_NUMBERS))
    entries: list[ScoredItem] = list(
        zip(rows.tolist(), scores.tolist(), sources, whys, strict=True)
    )
    if not reordered:
        return entries
    best = context.state.items.best(rows, scores, count).tolist()
    return [entries[at] for at in best if entries[at][1] > 0]


def _why(parts: Numbers, penalty: float, score: float) -> dict[str, float]:
    """The parts by name, largest first. They add up to the score."""
    named = dict(zip(SOURCE_OF, parts.tolist(), strict=False))
    named |= {"disliked": -penalty, "baseline": score + penalty - parts.sum()}
    ordered = sorted(named.items(), key=lambda part: -part[1])
    return {name: rounded for name, part in ordered if (rounded := round(float(part), 4))}
