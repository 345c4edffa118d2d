"""Caches in the data folder whose arrays are mapped into memory, so processes share one copy.

    magic and format (8 bytes) | bytes of the tree (u64) | the tree, as msgpack | arrays | CRC-32

Everything in them can be made again, so one that is damaged, or of another format, counts as
missing. Raise the format with any change to what a cache holds.
"""

import logging
import mmap
import shutil
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from recsys import files

_log = logging.getLogger("recsys")
_T = TypeVar("_T")

#: With fewer items than this, making things anew is quick enough.
MANY_ITEMS = 20_000
_MAGIC, _HEADER, _ALIGNMENT = b"RECMAP\x00\x02", struct.Struct("<8sQ"), 64


class Cache:
    """One folder of `HOME/cache/KIND`. Storing it deletes the others of its kind."""

    def __init__(self, home: Path, kind: str, name: str) -> None:
        self._home, self._folder = home, home / "cache" / kind / name
        self._writable = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold this to read or store, so that one process does the work and the others wait."""
        with ExitStack() as stack:
            try:
                files.private_folder(self._home)
                self._folder.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(files.locked(self._folder.parent.with_suffix(".lock")))
                self._writable = True
            except OSError as error:
                _log.warning("starts will be slow, since no cache can be kept: %s", error)
            yield

    def read(self, read: Callable[[Path], _T]) -> _T | None:
        try:
            return read(self._folder)
        except (OSError, ValueError):
            return None

    def store(self, write: Callable[[Path], None]) -> bool:
        """Whether it worked. A process that has mapped the old files keeps them."""
        if not self._writable:
            return False
        draft = self._folder.with_name("draft")
        try:
            for old in self._folder.parent.iterdir():
                shutil.rmtree(old)
            draft.mkdir()
            write(draft)
            draft.rename(self._folder)
        except OSError as error:
            _log.warning("starts will be slow, since no cache can be kept: %s", error)
            shutil.rmtree(draft, ignore_errors=True)
            return False
        return True


def save(path: Path, tree: object) -> None:
    """Write anything that msgpack takes, with NumPy arrays anywhere in it."""
    parts: list[Any] = []

    def placed(array: NDArray[Any]) -> msgspec.msgpack.Ext:
        place = array.dtype.str, array.shape, sum(map(len, parts))
        parts.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        parts.append(bytes(-array.nbytes % _ALIGNMENT))
        return msgspec.msgpack.Ext(0, msgspec.msgpack.encode(place))

    encoded, checksum = msgspec.msgpack.encode(tree, enc_hook=placed), 0
    head = _HEADER.pack(_MAGIC, len(encoded)) + encoded
    with path.open("wb") as file:
        for part in (head, bytes(-len(head) % _ALIGNMENT), *parts):
            file.write(part)
            checksum = zlib.crc32(part, checksum)
        file.write(checksum.to_bytes(4))


def load(path: Path) -> Any:
    """The inverse of `save`. The arrays are read-only. Raises ValueError if the file is damaged."""
    with path.open("rb") as file:
        data = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    if data[: len(_MAGIC)] != _MAGIC or zlib.crc32(data[:-4]).to_bytes(4) != data[-4:]:
        raise ValueError("damaged, or of another format")
    end = _HEADER.size + _HEADER.unpack_from(data)[1]

    def array(_: int, place: memoryview) -> NDArray[Any]:
        dtype, shape, offset = msgspec.msgpack.decode(place)
        return np.ndarray(shape, dtype, data, end + -end % _ALIGNMENT + offset)

    return msgspec.msgpack.decode(data[_HEADER.size : end], ext_hook=array)


def packed(value: object) -> NDArray[np.uint8]:
    """A large value as an array, which `load` leaves for `msgspec.msgpack.decode`."""
    return np.frombuffer(msgspec.msgpack.encode(value), np.uint8)
