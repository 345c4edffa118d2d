"""What a request reads from Redis."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import chain
from typing import Any, Literal, NamedTuple

import redis

from recsys.store import lists
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import ranking as keys
from recsys.store.keys import streams

ListName = Literal["hot", "new"]
#: The top so many of a list, or these items in it.
ListPart = int | tuple[str, ...]
#: Score, item and channel, best first.
Listed = list[tuple[float, str, str]]
ReadList = Callable[[ListName, str | None, ListPart], Listed]
#: Entries of each list that a merge reads beyond its share, which spares most a second trip.
_LEAST_SHARE = 12


class Heads(NamedTuple):
    """Where the window of actions and the catalogue's feed end, as Redis spells it."""

    trends: bytes | None
    catalogue: bytes | None
    catalogue_epoch: bytes | None


class Reader:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._idle: list[Any] = []

    def fetch_heads_and_profiles(self, *users: str) -> tuple[Heads, list[bytes | None]]:
        """In one round trip: whether shared state has changed, and the users' profiles."""
        with translate_errors():
            store = self._store
            names = (*self._heads, *[store.name(keys.profile(user)) for user in users])
            found = store.client.mget_nonatomic(names) if len(store.tags) > 1 else self._get(names)
        return Heads(found[0], found[1], found[2]), found[3:]

    def read_list(self, name: ListName, channel: str | None, part: ListPart) -> Listed:
        """Part of a channel's list or, with no channel, of all their lists merged."""
        store, key = self._store, getattr(streams, name)
        if not part:
            return []
        with translate_errors():
            channels = lists.channels(store) if channel is None else [channel]
            names = {each: store.name(key(each)) for each in channels}
            if isinstance(part, int):
                return self._merged_top(names, part)
            batch = store.client.pipeline(transaction=False)
            for each in names.values():
                batch.zmscore(each, list(part))
            replies = zip(names, batch.execute(), strict=True)
        found = [
            (score, id, each)
            for each, scores in replies
            for id, score in zip(part, scores, strict=True)
            if score is not None
        ]
        return sorted(found, reverse=True)

    def _merged_top(self, names: dict[str, str], count: int) -> Listed:
        """Read a share of each list, and then more of those that may have more to give."""
        share = min(count, 2 * count // max(len(names), 1) + _LEAST_SHARE)
        tops = self._tops(names, share)
        found = sorted(chain.from_iterable(tops.values()), reverse=True)
        least = found[count - 1][0] if len(found) >= count else -math.inf
        unfinished = [c for c, top in tops.items() if len(top) == share and top[-1][0] >= least]
        if unfinished and share < count:
            tops |= self._tops({each: names[each] for each in unfinished}, count)
            found = sorted(chain.from_iterable(tops.values()), reverse=True)
        return found[:count]

    def _tops(self, names: dict[str, str], count: int) -> dict[str, Listed]:
        batch = self._store.client.pipeline(transaction=False)
        for name in names.values():
            batch.zrevrange(name, 0, count - 1, withscores=True)
        replies = zip(names, batch.execute(), strict=True)
        return {each: [(score, id.decode(), each) for id, score in top] for each, top in replies}

    @cached_property
    def _heads(self) -> tuple[str, ...]:
        heads = keys.TRENDS_HEAD, keys.CATALOGUE_HEAD, keys.CATALOGUE_EPOCH
        return tuple(map(self._store.name, heads))

    def _get(self, names: tuple[str, ...]) -> list[bytes | None]:
        """MGET on a connection that we keep: the client's bookkeeping costs as much as the trip."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._store.client.connection_pool.get_connection()
        try:
            try:
                return _mget(connection, names)
            except redis.ConnectionError:
                return _mget(connection, names)  # The server may have closed it while it was idle.
        finally:
            self._idle.append(connection)


def _mget(connection: Any, names: tuple[str, ...]) -> list[bytes | None]:
    connection.send_command("MGET", *names)
    found: list[bytes | None] = connection.read_response()
    return found
