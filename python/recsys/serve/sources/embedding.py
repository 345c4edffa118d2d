"""What lies near the user's vector, which is solved from their latest history on each request."""

import numpy as np

from recsys.model.vectors import Floats
from recsys.serve.ask import Ask
from recsys.serve.embedding import Embedding
from recsys.serve.items import NO_ROWS, Numbers, Rows
from recsys.serve.sources.opinion import Opinion

_RECALLED = 30


def opinion(ask: Ask, _: Numbers) -> Opinion | None:
    embedding = ask.site.embedding
    if embedding is None or (vector := _vector(ask, embedding)) is None:
        return None
    count = max(ask.need, _RECALLED)
    rows, _ = embedding.search(vector, count, ask.scope.limit, ask.blocked, cosine=False)

    def signals(each: Rows) -> Numbers:
        # As a share of the best, so that one weight suits every user and every version.
        scores = np.maximum(embedding.scores(vector, each), 0)
        result: Numbers = (scores / (scores.max(initial=0) or 1))[:, None]
        return result

    return Opinion(rows, signals)


def alone(ask: Ask) -> tuple[Rows, Numbers]:
    """The best items by the model's metric, and its scores."""
    embedding = ask.site.embedding
    if embedding is None or (vector := _vector(ask, embedding)) is None:
        return NO_ROWS, np.zeros(0)
    return embedding.search(vector, ask.need, ask.scope.limit, ask.blocked, cosine=False)


def _vector(ask: Ask, embedding: Embedding) -> Floats | None:
    vector = embedding.fold_in(ask.recent, ask.half_life)
    return ask.user.stored() if vector is None else vector
