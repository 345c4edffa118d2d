"""The other Redis servers that have been exported to, so that an erasure reaches them too.

`exports.json` has each one's URL, until its last export has expired. It is in the data folder, or
on several machines in the object store.
"""

import time
from collections.abc import Collection

import msgspec

from recsys.errors import StoreError, UnavailableError
from recsys.files import write_atomically
from recsys.object_store import ObjectStore
from recsys.settings import Settings
from recsys.store import exports, locks
from recsys.store.connection import connect

_FILE = "exports.json"


def remember(settings: Settings, url: str) -> None:
    with locks.exclusive(settings, "exports"):
        content = msgspec.json.encode(_unexpired(settings) | {url: time.time() + exports.TTL})
        if settings.control:
            (store := ObjectStore.of(settings)).write(f"{store.root}/{_FILE}", content)
        else:
            write_atomically(settings.home / _FILE, content)


def forget(settings: Settings, users: Collection[str]) -> None:
    for url in _unexpired(settings):
        try:
            with connect(msgspec.structs.replace(settings, redis_url=url)) as store:
                exports.forget(store, users)
        except (StoreError, UnavailableError) as error:
            raise UnavailableError(f"a Redis that was exported to: {error}") from None


def _unexpired(settings: Settings) -> dict[str, float]:
    try:
        if settings.control:
            content = (store := ObjectStore.of(settings)).cat_file(f"{store.root}/{_FILE}")
        else:
            content = (settings.home / _FILE).read_bytes()
    except FileNotFoundError:
        return {}
    targets = msgspec.json.decode(content, type=dict[str, float])
    return {url: until for url, until in targets.items() if until > time.time()}
