"""Writing to a Redis that has reached `maxmemory`. Only for small writes that remove something."""

from typing import Any

from recsys.store.connection import Store

#: The first line of a script that may write while Redis is full.
EVEN_IF_FULL = "#!lua flags=allow-oom\n"
COMMAND = EVEN_IF_FULL + "return redis.call(ARGV[1], KEYS[1], unpack(ARGV, 2))"


def write(store: Store, command: str, key: str | bytes, *args: object) -> Any:
    """Run a command on one key, which a full Redis would otherwise refuse."""
    return store.client.eval(COMMAND, 1, key, command, *args)
