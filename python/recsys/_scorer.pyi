from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

@final
class Filter:
    def __new__(cls, ids: Iterable[int] | Iterable[str]) -> Filter: ...

@final
class Index:
    def __new__(
        cls, ids: object, vectors: NDArray[np.float32], cosine: bool, axes: NDArray[np.float32]
    ) -> Index: ...
    @staticmethod
    def read(path: Path) -> Index: ...
    def write(self, path: Path) -> None: ...
    def describe(self) -> tuple[int, int, bool]: ...
    def upsert(self, ids: object, vectors: NDArray[np.float32]) -> None: ...
    def remove(self, ids: object) -> None: ...
    def ids(self) -> NDArray[Any]: ...
    def contains(self, ids: object) -> NDArray[np.bool_]: ...
    def vectors(self, ids: object) -> NDArray[np.float32]: ...
    def search(
        self,
        query: NDArray[np.float32],
        k: int,
        exclude: object,
        allow: object,
        threads: int | None,
        recall: float,
    ) -> tuple[NDArray[Any], NDArray[np.float32]]: ...
    def use_kernel(self, name: str) -> None: ...

@final
class TermIndex:
    """Sparse TF-IDF vectors by row number; `scorer-rs/src/terms.rs` describes each method."""

    @staticmethod
    def from_arrays(
        arrays: list[NDArray[np.uint32]], recency: NDArray[np.float64]
    ) -> TermIndex: ...
    def to_arrays(self) -> tuple[list[NDArray[np.uint32]], NDArray[np.float64]]: ...
    def __len__(self) -> int: ...
    def upsert(
        self, rows: list[int], terms: list[bytes], published: list[float], tie_breakers: list[float]
    ) -> None: ...
    def cosines(
        self, query: NDArray[np.intp], shares: NDArray[np.float64], rows: NDArray[np.intp]
    ) -> NDArray[np.float64]: ...
    def search(
        self,
        query: NDArray[np.intp],
        shares: NDArray[np.float64],
        allowed: NDArray[np.bool_] | None,
        k: int,
        budget: int,
    ) -> NDArray[np.intp]: ...

def kernels() -> list[str]: ...

_Rows: TypeAlias = NDArray[np.intp]
_Numbers: TypeAlias = NDArray[np.float64]
_Floats: TypeAlias = NDArray[np.float32]
#: By row: the eligible items, and those of them that are blocked.
_Masks: TypeAlias = tuple[NDArray[np.bool_], NDArray[np.bool_] | None]
#: Tags by number, each with a strength.
_Interests: TypeAlias = list[tuple[int, float]]

def best_places(rows: _Rows, scores: _Numbers, ties: _Numbers, count: int) -> _Rows:
    """The positions of the highest scores, best first. `ties` is by row, and adds to a score."""

def best_allowed(rows: _Rows, scores: _Numbers, ties: _Numbers, masks: _Masks, count: int) -> _Rows:
    """The allowed rows with the highest scores, best first."""

def first_allowed(rows: _Rows, masks: _Masks, count: int) -> _Rows: ...
def union(lists: list[_Rows]) -> _Rows:
    """The distinct rows, ascending."""

def shortlist(
    rows: _Rows,
    blocks: list[tuple[int, _Numbers]],
    weights: _Numbers,
    ties: _Numbers,
    count: int,
    floor: float,
) -> tuple[_Rows, _Numbers, _Numbers]:
    """The rows with the highest weighted sums above `floor`, best first: rows, signals and sums.

    A block is the number of its first signal, and a line of signals for each row. The rest are 0.
    """

def largest_groups(parts: _Numbers, groups: list[int]) -> list[int]:
    """For each line, the group whose columns add up to most, among those whose sum is not 0."""

def ridge(vectors: _Floats, scales: list[float], targets: list[float], penalty: float) -> _Floats:
    """argmin |Ax - targets|² + penalty |x|², where A is each of `vectors` times its scale."""

def popularity_signals(
    levels: _Numbers, now: _Numbers, recent: int, prior: float, rows: _Rows
) -> _Numbers:
    """See `Popularity.signals`."""

def tag_interests(
    tags: NDArray[np.int32],
    norms: _Numbers,
    rarity: _Numbers,
    rows: _Rows,
    shares: list[float],
    stated: _Interests,
) -> _Interests:
    """The tags of the first `len(shares)` rows, and those `stated`, as a vector of length 1."""

def tag_matches(
    tags: NDArray[np.int32], norms: _Numbers, interests: _Interests, rows: _Rows
) -> _Numbers:
    """Shape (rows, 1): the cosine of each row's tags with the interests."""

def shares_of_best(
    vectors: _Floats, scales: _Floats | None, vector: _Floats, places: _Rows
) -> _Numbers:
    """Shape (places, 1): scaled dot products over their greatest. 0 if either is negative."""

@final
class RuleTable:
    """See `NextItemRules`. A user is a 64-bit hash."""

    def __new__(
        cls,
        nearness: list[float],
        apart: float,
        visit: float,
        recency: list[float],
        earlier: int,
        prior: float,
    ) -> RuleTable: ...
    def firsts(self, users: NDArray[np.int64], rows: _Rows) -> NDArray[np.bool_]: ...
    def observe(self, users: NDArray[np.int64], rows: _Rows, times: _Numbers) -> None: ...
    def tally(
        self, last: int, recent: list[int], shares: list[float], weights: _Numbers
    ) -> tuple[_Rows, _Numbers]: ...
    def sums(self, rows: _Rows, scale: float) -> _Numbers: ...
