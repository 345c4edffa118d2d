"""Vectors from what items say about themselves, so that an item needs no clicks to have one."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_matrix

from recsys.content.terms import folded, words
from recsys.errors import NothingToLearnError
from recsys.events.items import Item
from recsys.model.vectors import Vectors

_SPREAD = 8  # The dimensions that one term is projected onto.


def terms(item: Item) -> set[str]:
    """Its tags or, if it has none, its title's words, which can therefore match others' tags."""
    return {folded(tag) for tag in item.tags or ()} - {""} or set(words(item.title or ""))


def embed(catalogue: Sequence[Item], parameters: Mapping[str, float]) -> Vectors:
    """Unit TF-IDF vectors: exact for up to `rank` terms, else randomly projected to that width."""
    described = sorted((item.id, sorted(found)) for item in catalogue if (found := terms(item)))
    if not described:
        raise NothingToLearnError("no item has tags or a title: see `recsys import items`")
    vocabulary: dict[str, int] = {}
    columns = np.array(
        [vocabulary.setdefault(term, len(vocabulary)) for _, found in described for term in found]
    )
    rarity = np.log1p(len(described) / np.bincount(columns)).astype(np.float32)
    starts = np.cumsum([0, *(len(found) for _, found in described)])
    weights = csr_matrix((rarity[columns], columns, starts))
    if len(vocabulary) > (rank := int(parameters["rank"])):
        weights = weights @ _projection(len(vocabulary), rank, int(parameters["seed"]))
    matrix = weights.toarray()
    matrix /= np.maximum(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)), 1e-9)[:, None]
    return Vectors([id for id, _ in described], matrix)


def _projection(height: int, width: int, seed: int) -> csr_matrix:
    """Keeps cosines to within about 1/√width. An SVD would lose the rare terms, which tell most."""
    random, size = np.random.default_rng(seed), height * _SPREAD
    signs = random.choice(np.array([-1, 1], np.float32), size)
    places = np.arange(size) // _SPREAD, random.integers(width, size=size)
    return csr_matrix((signs, places), (height, width))
