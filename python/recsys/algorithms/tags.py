"""Vectors from what items say about themselves, so that an item needs no clicks to have one."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import csr_matrix

from recsys.errors import InputError
from recsys.events.items import Item
from recsys.model.vectors import Vectors

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"  # Thai, kana and Han.
_MARKS = "\u0300-\u036f\u0900-\u0963\u0966-\u0dff"  # \w leaves out accents and Indic vowel signs.
_RUNS = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_MARKS}])+)")
_SPREAD = 8  # The dimensions that one term is projected onto.


def terms(item: Item) -> set[str]:
    """Its tags or, if it has none, its title's words, which can therefore match others' tags.

    Scripts written without spaces give pairs of characters, and need no dictionary.
    """
    if found := {_folded(tag) for tag in item.tags or ()} - {""}:
        return found
    for unspaced, word in _RUNS.findall(_folded(item.title or "")):
        found.update(
            [word] if word else (unspaced[i : i + 2] for i in range(len(unspaced) - 1 or 1))
        )
    return found


def embed(catalogue: Sequence[Item], parameters: Mapping[str, float]) -> Vectors:
    """Unit TF-IDF vectors: exact for up to `rank` terms, else randomly projected to that width."""
    described = sorted((item.id, sorted(found)) for item in catalogue if (found := terms(item)))
    if not described:
        raise InputError("no item has tags or a title: see `recsys import items`")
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


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip()
