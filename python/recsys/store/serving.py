"""What a request reads from Redis."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import redis

from recsys.store.connection import Store, translate_errors
from recsys.store.keys import ranking as keys
from recsys.store.keys import streams

ListName = Literal["hot", "new"]
#: A list that names no channel draws on this many.
_CHANNELS = 64


class Heads(NamedTuple):
    """Where the window of actions and the catalogue's feed end, as Redis spells it."""

    trends: bytes | None
    catalogue: bytes | None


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
        return Heads(found[0], found[1]), found[2:]

    def top(
        self, name: ListName, channel: str | None, start: int, stop: int
    ) -> list[tuple[str, float, str]]:
        """Those places of a channel's list, or of each channel's: item, score and channel."""
        store, key = self._store, getattr(streams, name)
        with translate_errors():
            channels = self._channels() if channel is None else [channel]
            batch = store.client.pipeline(transaction=False)
            for each in channels:
                batch.zrevrange(store.name(key(each)), start, stop - 1, withscores=True)
            lists = zip(channels, batch.execute(), strict=True)
        found = [(id.decode(), score, each) for each, top in lists for id, score in top]
        return sorted(found, key=lambda entry: -entry[1])

    def _channels(self) -> list[str]:
        names = self._store.names(streams.CHANNELS)
        found = (self._store.client.srandmember(name, _CHANNELS) for name in names)
        return sorted(channel.decode() for shard in found for channel in shard)[:_CHANNELS]

    @cached_property
    def _heads(self) -> tuple[str, ...]:
        return self._store.name(keys.TRENDS_HEAD), self._store.name(keys.CATALOGUE_HEAD)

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
