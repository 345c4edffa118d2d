"""The model that a serving process holds in memory."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from recsys.errors import InputError, RecsysError, UnavailableError
from recsys.model import cache
from recsys.model.model import Model
from recsys.model.registry import ModelRegistry
from recsys.store import models
from recsys.store.connection import Store

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 30  # For a damaged version, which is costly to read again each second.
#: Redis says when a version goes live. A remote registry is asked this often too, in case its
#: publisher died before telling Redis.
_REMOTE_SECONDS = 60


class LiveModel:
    """`model` is None until `refresh()` finds one, and from then on the last that loaded whole.

    A request reads `model` once and asks for user vectors by its version, so it never mixes two.
    """

    def __init__(self, store: Store, clock: Callable[[], float] = time.monotonic):
        self.model: Model | None = None
        #: Why the last refresh failed, if it did.
        self.problem: str | None = None
        self._store, self._clock = store, clock
        self._refreshing = threading.Lock()
        self._damaged: tuple[str | None, float] = (None, 0)
        #: What Redis had published when it last agreed with the registry, and when that was.
        self._synced: tuple[models.Published | None, float] = (None, -math.inf)

    def refresh(self) -> Model | None:
        """Move to the live version, and refill a Redis that lost it. Raises nothing.

        Cheap when nothing changed, but a swap takes as long as building the index: call it about
        once a second, away from the requests.
        """
        with self._refreshing:
            try:
                self._load_live_version()
                self.problem = None
            except (RecsysError, OSError) as error:
                if str(error) != self.problem:
                    _log.warning("cannot refresh the model: %s", error)
                self.problem, self._synced = str(error), (None, -math.inf)
                if self.model is None:
                    self._start_from_files()
        return self.model

    def _load_live_version(self) -> None:
        current = models.published(self._store)
        if self._clock() < self._damaged[1] and self._damaged[0] == (current and current.version):
            raise InputError(self.problem)
        try:
            registry, away = ModelRegistry(self._store.settings), None
            try:
                current = self._sync(registry, current)
            except UnavailableError as error:  # Redis has just answered, and has the model too.
                away = error
            if current and (self.model is None or self.model.info.version != current.version):
                load = partial(self._load, registry, current)
                self.model = cache.prepared(self._store.settings.home, current.manifest, load)
        except InputError:
            self._damaged = (current.version if current else None, self._clock() + _RETRY_SECONDS)
            raise
        if away:
            raise away

    def _load(self, registry: ModelRegistry, current: models.Published) -> Model:
        try:
            return registry.load(current.version, users=False)
        except (InputError, UnavailableError):
            return models.download(self._store, current.manifest)

    def _sync(
        self, registry: ModelRegistry, current: models.Published | None
    ) -> models.Published | None:
        agreed, when = self._synced
        if not registry.remote or current != agreed or self._clock() - when >= _REMOTE_SECONDS:
            current = models.sync(self._store)
            self._synced = current, self._clock()
        return current

    def _start_from_files(self) -> None:
        with suppress(RecsysError, OSError):
            live = (registry := ModelRegistry(self._store.settings)).live()
            for version in (live.version, *live.earlier) if live else ():
                with suppress(InputError):
                    self.model = registry.load(version, users=False).prepared()
                    break
