"""Sets of whole numbers, such as offsets, stored as ranges: most are a few long runs."""

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]


def pack(numbers: Numbers) -> bytes:
    """The numbers ascend."""
    breaks = np.flatnonzero(np.diff(numbers) != 1)
    firsts = np.concatenate([numbers[:1], numbers[breaks + 1]])
    lasts = np.concatenate([numbers[breaks], numbers[-1:]])
    return np.column_stack([firsts, lasts + 1]).astype("<i8").tobytes()


def pairs(packed: bytes) -> Numbers:
    """Each range's first number, and the one after its last."""
    return np.frombuffer(packed, "<i8").reshape(-1, 2)


def unpack(packed: bytes) -> Numbers:
    firsts, ends = pairs(packed).T
    lengths = ends - firsts
    return np.asarray(np.arange(lengths.sum()) + np.repeat(ends - lengths.cumsum(), lengths))
