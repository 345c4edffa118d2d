"""A 64-bit hash of each row of a batch. It is part of the ledger's format, and must not change."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.analytics.arrays import scrambled

Hashes = NDArray[np.int64]
_Words = NDArray[np.uint64]


def fingerprints(batch: pa.RecordBatch) -> Hashes:
    """The columns are text or float64. Nulls add nothing, so `Event` may gain fields."""
    total = np.zeros(len(batch), np.uint64)
    for number, values in enumerate(batch.columns, 1):
        if values.null_count < len(values):
            words = _texts(values) if values.type == pa.string() else _floats(values)
            words = scrambled(words + scrambled(np.array([number], np.uint64)))
            total += words * np.asarray(values.is_valid()) if values.null_count else words
    return total.view(np.int64)


def text_hashes(values: pa.Array) -> Hashes:
    """Of text without nulls."""
    return scrambled(_sums(values)).view(np.int64) if len(values) else np.zeros(0, np.int64)


def _floats(values: pa.Array) -> _Words:
    return scrambled(np.array(values.fill_null(0.0)).view(np.uint64))


def _texts(values: pa.Array) -> _Words:
    first = values[:1]
    if values[-1:] == first and pc.equal(values, first[0]).true_count == len(values):
        return _sums(first.unique()).repeat(len(values))  # As the action and channel often are.
    encoded = values.dictionary_encode()
    return _sums(encoded.dictionary).take(np.asarray(encoded.indices.fill_null(0)))


def _sums(texts: pa.Array) -> _Words:
    """The sum of a random word for each (position, byte). The array is no slice."""
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1)
    positions = np.arange(1, ends[-1] + 1) - np.repeat(ends[:-1], np.diff(ends))
    words = scrambled((positions << 8 | np.frombuffer(data, np.uint8, ends[-1])).view(np.uint64))
    return np.diff(np.concatenate([np.zeros(1, np.uint64), words.cumsum()])[ends])
