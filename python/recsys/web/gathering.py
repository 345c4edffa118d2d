"""One trip to Redis for all the requests that arrive in one turn of the event loop."""

import asyncio

from recsys.serve.recommender import Fetched, Recommender

#: A longer MGET would save nothing more.
_MOST = 64


class Gatherer:
    """The trip begins after each request has arrived, so no list is staler for sharing it."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender
        self._users: list[str] = []
        self._found: list[Fetched] = []

    async def fetch(self, user: str) -> Fetched:
        if len(self._users) == _MOST:
            self._users, self._found = [], []
        users, found, place = self._users, self._found, len(self._users)
        users.append(user)
        await asyncio.sleep(0)
        if users is self._users:
            self._users, self._found = [], []
        # If the trip fails, the next request of the group meets the same error by itself.
        if not found:
            found += self._recommender.fetch(users)
        return found[place]
