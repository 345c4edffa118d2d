"""What lies near the user's vector, which is solved from their latest history on each request."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from recsys.model.vectors import Floats
from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates, Signal
from recsys.serve.state.embedding import Embedding
from recsys.serve.state.item_rows import NO_ROWS, Numbers, Rows

if TYPE_CHECKING:
    from recsys.serve.state.ranking_state import RankingState

SIGNALS = {"embedding": Signal(during=1.0, arriving=0.8, cart=1.2, floor=0.05)}
_RECALLED = 30


def recall(context: RequestContext, _: Numbers) -> Candidates | None:
    embedding = context.state.embedding
    if embedding is None or (vector := _vector(context, embedding)) is None:
        return None
    count = max(context.min_candidates, _RECALLED)
    # With `among`, every allowed item is a candidate anyway.
    rows = NO_ROWS if context.request.among else context.search(vector, count, cosine=False)[0]
    # As a share of the best, so that one weight suits every user and every version.
    return Candidates(rows, partial(embedding.shares_of_best, vector))


def alone(context: RequestContext) -> tuple[Rows, Numbers]:
    """The best items by the model's metric, and its scores."""
    embedding = context.state.embedding
    if embedding is None or (vector := _vector(context, embedding)) is None:
        return NO_ROWS, np.zeros(0)
    return context.search(vector, context.min_candidates, cosine=False)


def _vector(context: RequestContext, embedding: Embedding) -> Floats | None:
    vector = embedding.fold_in(context.recent, context.half_life)
    return context.user.stored() if vector is None else vector


def ties(state: "RankingState", given: Rows, rows: Rows) -> Numbers:
    if state.embedding is None:
        return np.zeros((len(given), len(rows)))
    return state.embedding.cosines(given, rows)
