"""Arrow columns as arguments of writes, without a Python object for each value."""

from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.store.constants import FIELD


def constant(value: bytes) -> Any:
    """Make a binary scalar. Without a stated type, Arrow looks for optional packages each time."""
    return pa.scalar(value, pa.binary())


def single(column: Any) -> Any:
    """A column as one array."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_bytes(column: Any) -> Any:
    """A column's values as their text."""
    column = single(column)
    return column if column.type == pa.binary() else column.cast(pa.string()).cast(pa.binary())


def joined(columns: list[Any], separator: bytes = FIELD, null: bytes = b"") -> Any:
    """Concatenate each row's values, with `separator` between them."""
    if len(columns) == 1 and not columns[0].null_count:
        return columns[0]
    return pc.binary_join_element_wise(
        *columns, constant(separator), null_handling="replace", null_replacement=null
    )


def buffers(values: Any) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """The offsets and the data of a binary array."""
    _, offsets, data = values.buffers()
    found = np.frombuffer(offsets, np.int32, len(values) + 1, 4 * values.offset)
    return found, np.frombuffer(data or b"", np.uint8)


def cut(data: Any, offsets: NDArray[Any]) -> Any:
    """The binary array of the pieces of `data` between these offsets."""
    parts = [None, pa.py_buffer(offsets.astype(np.int32, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, parts)


def fixed(values: NDArray[Any]) -> Any:
    """Turn each row of a NumPy array into one binary value."""
    rows = np.ascontiguousarray(values)
    return cut(rows.view(np.uint8), np.arange(len(rows) + 1) * (rows.nbytes // max(len(rows), 1)))


def packed(values: Any) -> msgspec.Raw:
    """Encode a binary array as a msgpack list of strings."""
    headers = np.empty(len(values), [("type", "u1"), ("length", ">u4")])
    headers["type"], headers["length"] = 0xDB, np.diff(buffers(values)[0])
    offsets, data = buffers(joined([fixed(headers), values], b""))
    return msgspec.Raw(b"\xdd" + len(values).to_bytes(4) + data[: offsets[-1]].data)
