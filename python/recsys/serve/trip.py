"""One look at Redis, which several lists may share."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from recsys.model.vectors import Floats
from recsys.serve.ask import Lists
from recsys.serve.history import Visitor, visitor
from recsys.serve.mirror import Mirror
from recsys.store import models, profiles


class Trip:
    """Each further read is made once, when a list first needs it, and for all of the users."""

    def __init__(self, mirror: Mirror, users: Sequence[str]) -> None:
        self._mirror = mirror
        #: Whether Redis answered.
        self.live, found = mirror.sync(*users)
        self._profiles = dict(zip(users, found, strict=True))
        self._vectors: dict[str, dict[str, Floats | None]] = {}
        self._tops: dict[tuple[object, ...], list[tuple[str, float, str]]] = {}

    @property
    def lists(self) -> Lists | None:
        return self._top if self.live else None

    def covers(self, users: Sequence[str]) -> bool:
        return all(user in self._profiles for user in users)

    def visitor(self, user: str) -> Visitor:
        return visitor(user, profiles.decode(self._profiles[user]), partial(self._stored, user))

    def _top(self, *which: Any) -> list[tuple[str, float, str]]:
        if which not in self._tops:
            self._tops[which] = self._mirror.reader.top(*which)
        return self._tops[which]

    def _stored(self, user: str) -> Floats | None:
        if self._mirror.problem or (model := self._mirror.site.model) is None:
            return None
        if (version := model.info.version) not in self._vectors:
            self._vectors[version] = models.user_vectors(
                self._mirror.store, version, self._profiles
            )
        return self._vectors[version][user]
