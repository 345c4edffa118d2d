"""Publishing, listing and rolling back models: files first, then Redis from the files."""

import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from recsys.errors import InputError, UnavailableError
from recsys.logs.control import ControlLog
from recsys.model.manifest import Manifest
from recsys.model.model import Info, Model
from recsys.model.registry import Live, ModelRegistry
from recsys.model.vectors import Vectors
from recsys.serve.state.warming import warm_caches
from recsys.settings import Settings
from recsys.store import connect, models
from recsys.store.ownership import claim

MAX_DIMENSIONS = 8192


def publish(settings: Settings, model: Model, *, activate: bool = True) -> Info:
    """Store the model as a new version and, unless `activate` is false, make it live."""
    items, users = _checked(model.items, "item"), _checked(model.users, "user")
    width = items.matrix.shape[1]
    if not items.ids:
        raise InputError("a model needs at least one item whose vector is not zero")
    if users.ids and users.matrix.shape[1] != width:
        raise InputError(f"items have {width} dimensions, but users have {users.matrix.shape[1]}")
    with models.locked(settings) as registry:
        # An erasure made while this model was trained could not reach it.
        (control := ControlLog(settings)).sync()
        users = users.without(control.erased(users.ids))
        users = users if users.ids else Vectors([], items.matrix[:0])
        info = registry.add(Model(model.info, items, users), time.time()).info
        if activate:
            was = registry.live()
            _set_live(settings, registry, info.version, (was.version, *was.earlier) if was else ())
        _prune(registry, settings.training.keep, info.version)
    if activate:
        _sync_saved(settings, info.version)
        warm_caches(settings)
    return info


def rollback(settings: Settings, version: str | None = None) -> Info:
    """Make this version live, or by default the one that was live before the present one."""
    with models.locked(settings) as registry:
        stored, was = registry.versions(), registry.live()
        earlier = [each for each in was.earlier if each in stored] if was else []
        if version is None:
            if not earlier:
                raise InputError("there is no earlier model to roll back to")
            version = earlier[0]
        if version not in stored:
            raise InputError(f"there is no model {version}: `recsys models` lists them")
        info = registry.load(version).info  # A damaged version must not become live.
        if version in earlier:
            earlier = earlier[earlier.index(version) + 1 :]
        elif was and was.version != version:
            earlier.insert(0, was.version)
        _set_live(settings, registry, version, tuple(earlier))
    _sync_saved(settings, version)
    warm_caches(settings)
    return info


def withdraw(settings: Settings) -> None:
    """Leave no version live. A running server keeps its model until it is told to drop it."""
    with models.locked(settings) as registry, connect(settings) as store:
        registry.set_live(None)
        models.withdraw(store)


def delete(settings: Settings, unwanted: Collection[str]) -> None:
    """Delete these versions, but not the live one."""
    with models.locked(settings) as registry:
        live = [current.version] if (current := registry.live()) else []
        registry.prune([*live, *(each for each in registry.versions() if each not in unwanted)])


def restore(settings: Settings) -> None:
    """Write the live model from the files to Redis again, which also renews its TTL."""
    with connect(settings) as store:
        claim(store)
        models.republish(store)


def live(settings: Settings) -> Model | None:
    """The live model, with its users, from the files."""
    registry = ModelRegistry(settings)
    return registry.load(current.version) if (current := registry.live()) else None


def versions(settings: Settings) -> tuple[str | None, list[Manifest]]:
    """The live version, and every one that can be read, newest first."""
    registry, readable = ModelRegistry(settings), []
    for version in registry.versions():
        with suppress(InputError):
            readable.append(registry.manifest(version))
    return (current.version if (current := registry.live()) else None), readable


def forget(settings: Settings, users: Collection[str]) -> None:
    """Remove users from every stored version and from Redis. Log their erasure first."""
    with models.locked(settings) as registry, connect(settings) as store:
        registry.forget(users)
        models.forget(store, users)


def _checked(vectors: Vectors, what: str) -> Vectors:
    matrix = np.asarray(vectors.matrix, np.float32)
    if matrix.ndim != 2 or len(matrix) != len(vectors.ids):
        raise InputError(f"there are {len(vectors.ids)} {what} ids for vectors of {matrix.shape}")
    if matrix.shape[1] > MAX_DIMENSIONS:
        raise InputError(f"{what} vectors may have at most {MAX_DIMENSIONS} dimensions")
    if len(bad := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise InputError(f"the vector of {what} {vectors.ids[bad[0]]!r} holds NaN or infinity")
    if len(set(vectors.ids)) < len(vectors.ids):
        raise InputError(f"{what} {Counter(vectors.ids).most_common(1)[0][0]!r} has two vectors")
    return Vectors(vectors.ids, matrix).nonzero()


def _set_live(
    settings: Settings, registry: ModelRegistry, version: str, earlier: tuple[str, ...]
) -> None:
    """Record the choice as later than any before it, even if a clock has gone back."""
    before = [was.since] if (was := registry.live()) else []
    with suppress(UnavailableError), connect(settings) as store:
        before += [current.since] if (current := models.published(store)) else []
    since = max([time.time(), *(each + 0.001 for each in before)])
    registry.set_live(Live(version, since, earlier[: settings.training.keep]))


def _prune(registry: ModelRegistry, keep: int, newest: str) -> None:
    """However many versions fail to go live, the live one and the one before it stay."""
    current = registry.live()
    needed = [newest, *((current.version, *current.earlier[:1]) if current else ())]
    registry.prune([*needed, *list(dict.fromkeys([*needed, *registry.versions()]))[:keep]])


def _sync_saved(settings: Settings, version: str) -> None:
    try:
        with connect(settings) as store:
            claim(store)
            models.sync(store)
    except UnavailableError as error:
        raise UnavailableError(
            f"{error}. Model {version} is saved, and goes live when the outage ends"
        ) from None
