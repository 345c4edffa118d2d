"""One trip to Redis for all the requests that arrive in one turn of the event loop."""

import asyncio

from recsys.serve.recommender import Recommender

#: Bounds the profiles that are held at once.
_MOST = 256


class Gatherer:
    """The trip begins after each request has arrived, so no list is staler for sharing it."""

    def __init__(self, recommender: Recommender) -> None:
        self._recommender = recommender
        self._users: list[str] = []
        self._view: list[Recommender] = []

    async def recommender(self, *users: str) -> Recommender:
        """One that is ready for these users. Use it before the next `await`."""
        if len(self._users) >= _MOST:
            self._users, self._view = [], []
        group, view = self._users, self._view
        group += users
        await asyncio.sleep(0)
        if group is self._users:
            self._users, self._view = [], []
        # If the trip fails, the next request of the group meets the same error by itself.
        if not view:
            view.append(self._recommender.batch(group))
        return view[0]
