"""Keeping a server's items as they were while the job fills the catalogue anew.

The job replays each item's edits from the first, so Redis holds old prices for a while. Until the
job has caught up, a server takes from Redis only what was edited after Redis lost the catalogue.
"""

import time
from contextlib import closing

from recsys.events.items import Item, merge_edits
from recsys.logs.feed import Feed
from recsys.logs.inputs import ARTICLES
from recsys.serve.state import takedowns
from recsys.serve.state.ranking_state import RankingState
from recsys.store import Store, catalogue


class Refill:
    def __init__(self, store: Store, epoch: bytes | None = None) -> None:
        self._store = store
        #: The epoch that memory follows whole, and when it last took in a change of that epoch.
        self._epoch, self._followed = epoch, time.time()
        #: The epoch that is being filled, and the offsets up to which the job has to read for it.
        self._filling: bytes | None = None
        self._ends: tuple[bytes, dict[str, int]] | None = None
        #: The items that memory has otherwise than Redis.
        self._differing: set[str] = set()

    def screened(self, items: list[Item], epoch: bytes, state: RankingState) -> list[Item]:
        """What memory should take for these changed items. Takedowns pass as they are."""
        if self._epoch in (None, epoch):
            self._followed = time.time()
            return items
        self._filling = epoch
        latest = {item.id: item for item in items}
        self._differing -= latest.keys()
        known = filter(None, map(state.item, latest))
        if kept := [old for old in known if _described(old) != _described(latest[old.id])]:
            ids = [old.id for old in kept]
            self._differing.update(ids)
            edits = catalogue.edits_after(self._store, ids, self._followed)
            latest |= merge_edits([*kept, *edits, *(_visibility(latest[id]) for id in ids)])
        return list(latest.values())

    def is_complete(self) -> bool:
        """Whether a refill has begun, and the job has now read all that the logs held then."""
        if (epoch := self._filling) is None:
            return False
        if self._ends is None or self._ends[0] != epoch:
            with closing(Feed(ARTICLES, self._store.settings)) as feed:
                self._ends = epoch, feed.scan()
        return not takedowns.is_behind(takedowns.job_cursor(self._store), self._ends[1])

    def finish(self, state: RankingState) -> None:
        """Follow Redis whole again, unless it has lost the catalogue once more."""
        items = list(filter(None, [catalogue.read(self._store, id) for id in [*self._differing]]))
        if self._ends and self._ends[0] == catalogue.epoch(self._store):
            state.edit(items)
            self._epoch, self._followed = self._ends[0], time.time()
            self._filling, self._differing = None, set()


def _described(item: Item) -> object:
    return item.title, item.channels, item.tags, item.properties or None


def _visibility(item: Item) -> Item:
    fields = {name: getattr(item, name) for name in takedowns.VISIBILITY}
    return Item(item.id, item.time, **fields)
