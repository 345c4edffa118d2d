"""A 64-bit hash of each row of a batch. It is part of the ledger's format, and must not change."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.analytics.arrays import scrambled

Hashes = NDArray[np.int64]
_Words = NDArray[np.uint64]
#: Fields that are appended to `Event` stay out, so that a file keeps its hashes in every release.
_HASHED_COLUMNS = 9


def fingerprints(batch: pa.RecordBatch) -> Hashes:
    """The columns are text or float64."""
    total = np.zeros(len(batch), np.uint64)
    for number, values in enumerate(batch.columns[:_HASHED_COLUMNS], 1):
        if values.null_count < len(values):
            words = _texts(values) if values.type == pa.string() else _floats(values)
            words = scrambled(words + scrambled(np.array([number], np.uint64)))
            total += words * np.asarray(values.is_valid()) if values.null_count else words
    return total.view(np.int64)


def _floats(values: pa.Array) -> _Words:
    return scrambled(np.array(values.fill_null(0.0)).view(np.uint64))


def _texts(values: pa.Array) -> _Words:
    """The sum of a random word for each (position, byte), worked out once for each text."""
    encoded = values.dictionary_encode()
    _, offsets, data = encoded.dictionary.buffers()
    ends = np.frombuffer(offsets, np.int32, len(encoded.dictionary) + 1)
    positions = np.arange(1, ends[-1] + 1) - np.repeat(ends[:-1], np.diff(ends))
    words = scrambled((positions << 8 | np.frombuffer(data, np.uint8, ends[-1])).view(np.uint64))
    sums = np.concatenate([np.zeros(1, np.uint64), words.cumsum()])
    return np.diff(sums[ends]).take(np.asarray(encoded.indices.fill_null(0)))
