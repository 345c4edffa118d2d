"""A shard is a set of keys that one script writes atomically. A single server has one."""

import itertools
import zlib
from functools import cache

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from recsys.store.keys import Key

#: Part of the stored format: another number would move every key.
CLUSTER_SHARDS = 16


def shard_of(route: str, shards: int) -> int:
    return zlib.crc32(route.encode()) % shards


def in_shard(key: Key, shard: int) -> Key:
    """One shard's copy of a key."""
    return Key(key.name, _route(shard))


@cache
def _route(shard: int) -> str:
    names = map(str, itertools.count())
    return next(name for name in names if shard_of(name, CLUSTER_SHARDS) == shard)


@cache
def cluster_tags() -> tuple[str, ...]:
    """One hash tag in each equal range of slots, so that shards spread evenly over the nodes."""
    found: dict[int, str] = {}
    for number in itertools.count():
        tag = f"{{r{number}}}"
        found.setdefault(key_slot(tag.encode()) * CLUSTER_SHARDS // REDIS_CLUSTER_HASH_SLOTS, tag)
        if len(found) == CLUSTER_SHARDS:
            break
    return tuple(tag for _, tag in sorted(found.items()))
