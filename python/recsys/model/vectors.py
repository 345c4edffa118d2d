"""Vectors by id, and their binary form in files and Redis.

    magic and format (8 bytes) | rows, width, bytes of ids (3 x u64) | f32 matrix | ids

Numbers are little-endian. A 0xFF byte, which UTF-8 never uses, stands before and after each id, so
that one id can be found and blanked without parsing or rewriting the file.
"""

import mmap
import struct
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cached_property
from itertools import compress, repeat
from pathlib import Path

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys.errors import InputError

Floats = NDArray[np.float32]

_MAGIC = b"RECVEC\x00\x01"
_HEADER = struct.Struct("<8sQQQ")
_FENCE, _BLANK = b"\xff", b"\xfe"


class Vectors(Struct, frozen=True, dict=True, eq=False):
    """`matrix[i]` is the vector of `ids[i]`."""

    ids: list[str]
    matrix: Floats

    @cached_property
    def rows(self) -> dict[str, int]:
        return dict(zip(self.ids, range(len(self.ids)), strict=True))

    def find(self, ids: Iterable[str]) -> NDArray[np.intp]:
        """The row of each id, or -1."""
        return np.fromiter(map(self.rows.get, ids, repeat(-1)), np.intp)

    def where(self, keep: NDArray[np.bool_]) -> "Vectors":
        if keep.all():
            return self
        return Vectors([self.ids[row] for row in np.flatnonzero(keep).tolist()], self.matrix[keep])

    def without(self, ids: Collection[str]) -> "Vectors":
        return self.where(np.array([id not in ids for id in self.ids], bool)) if ids else self

    def nonzero(self) -> "Vectors":
        """Less the zero vectors, which point nowhere and so cannot rank or be ranked."""
        return self.where(np.asarray(self.matrix.any(axis=1)))


def encode(vectors: Vectors) -> Iterator[bytes | memoryview]:
    """The binary form, in pieces so that the matrix is not copied."""
    ids = _FENCE.join([b"", *map(str.encode, vectors.ids), b""])
    yield _HEADER.pack(_MAGIC, *vectors.matrix.shape, len(ids))
    yield np.ascontiguousarray(vectors.matrix, "<f4").reshape(-1).view(np.uint8).data
    yield ids


def decode(data: bytes | bytearray) -> Vectors:
    """The inverse of `encode`, less any blanked ids. The matrix is a view of `data`."""
    rows, width, start = _layout(data)
    ids = data[start:].decode(errors="surrogateescape").split("\udcff")[1:-1]
    if len(ids) != rows:
        raise InputError("the vectors are damaged: they and their ids differ in number")
    matrix = np.frombuffer(data, "<f4", rows * width, _HEADER.size).reshape(rows, width)
    vectors = Vectors(ids, matrix)
    if data.find(_BLANK, start) < 0:
        return vectors
    return vectors.where(np.array(["\udcfe" not in id for id in ids]))


def as_text(vectors: Vectors) -> Iterator[tuple[str, str]]:
    """Each id and its values with spaces between them. Nine digits give an f32 back exactly."""
    form = " ".join(["%.9g"] * vectors.matrix.shape[1])
    for id, row in zip(vectors.ids, vectors.matrix, strict=True):
        yield id, form % tuple(row.tolist())


def blank(path: Path, ids: Collection[str]) -> None:
    """Overwrite some ids and their vectors in a file. Ids go last, so a retry finishes the job."""
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        blank_bytes(data, ids, data.flush)


def blank_bytes(
    data: bytearray | mmap.mmap, ids: Collection[str], flush: Callable[[], object] = lambda: None
) -> bool:
    """The same in the binary form. Whether it held any of the ids."""
    wanted = {id.encode() for id in ids}
    _, width, start = _layout(data)
    names, size = bytes(data[start:]).split(_FENCE)[1:-1], width * 4
    if not (rows := list(compress(range(len(names)), map(wanted.__contains__, names)))):
        return False
    for row in rows:
        data[_HEADER.size + row * size : _HEADER.size + (row + 1) * size] = bytes(size)
        names[row] = _BLANK * len(names[row])
    flush()
    data[start:] = _FENCE.join([b"", *names, b""])
    flush()
    return True


def _layout(data: bytes | bytearray | mmap.mmap) -> tuple[int, int, int]:
    """Rows, width, and where the ids start."""
    if len(data) < _HEADER.size or data[: len(_MAGIC)] != _MAGIC:
        raise InputError("the vectors are damaged, or in a format that this version cannot read")
    _, rows, width, id_bytes = _HEADER.unpack_from(data)
    start = _HEADER.size + rows * width * 4
    if len(data) != start + id_bytes:
        raise InputError("the vectors are damaged: their length is wrong")
    return rows, width, start
