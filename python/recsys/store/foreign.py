"""Reading keys that other programs wrote, from any Redis. Nothing here writes."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from recsys.settings import Settings
from recsys.store.connection import connect, translate_errors

_KEYS_AT_ONCE = 2000
_COMMANDS = {"string": "GET", "hash": "HGETALL"}


def scan(settings: Settings, url: str, prefix: str, kind: str) -> Iterator[list[tuple[bytes, Any]]]:
    """Yield lists of (the rest of the key, its value), for the strings or hashes with a prefix.

    A key may come twice, as SCAN allows. One that expires meanwhile is left out.
    """
    with translate_errors(), connect(replace(settings, redis_url=url)) as store:
        for server in store.primaries():
            keys = server.scan_iter(f"{prefix}*", count=_KEYS_AT_ONCE, _type=kind)
            while page := list(islice(keys, _KEYS_AT_ONCE)):
                pipeline = server.pipeline(transaction=False)
                for key in page:
                    pipeline.execute_command(_COMMANDS[kind], key)
                found = zip(page, pipeline.execute(), strict=True)
                yield [(key[len(prefix) :], value) for key, value in found if value]
