"""The other Redis servers that have been exported to, so that an erasure reaches them too.

`exports.json` has each one's URL without its secrets, until its last export has expired. It is in
the data folder, or on several machines in the object store. Our Redis has the whole URL.
"""

import time
from collections.abc import Collection

import msgspec

from recsys.errors import StoreError, UnavailableError
from recsys.files import write_atomically
from recsys.object_store import ObjectStore
from recsys.settings import Settings
from recsys.store import exports, full, locks
from recsys.store.connection import Store, connect, translate_errors
from recsys.store.keys import models as keys

_FILE = "exports.json"


def remember(settings: Settings, url: str, redacted: str) -> None:
    with locks.exclusive(settings, "exports"):
        content = msgspec.json.encode(_unexpired(settings) | {redacted: time.time() + exports.TTL})
        if settings.control:
            (store := ObjectStore.of(settings)).write(f"{store.root}/{_FILE}", content)
        else:
            write_atomically(settings.home / _FILE, content)
    if url != redacted:
        with connect(settings) as ours, translate_errors():
            full.write(ours, "SET", ours.name(keys.export_url(redacted)), url, "EX", exports.TTL)


def forget(settings: Settings, ours: Store, users: Collection[str]) -> None:
    for redacted in _unexpired(settings):
        url = _whole_url(ours, redacted)
        try:
            with connect(msgspec.structs.replace(settings, redis_url=url)) as store:
                exports.forget(store, users)
        except (StoreError, UnavailableError) as error:
            raise UnavailableError(f"a Redis that was exported to: {error}") from None


@translate_errors()
def _whole_url(ours: Store, redacted: str) -> str:
    if "***" not in redacted:
        return redacted
    if url := ours.client.get(ours.name(keys.export_url(redacted))):
        return str(url.decode())
    raise UnavailableError(
        f"Redis has lost the password of {redacted}, which was exported to; export to it again, or"
        " wait until that export has expired"
    )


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
