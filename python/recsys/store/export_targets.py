"""The other Redis servers that have been exported to, so that an erasure reaches them too.

`exports.json` in the data folder has each one's URL, until its last export has expired.
"""

import time
from collections.abc import Collection
from pathlib import Path

import msgspec

from recsys.errors import StoreError, UnavailableError
from recsys.files import locked, private_folder, write_atomically
from recsys.settings import Settings
from recsys.store import exports
from recsys.store.connection import connect


def remember(settings: Settings, url: str) -> None:
    with locked(private_folder(settings.home) / "exports.lock"):
        targets = _unexpired(settings.home) | {url: time.time() + exports.TTL}
        write_atomically(settings.home / "exports.json", msgspec.json.encode(targets))


def forget(settings: Settings, users: Collection[str]) -> None:
    for url in _unexpired(settings.home):
        try:
            with connect(msgspec.structs.replace(settings, redis_url=url)) as store:
                exports.forget(store, users)
        except (StoreError, UnavailableError) as error:
            raise UnavailableError(f"a Redis that was exported to: {error}") from None


def _unexpired(home: Path) -> dict[str, float]:
    try:
        targets = msgspec.json.decode((home / "exports.json").read_bytes(), type=dict[str, float])
    except FileNotFoundError:
        return {}
    return {url: until for url, until in targets.items() if until > time.time()}
