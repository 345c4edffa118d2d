"""Top-k search over vectors: exact at the cost of an int8 scan, or quicker with a stated recall.

>>> index = Index([[1, 0], [1, 1], [0, 1]], ids=["east", "north-east", "north"])
>>> ids, scores = index.search([1, 0.1], k=2, exclude=["east"])
>>> ids.tolist()
['north-east', 'north']
"""

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recsys import _scorer
from recsys._scorer import Filter
from recsys.errors import InputError
from recsys.files import replacing

__all__ = ["Filter", "Index"]

Metric: TypeAlias = Literal["cosine", "dot"]
Ids: TypeAlias = Iterable[int] | Iterable[str]
Selection: TypeAlias = Ids | Filter | Sequence[Ids | Filter] | None
IdArray: TypeAlias = NDArray[Any]  # int64, or objects that are str.


class Index:
    """Float32 vectors with ids, which are all integers or all strings (by default 0, 1, 2, ...).

    Every method may be called from several threads at once, and releases the GIL. Bad input raises
    `InputError`, which is a `ValueError`, and changes nothing.
    """

    def __init__(self, vectors: ArrayLike, ids: Ids | None = None, metric: Metric = "cosine"):
        if metric not in ("cosine", "dot"):
            raise InputError(f'metric must be "cosine" or "dot", not {metric!r}')
        matrix = _floats(vectors, "row")
        if matrix.shape == (0,):
            matrix = matrix.reshape(0, 0)
        if matrix.ndim != 2:
            raise InputError(f"vectors must be a matrix, one row each, not of shape {matrix.shape}")
        ids, cosine = np.arange(len(matrix)) if ids is None else ids, metric == "cosine"
        self._native = _scorer.Index(ids, matrix, cosine, _sketch_axes(matrix, cosine))

    def search(
        self,
        query: ArrayLike,
        k: int = 10,
        exclude: Selection | Sequence[Selection] = None,
        allow: Selection | Sequence[Selection] = None,
        threads: int | None = None,
        recall: float = 1.0,
    ) -> tuple[IdArray, NDArray[np.float32]]:
        """The ids and scores of the `k` best rows, best first, ties in order of id.

        A query of shape (d,) gives two arrays of at most `k` entries. One of shape (m, d) gives
        two of shape (m, k), where a short row is padded with the score -inf and the id -1 or None.

        `exclude` and `allow` each take ids (unknown ones are ignored), a `Filter`, or a tuple of
        those, meaning their union. With a batch, a sequence of collections gives one to each query.

        `threads` is a limit; by default a search that is large enough uses every core.

        With `recall` below 1 the search is approximate and much quicker: it finds at least that
        share of the best `k`, on average over queries. The first such search builds its index.
        """
        if k < 0:
            raise InputError(f"k must not be negative, but is {k}")
        if threads is not None and threads < 1:
            raise InputError(f"threads must be at least 1, but is {threads}")
        if not 0 < recall <= 1:
            raise InputError(f"recall must be above 0 and at most 1, but is {recall}")
        k = k if k < sys.maxsize else sys.maxsize
        return self._native.search(_floats(query, "query row"), k, exclude, allow, threads, recall)

    def upsert(self, ids: Ids, vectors: ArrayLike) -> None:
        """Add rows, replacing any with the same ids. A search sees all of them or none."""
        matrix = _floats(vectors, "row")
        self._native.upsert(ids, matrix.reshape(0, 0) if matrix.shape == (0,) else matrix)

    def remove(self, ids: Ids) -> None:
        """Remove rows; unknown ids are ignored."""
        self._native.remove(ids)

    def vectors(self, ids: Ids) -> NDArray[np.float32]:
        """The stored rows, which for cosine have length 1 or 0. An unknown id is a `KeyError`."""
        return self._native.vectors(ids)

    def contains(self, ids: Ids) -> NDArray[np.bool_]:
        """Whether each id is present."""
        return self._native.contains(ids)

    def ids(self) -> IdArray:
        """Every id, in no particular order."""
        return self._native.ids()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the index to a file. A reader finds the old file or the new one, never a part."""
        with replacing(Path(path)) as temporary:
            temporary.touch()  # Unlike the native module's, Python's errors name the path.
            self._native.write(temporary)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Check a saved index and map it into memory, where processes share one copy.

        Changes stay private to this index. Replace the file by renaming, as `save` does, and never
        write into it while it is loaded.
        """
        index = cls.__new__(cls)
        try:
            with Path(path).open("rb"):  # As in `save`.
                index._native = _scorer.Index.read(Path(path))
        except InputError as error:
            raise InputError(f"{os.fspath(path)}: {error}") from None
        return index

    @property
    def dimensions(self) -> int:
        """The length of a vector; 0 for an index made from `[]`, until its first row arrives."""
        return self._native.describe()[1]

    @property
    def metric(self) -> Metric:
        return "cosine" if self._native.describe()[2] else "dot"

    def __len__(self) -> int:
        return self._native.describe()[0]

    def __contains__(self, id: int | str) -> bool:
        return bool(self._native.contains([id])[0])

    def __repr__(self) -> str:
        return f"<Index of {len(self)} x {self.dimensions}, {self.metric}>"


def _sketch_axes(matrix: NDArray[np.float32], cosine: bool) -> NDArray[np.float32]:
    """A few orthonormal rows that span most of the variance, or none if a few will not do.

    A search reads short sketches along these axes first. They affect only its speed.
    """
    rows, dims = matrix.shape
    if not 32 <= dims <= 2048 or rows < max(8192, 16 * dims):
        return matrix[:0]
    sample = matrix[:: rows // max(2048, 4 * dims)].astype(np.float64)
    if not np.isfinite(sample).all():
        return matrix[:0]
    if cosine:
        sample /= np.linalg.norm(sample, axis=1, keepdims=True) + 1e-300
    # Axes look better on the rows that they were fitted to, so others judge them.
    fitted, judges = sample[::2], sample[1::2]
    axes = np.linalg.eigh(fitted.T @ fitted)[1].T[::-1]
    spanned = (judges @ axes.T).var(axis=0).cumsum()
    enough = int(np.searchsorted(spanned, 0.78 * spanned[-1]))
    # The length of the rest joins them, and the scan takes dimensions in fours.
    count = min(max(enough, dims // 8), dims // 3) // 4 * 4 + 3
    worthwhile = spanned[count - 1] > 0.6 * spanned[-1]
    return np.ascontiguousarray(axes[: count if worthwhile else 0], np.float32)


def _floats(values: ArrayLike, row_name: str) -> NDArray[np.float32]:
    try:
        array = np.asarray(values, np.float32, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(_first_fault(values, row_name) or f"not numbers: {error}") from None
    return array if array.flags.aligned else array.copy()


def _first_fault(rows: object, row_name: str) -> str | None:
    """Which row kept NumPy from making a matrix."""
    if not isinstance(rows, Sequence | np.ndarray) or isinstance(rows, str):
        return None
    for at, row in enumerate(rows):
        try:
            size = np.asarray(row, np.float32).size
        except (TypeError, ValueError, OverflowError) as error:
            return f"{row_name} {at} is not numbers: {error}"
        if size != np.size(rows[0]):
            return f"{row_name} {at} has {size} dimensions, but the first has {np.size(rows[0])}"
    return None
