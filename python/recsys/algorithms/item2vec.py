"""item2vec (Barkan and Koenigstein): skip-gram over each user's liked items, in time order."""

import os
from collections.abc import Mapping

import numpy as np

from recsys.algorithms.interactions import Interactions
from recsys.errors import MissingExtraError, NothingToLearnError
from recsys.model.vectors import Vectors

_LONGEST_SENTENCE = 10_000  # gensim silently drops the rest of a longer one.
_RARE = 5
_PARALLEL_FROM = 200_000  # Threads race, so small logs use one and repeat exactly for a seed.


def embed(likes: Interactions, parameters: Mapping[str, float]) -> Vectors:
    """A vector for each item that was liked beside others, but for the rarest."""
    try:
        from gensim.models import Word2Vec
    except ImportError as error:
        raise MissingExtraError("item2vec", "item2vec") from error

    likes = likes.take(np.bincount(likes.user)[likes.user] > 1)
    if not len(likes):
        raise NothingToLearnError(
            "item2vec needs users who liked two items or more, and there are none"
        )
    words = np.array(likes.items, object)[likes.item[np.argsort(likes.user, kind="stable")]]
    sentences = [
        history[start : start + _LONGEST_SENTENCE].tolist()
        for history in np.split(words, np.cumsum(np.bincount(likes.user)))
        for start in range(0, len(history) - 1, _LONGEST_SENTENCE)
    ]
    trained = Word2Vec(
        sentences,
        sg=1,
        # Rare items' vectors are noise that crowds every list; a thin log keeps 80% of its likes.
        min_count=min(_RARE, np.quantile(np.bincount(likes.item)[likes.item], 0.2)),
        # The usual 0.001 would throw away most of a small catalogue's events as too frequent.
        sample=max(1e-3, 0.99 / len(likes.items)),
        vector_size=parameters["rank"],
        epochs=parameters["iterations"],
        seed=parameters["seed"],
        workers=1 if len(likes) < _PARALLEL_FROM else os.cpu_count(),
    )
    # Adding the context vectors makes items that occur together close, not only interchangeable
    # ones. On film ratings it more than doubles the recall.
    return Vectors(trained.wv.index_to_key, trained.wv.vectors + trained.syn1neg)
