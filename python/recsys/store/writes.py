"""Writes as values: what a job wants done, for the fence to apply."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from recsys.store.keys import Key
from recsys.store.shards import CLUSTER_SHARDS


class Write(Struct, frozen=True):
    """One call of the primitive `lua/ops/{op}.lua`.

    `args` holds rows of one width, end to end: numbers, text, `binary(...)` or lists of those,
    never None. The write goes to the shard of its first key, unless it has `routes`.
    """

    op: str
    keys: Sequence[Key]
    args: Sequence[Any]
    #: For each row, the route that picks its shard. Each shard then has its own copy of `keys`.
    routes: Sequence[str] | None = None
    #: For each row, its event's id and time: a row is dropped if that event has been applied.
    #: Rows may share an event, but repeats within the batch must be gone (`deduplicate`).
    ids: Sequence[str] | None = None
    times: Sequence[float] | None = None
    #: Bytes of `args` that fewer rows would not save, and so are no reason for smaller spans.
    fixed: int = 0
    #: Whether every shard gets all the rows, for its own copy of `keys`.
    broadcast: bool = False


def binary(data: bytes) -> msgspec.Raw:
    """Bytes as an argument. Redis's msgpack reader knows strings, but not the binary type."""
    return msgspec.Raw(b"\xdb" + len(data).to_bytes(4) + data)


def by_shard(write: Write, shard: Callable[[str], int]) -> Iterator[tuple[int, Write]]:
    if write.broadcast:
        yield from ((number, write) for number in range(CLUSTER_SHARDS))
        return
    if write.routes is None:
        yield shard(write.keys[0].route), write
        return
    rows = defaultdict(list)
    for row, route in enumerate(write.routes):
        rows[shard(route)].append(row)
    width = len(write.args) // max(len(write.routes), 1)
    for number, mine in rows.items():
        args = [arg for row in mine for arg in write.args[row * width : (row + 1) * width]]
        ids = [write.ids[row] for row in mine] if write.ids else None
        times = [write.times[row] for row in mine] if write.times else None
        yield number, Write(write.op, write.keys, args, None, ids, times)
