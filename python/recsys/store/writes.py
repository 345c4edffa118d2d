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
    #: For each row, its event's key (`events.repeats.keys`) and time. A repeat's rows are dropped.
    #: Rows with one key and time belong to one event, so `deduplicate` must have run before.
    ids: Sequence[str] | None = None
    times: Sequence[float] | None = None
    #: The bytes of `args` that do not grow with the rows. Batch sizing leaves them out of account.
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
