"""The Redis commands that we need, and checking that our user may run them.

A script does not roll back, so a command that is refused halfway would leave part of a batch.
"""

from typing import Any
from weakref import WeakSet

from redis.exceptions import NoPermissionError

from recsys.errors import StoreError
from recsys.store.connection import Store, hello
from recsys.store.local.binary import OLDEST_VERSION
from recsys.store.scripts import lua

COMMANDS = (
    *("EVAL", "EVALSHA", "MULTI", "EXEC", "PING", "TIME", "WAIT"),
    *("DEL", "EXISTS", "EXPIRE", "EXPIREAT", "PERSIST", "PTTL", "RENAME", "SCAN", "TTL", "TYPE"),
    *("UNLINK", "APPEND", "GET", "GETRANGE", "INCRBY", "MGET", "SET", "SETRANGE"),
    *("BITFIELD", "BITOP", "SETBIT", "PFADD", "PFCOUNT", "LPUSH", "LRANGE", "LREM", "LTRIM"),
    *("HDEL", "HEXISTS", "HGET", "HGETALL", "HINCRBY", "HKEYS", "HLEN", "HMGET", "HSCAN", "HSET"),
    *("HSETNX", "SADD", "SCARD", "SISMEMBER", "SMEMBERS", "SMISMEMBER", "SREM"),
    *("XADD", "XLEN", "XRANGE", "XREVRANGE", "XTRIM"),
    *("ZADD", "ZCARD", "ZINCRBY", "ZLEXCOUNT", "ZMSCORE"),
    *("ZPOPMIN", "ZRANGE", "ZRANGEBYSCORE", "ZREM", "ZREMRANGEBYRANK", "ZREMRANGEBYSCORE"),
    *("ZREVRANGE", "ZSCAN", "ZSCORE"),
)
#: How the names of our keys start, after a shard's tag.
PREFIXES = ("recsys:", "recsys-model:", "recsys-schedule:", "ch:")
#: The same for the exported keys that an erasure deletes, which have no tag.
EXPORTED = ("user:", "uEmb:")

_checked: WeakSet[Store] = WeakSet()


def check(store: Store) -> None:
    """Refuse a server that is too old, or a user who lacks a command or some of our keys."""
    if store in _checked:
        return
    for server, tag in {store.server_of(tag): tag for tag in store.tags}.items():
        if int((version := hello(server)["version"]).split(".")[0]) < OLDEST_VERSION:
            raise StoreError(f"Redis {version} is too old; upgrade to {OLDEST_VERSION} or later")
        keys = " ".join(f"{each}*" for each in [*(tag + own for own in PREFIXES), *EXPORTED])
        if missing := server.eval(lua("missing_permissions"), 0, keys, *COMMANDS):
            raise StoreError(
                f"the Redis user lacks {b' '.join(missing).decode().lower()};"
                " grant that with ACL SETUSER"
            )
    _checked.add(store)


def info(server: Any, section: str) -> dict[str, Any]:
    """A section of INFO, or nothing if our user may not read it."""
    try:
        return dict(server.info(section))
    except NoPermissionError:
        return {}
