"""The model that a serving process holds in memory."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from recsys.errors import InputError, RecsysError
from recsys.model.model import Model
from recsys.model.registry import ModelRegistry
from recsys.store import models
from recsys.store.connection import Store

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 30  # For a damaged version, which is costly to read again each second.


class LiveModel:
    """`model` is None until `refresh()` finds one, and from then on the last that loaded whole.

    A request reads `model` once and asks for user vectors by its version, so it never mixes two.
    """

    def __init__(self, store: Store, home: Path, clock: Callable[[], float] = time.monotonic):
        self.model: Model | None = None
        #: Why the last refresh failed, if it did.
        self.problem: str | None = None
        self._store, self._registry, self._clock = store, ModelRegistry(home), clock
        self._refreshing = threading.Lock()
        self._damaged: tuple[str | None, float] = (None, 0)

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
                self.problem = str(error)
                if self.model is None:
                    self._start_from_files()
        return self.model

    def _load_live_version(self) -> None:
        current = models.published(self._store)
        if self._clock() < self._damaged[1] and self._damaged[0] == (current and current.version):
            raise InputError(self.problem)
        try:
            current = models.sync(self._store, self._registry)
            if current and (self.model is None or self.model.info.version != current.version):
                try:
                    model = self._registry.load(current.version, users=False)
                except InputError:
                    model = models.download(self._store, current.manifest)
                self._adopt(model)
        except InputError:
            self._damaged = (current.version if current else None, self._clock() + _RETRY_SECONDS)
            raise

    def _start_from_files(self) -> None:
        try:
            live = self._registry.live()
        except (InputError, OSError):
            return
        for version in (live.version, *live.earlier) if live else ():
            with suppress(InputError):
                self._adopt(self._registry.load(version, users=False))
                break

    def _adopt(self, model: Model) -> None:
        model.prepare()
        self.model = model
