"""The reads from Redis that one request, or a batch of them, needs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from recsys.model.vectors import Floats
from recsys.serve.history import UserHistory, user_history
from recsys.serve.state.sync import StateSync
from recsys.store import models, profiles
from recsys.store.serving import Listed, ReadList


class RedisSnapshot:
    """Each further read is made once, when a list first needs it, and for all of the users."""

    def __init__(self, sync: StateSync, users: Sequence[str]) -> None:
        self._sync = sync
        #: Whether Redis answered.
        self.live, found = sync.sync(*users)
        self._profiles = dict(zip(users, found, strict=True))
        self._vectors: dict[str, dict[str, Floats | None]] = {}
        self._lists: dict[tuple[object, ...], Listed] = {}

    @property
    def read_list(self) -> ReadList | None:
        return self._read_list if self.live else None

    def covers(self, users: Sequence[str]) -> bool:
        return all(user in self._profiles for user in users)

    def user_history(self, user: str) -> UserHistory:
        return user_history(
            user,
            profiles.without_repeats(
                profiles.decode(self._profiles[user]), self._sync.dedup_seconds
            ),
            self._sync.vocabulary,
            partial(self._stored, user),
        )

    def _read_list(self, *which: Any) -> Listed:
        if which not in self._lists:
            self._lists[which] = self._sync.reader.read_list(*which)
        return self._lists[which]

    def _stored(self, user: str) -> Floats | None:
        if self._sync.problem or (model := self._sync.state.model) is None:
            return None
        if (version := model.info.version) not in self._vectors:
            self._vectors[version] = models.user_vectors(self._sync.store, version, self._profiles)
        return self._vectors[version][user]
