"""One look at Redis, which several lists may share."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from recsys.model.vectors import Floats
from recsys.serve.context import Lists
from recsys.serve.history import UserHistory, user_history
from recsys.serve.state.sync import StateSync
from recsys.store import models, profiles


class RedisSnapshot:
    """Each further read is made once, when a list first needs it, and for all of the users."""

    def __init__(self, sync: StateSync, users: Sequence[str]) -> None:
        self._sync = sync
        #: Whether Redis answered.
        self.live, found = sync.sync(*users)
        self._profiles = dict(zip(users, found, strict=True))
        self._vectors: dict[str, dict[str, Floats | None]] = {}
        self._tops: dict[tuple[object, ...], list[tuple[str, float, str]]] = {}

    @property
    def lists(self) -> Lists | None:
        return self._top if self.live else None

    def covers(self, users: Sequence[str]) -> bool:
        return all(user in self._profiles for user in users)

    def user_history(self, user: str) -> UserHistory:
        return user_history(
            user,
            profiles.decode(self._profiles[user]),
            self._sync.vocabulary,
            partial(self._stored, user),
        )

    def _top(self, *which: Any) -> list[tuple[str, float, str]]:
        if which not in self._tops:
            self._tops[which] = self._sync.reader.top(*which)
        return self._tops[which]

    def _stored(self, user: str) -> Floats | None:
        if self._sync.problem or (model := self._sync.state.model) is None:
            return None
        if (version := model.info.version) not in self._vectors:
            self._vectors[version] = models.user_vectors(self._sync.store, version, self._profiles)
        return self._vectors[version][user]
