"""On several machines, the rows of dimensions that views have used, as numbered blocks of lines.

Each block has a random stamp, by which a reader notices that Redis has lost what it had read.
"""

import secrets
from typing import NamedTuple

from recsys.store import full
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import analytics

_BLOCKS_AT_ONCE = 100


class Position(NamedTuple):
    """How many blocks have been read, and the stamp of the last."""

    count: int  # type: ignore[assignment]
    stamp: bytes | None


START = Position(0, None)


@translate_errors()
def names(store: Store) -> list[str]:
    return sorted(each.decode() for each in store.client.smembers(store.name(analytics.HISTORIES)))


@translate_errors()
def read(store: Store, name: str, after: Position) -> tuple[int, list[bytes], Position]:
    """The number of the first new block, the new blocks, and the position after them."""
    key = store.name(analytics.history(name))
    stored, last, stamp = store.client.hmget(key, "count", "stamp", f"stamp:{after.count - 1}")
    first, count = after.count if stamp == after.stamp else 0, int(stored or 0)
    blocks: list[bytes] = []
    for start in range(first, count, _BLOCKS_AT_ONCE):
        numbers = range(start, min(start + _BLOCKS_AT_ONCE, count))
        blocks += (block or b"" for block in store.client.hmget(key, *numbers))
    return first, blocks, Position(count, last)


@translate_errors()
def append(store: Store, name: str, block: bytes) -> None:
    key, stamp = store.name(analytics.history(name)), secrets.token_hex(4)
    count = int(store.client.hget(key, "count") or 0)
    store.client.sadd(store.name(analytics.HISTORIES), name)
    fields = {count: block, f"stamp:{count}": stamp, "stamp": stamp, "count": count + 1}
    store.client.hset(key, mapping=fields)


@translate_errors()
def replace(store: Store, name: str, number: int, block: bytes) -> None:
    full.write(store, "HSET", store.name(analytics.history(name)), number, block)


@translate_errors()
def reached(store: Store, name: str) -> float:
    return float(store.client.hget(store.name(analytics.history(name)), "reached") or 0)


@translate_errors()
def set_reached(store: Store, name: str, time: float) -> None:
    store.client.hset(store.name(analytics.history(name)), "reached", repr(time))


@translate_errors()
def drop(store: Store, name: str) -> None:
    store.client.unlink(store.name(analytics.history(name)))
    store.client.srem(store.name(analytics.HISTORIES), name)
