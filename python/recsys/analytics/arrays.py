"""Hashing, grouping and dating whole columns."""

from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.store.packing import buffers, single

Indices = NDArray[np.int64]
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


def mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's step: one to one, and every bit depends on every other."""
    return scrambled(values + np.uint64(0x9E3779B97F4A7C15))


def scrambled(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """SplitMix64's finaliser, which leaves 0 as it is. It overwrites its argument."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    values ^= values >> np.uint64(31)
    return values


def digests(values: Any) -> NDArray[np.uint64]:
    """Hash to 64 bits each value of a binary array. Part of the stored format."""
    offsets, data = buffers(values)
    padded = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(8, np.uint8)])
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))
    at, left = offsets[:-1] - offsets[0], np.diff(offsets)
    found = mixed(mixed(left.astype(np.uint64)) ^ (words[at] & _MASKS[np.minimum(left, 8)]))
    rows = np.arange(len(values))
    while len(longer := np.flatnonzero(left > 8)):
        rows, at, left = rows[longer], at[longer] + 8, left[longer] - 8
        found[rows] = mixed(found[rows] ^ (words[at] & _MASKS[np.minimum(left, 8)]))
    return found


def coded(column: Any) -> tuple[Indices, Any]:
    """Dictionary-encode: a code for each row, from 0 in order of appearance, and the values."""
    if isinstance(column, np.ndarray) and len(column) and column.min() == column.max():
        return np.zeros(len(column), np.int64), pa.array(column[:1])
    encoded = single(pa.array(column) if isinstance(column, np.ndarray) else column)
    encoded = encoded.dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy().astype(np.int64), encoded.dictionary


def concatenated(tables: list[Any]) -> Any:
    return tables[0] if len(tables) == 1 else pa.concat_tables(tables).combine_chunks()


def pair_counts(left: list[Any], right: list[Any]) -> tuple[list[Any], list[Any], list[int]]:
    """The distinct pairs of values in two columns, and how many rows have each.

    Each column is a list of arrays of the same lengths, none empty and none with nulls.
    """
    lefts, rights = (pa.chunked_array(each).dictionary_encode().chunks for each in (left, right))
    names = lefts[-1].dictionary, rights[-1].dictionary
    width = len(names[1])
    pairs: Any = np.concatenate(
        [each.indices.to_numpy() for each in lefts],
        dtype=np.int32 if len(names[0]) * width < 1 << 31 else np.int64,
    )
    pairs *= width
    pairs += np.concatenate([each.indices.to_numpy() for each in rights])
    pairs.sort()
    starts = run_starts(pairs)
    first, second = (n.take(at) for n, at in zip(names, divmod(pairs[starts], width), strict=True))
    return first.to_pylist(), second.to_pylist(), np.diff(starts, append=len(pairs)).tolist()


def run_starts(*columns: NDArray[Any]) -> Indices:
    """The indices of the rows that differ from the row before in any column."""
    differs = np.zeros(len(columns[0]), bool)
    differs[:1] = True
    for column in columns:
        differs[1:] |= column[1:] != column[:-1]
    return np.flatnonzero(differs)


def firsts(codes: Indices) -> Indices:
    """For codes in order of appearance, the row where each appears first."""
    return run_starts(np.maximum.accumulate(codes))


def flags(column: Any) -> NDArray[np.bool_]:
    return np.asarray(single(column).to_numpy(zero_copy_only=False), bool)


def microseconds(seconds: Any) -> Indices:
    return np.asarray(np.rint(np.asarray(seconds) * 1e6), np.int64)


def local_times(seconds: Any, zone: ZoneInfo) -> Any:
    """Unix seconds as timestamps on the zone's wall clock."""
    if zone.key == "UTC":
        return pa.array(microseconds(seconds), pa.timestamp("us"))
    return pc.local_timestamp(pa.array(microseconds(seconds), pa.timestamp("us", zone.key)))
