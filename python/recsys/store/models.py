"""The live model in Redis.

Publishing is atomic because a version has keys of its own, and one SET makes it live:

1. Write the version's keys, each with a TTL, so that a crash leaves nothing for ever.
2. Set `LIVE`.
3. Let the previous version expire soon (servers are still moving off it), and delete older ones.
4. Make the items permanent, and set the lease: a key that says that the version is whole and has
   not expired. Without it, `sync` does all this again.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

import msgspec
import numpy as np
from msgspec import Struct

from recsys.errors import StoreError
from recsys.model import manifest, vectors
from recsys.model.manifest import Manifest
from recsys.model.model import Model
from recsys.model.registry import ModelRegistry
from recsys.model.vectors import Floats, Vectors
from recsys.settings import Settings
from recsys.store import exports, locks
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import models as keys

USER_TTL = 24 * 3600
_PREVIOUS_VERSION_TTL = 600
_PIECE_BYTES = 1 << 20  # Redis serves nobody else while it takes one.


class Published(Struct, frozen=True):
    since: float
    manifest: Manifest

    @property
    def version(self) -> str:
        return self.manifest.info.version


@contextmanager
def locked(settings: Settings) -> Iterator[ModelRegistry]:
    """The registry, for writing, with all other writers kept out."""
    with locks.exclusive(settings, "models"):
        yield ModelRegistry(settings, locks.confirm)


@translate_errors()
def published(store: Store) -> Published | None:
    """Which version is live."""
    data = store.client.get(store.name(keys.LIVE))
    try:
        return None if data is None else msgspec.json.decode(data, type=Published)
    except msgspec.DecodeError as error:
        raise StoreError(f"cannot read {keys.LIVE.name} ({error}): delete that key") from None


@translate_errors()
def download(store: Store, described: Manifest) -> Model:
    """A published model, without its users."""
    name = store.name(keys.items(described.info.version))
    pieces = [store.client.hget(name, number) or b"" for number in range(store.client.hlen(name))]
    return manifest.restore(described, b"".join(pieces))


@translate_errors()
def user_vectors(store: Store, version: str, users: Collection[str]) -> dict[str, Floats | None]:
    """The users' stored vectors, which are never zero, and fit that version's items alone."""
    pipeline = store.client.pipeline(transaction=False)
    for user in users:
        pipeline.hget(store.name(keys.users(version, keys.bucket(user))), user)
    found = (None if data is None else np.frombuffer(data, "<f4") for data in pipeline.execute())
    return dict(zip(users, found, strict=True))


@translate_errors()
def sync(store: Store) -> Published | None:
    """Publish the registry's live version if Redis lacks it, and keep user vectors from expiring.

    Two reads when there is nothing to do. A version that another site published later stays.
    """
    current = published(store)
    if _is_behind(store, ModelRegistry(store.settings), current):
        # Locked, so that no erasure falls between reading a user and writing them.
        with locked(store.settings) as registry:
            current, live = published(store), registry.live()
            if live and _is_behind(store, registry, current):
                previous, current = current, Published(live.since, registry.manifest(live.version))
                _upload(store, registry.load(live.version))
                locks.confirm()
                store.client.set(store.name(keys.LIVE), msgspec.json.encode(current))
                _retire(store, current.version, previous.version if previous else None)
                _renew(store, current.version)
    return current


@translate_errors()
def withdraw(store: Store) -> None:
    """Leave no version live. The one that was expires, as a previous one does."""
    if current := published(store):
        store.client.unlink(store.name(keys.LIVE))
        _retire(store, "", current.version)


@translate_errors()
def republish(store: Store) -> None:
    """As `sync`, but trusting nothing that Redis holds of the registry's live version."""
    if live := ModelRegistry(store.settings).live():
        store.client.unlink(store.name(keys.lease(live.version)))
        sync(store)


@translate_errors()
def forget(store: Store, users: Collection[str]) -> None:
    """Delete the users' vectors from every version, and whatever was exported here about them."""
    pipeline = store.client.pipeline(transaction=False)
    for version in store.client.smembers(store.name(keys.VERSIONS)):
        for user in users:
            pipeline.hdel(store.name(keys.users(version.decode(), keys.bucket(user))), user)
    pipeline.execute()
    exports.forget(store, users)


def _is_behind(store: Store, registry: ModelRegistry, current: Published | None) -> bool:
    """Whether Redis lacks the registry's live version. Also renews a lease that is half gone."""
    left = store.client.ttl(store.name(keys.lease(current.version))) if current else 0
    if current and 0 < left < USER_TTL / 2:
        _renew(store, current.version)
    live = registry.live()
    if live is None or current is None:
        return live is not None
    return live.since > current.since or (live.version == current.version and left <= 0)


def _upload(store: Store, model: Model) -> None:
    version = model.info.version
    store.client.sadd(store.name(keys.VERSIONS), version)
    data = b"".join(vectors.encode(model.items))
    for number, start in enumerate(range(0, len(data), _PIECE_BYTES)):
        _put(store, store.name(keys.items(version)), {number: data[start : start + _PIECE_BYTES]})
    _upload_users(store, version, model.users)


def _upload_users(store: Store, version: str, users: Vectors) -> None:
    buckets: list[dict[bytes, int]] = [{} for _ in range(keys.BUCKETS)]
    for row, user in enumerate(users.ids):
        buckets[keys.bucket(user)][user.encode()] = row
    at_once = _PIECE_BYTES // (users.matrix.shape[1] * 4)
    for name, rows in zip(_user_hashes(store, version), buckets, strict=True):
        # A Redis that came back from a backup may hold users who have been erased since.
        if erased := set(store.client.hkeys(name)).difference(rows):
            store.client.hdel(name, *erased)
        fields = ((user, users.matrix[row].tobytes()) for user, row in rows.items())
        while piece := dict(islice(fields, at_once)):
            _put(store, name, piece)


def _put(store: Store, name: str, fields: dict[bytes, bytes] | dict[int, bytes]) -> None:
    pipeline = store.client.pipeline(transaction=False)
    pipeline.hset(name, mapping=fields).expire(name, USER_TTL).execute()


def _retire(store: Store, live: str, previous: str | None) -> None:
    pipeline = store.client.pipeline(transaction=False)
    stored = {version.decode() for version in store.client.smembers(store.name(keys.VERSIONS))}
    for version in stored - {live}:
        pipeline.unlink(store.name(keys.lease(version)))
        for name in [*_user_hashes(store, version), store.name(keys.items(version))]:
            pipeline.expire(name, _PREVIOUS_VERSION_TTL if version == previous else 0)
    pipeline.execute()
    if gone := stored - {live, previous}:
        store.client.srem(store.name(keys.VERSIONS), *gone)


def _renew(store: Store, version: str) -> None:
    pipeline = store.client.pipeline(transaction=False)
    for name in _user_hashes(store, version):
        pipeline.expire(name, USER_TTL)
    pipeline.persist(store.name(keys.items(version))).execute()
    # A minute early, so that the lease never outlives the vectors that it vouches for.
    store.client.set(store.name(keys.lease(version)), 1, ex=USER_TTL - 60)


def _user_hashes(store: Store, version: str) -> list[str]:
    return [store.name(keys.users(version, bucket)) for bucket in range(keys.BUCKETS)]
