"""Reading keys that other programs wrote, from any Redis. Nothing here writes."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from recsys.settings import Settings
from recsys.store.connection import connect, translate_errors

_BATCH = 2000


def strings(settings: Settings, url: str, prefix: str) -> Iterator[list[tuple[bytes, bytes]]]:
    """Batches of (the rest of the key, its value)."""
    return _read(settings, url, prefix, "string", "GET")


def hashes(
    settings: Settings, url: str, prefix: str
) -> Iterator[list[tuple[bytes, dict[bytes, bytes]]]]:
    """Batches of (the rest of the key, its fields)."""
    return _read(settings, url, prefix, "hash", "HGETALL")


def _read(
    settings: Settings, url: str, prefix: str, kind: str, command: str
) -> Iterator[list[tuple[bytes, Any]]]:
    """A key may come twice, as SCAN allows. One that expires meanwhile is left out."""
    with translate_errors(), connect(replace(settings, redis_url=url)) as store:
        for server in store.primaries():
            keys = server.scan_iter(f"{prefix}*", count=_BATCH, _type=kind)
            while batch := list(islice(keys, _BATCH)):
                pipeline = server.pipeline(transaction=False)
                for key in batch:
                    pipeline.execute_command(command, key)
                found = zip(batch, pipeline.execute(), strict=True)
                yield [(key[len(prefix) :], value) for key, value in found if value]
