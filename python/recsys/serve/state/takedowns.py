"""Reading takedowns from the logs: for Redis ahead of the catalogue job, or while Redis is down.

A job that fills the catalogue anew replays an item's first edit long before its takedown. Each
field keeps its latest value, so once the takedown is in Redis that replay cannot show the item.
"""

import math
import time
from contextlib import closing, suppress
from typing import Any

from msgspec.structs import replace

from recsys.declarations.ranking import CATALOGUE
from recsys.errors import LogError, RecsysError, UnavailableError
from recsys.events.items import Item
from recsys.events.records import NEVER
from recsys.logs import partitions
from recsys.logs.arrivals import Arrivals
from recsys.logs.feed import Feed, replay
from recsys.logs.inputs import ARTICLES
from recsys.logs.known_files import KnownFiles
from recsys.settings import Settings
from recsys.store import Store, catalogue, fence
from recsys.store.keys.ranking import CATALOGUE_HEAD

VISIBILITY = ("hidden", "expires", "published")
_EDITS_AT_ONCE = 1000
_JOB_SECONDS = 1
_NOTE_SECONDS = 10


def restore(settings: Settings, store: Store) -> None:
    """Apply the takedowns that the job has yet to read."""
    edits = _unread_takedowns(settings, store)
    for first in range(0, len(edits), _EDITS_AT_ONCE):
        catalogue.apply(store, edits[first : first + _EDITS_AT_ONCE], even_if_full=True)


class LogFollower:
    """Reads on from where the catalogue job stood when Redis last answered."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._starts: dict[str, int] = {}
        self._noted = -math.inf
        self._feed: Feed[list[Item]] | None = None

    def rest(self) -> None:
        """Call this often while Redis answers."""
        self.close()
        if time.monotonic() > self._noted + _NOTE_SECONDS:
            self._starts, self._noted = job_cursor(self._store), time.monotonic()

    def read(self) -> list[Item]:
        """The takedowns since the last call, if the logs can be read."""
        with suppress(RecsysError):
            self._feed = self._feed or Feed(ARTICLES, self._settings)
            ends = self._feed.scan()
            away = isinstance(self._feed.problem, UnavailableError)
            if not away and is_behind(self._starts, ends):
                found = _takedowns(self._settings, self._starts)
                self._starts = ends
                return found
        return []

    def close(self) -> None:
        if self._feed:
            self._feed.close()
        self._feed = None


def date_unread_edits(settings: Settings) -> None:
    """Note that all which `ARTICLES` holds has arrived by now, and so before the next takedown."""
    with closing(Feed(ARTICLES, settings)) as feed, closing(KnownFiles(settings.home)) as known:
        ends = {name: end for name, end in feed.scan().items() if partitions.is_external(name)}
        if settings.control:
            Arrivals(settings).note(ends)
        for partition, end in ends.items():
            if end:
                known.receipts(partition, [end - 1], end)


def shows_more(new: Item, old: Item | None) -> bool:
    """Whether `new` would be visible at some time, from now on, at which `old` is not."""
    if old is None:
        return False
    (start, end), (old_start, old_end), now = (
        new.visible_period(),
        old.visible_period(),
        time.time(),
    )
    return end > max(old_end, now) or max(start, now) < old_start


def job_cursor(store: Store) -> dict[str, int]:
    if fence.CLEARING in fence.fingerprints(store, CATALOGUE.name):
        return {}
    return fence.cursors(store, CATALOGUE.name)[store.shard(CATALOGUE_HEAD.route)]


def _unread_takedowns(settings: Settings, store: Store) -> list[Item]:
    with suppress(LogError), closing(Feed(ARTICLES, settings)) as feed:
        ends = feed.scan()
        if settings.control and not any(map(partitions.is_edits, feed.live)):
            raise UnavailableError(f"the takedowns cannot be read: {feed.problem}")
        # Where we cannot read everything, the job may be only a moment behind.
        deadline = time.monotonic() + _JOB_SECONDS * bool(feed.problem)
        while is_behind(starts := job_cursor(store), ends) and time.monotonic() < deadline:
            time.sleep(0.02)
        if not is_behind(starts, ends):
            return []
        if not feed.problem:
            return _takedowns(settings, starts)
    # The site's own log cannot be read now. The archive has all but its last records.
    return _takedowns(replace(settings, articles=None), job_cursor(store))


def is_behind(cursor: dict[str, int], ends: dict[str, int]) -> bool:
    return any(end > cursor.get(partition, 0) for partition, end in ends.items())


def _takedowns(settings: Settings, starts: dict[str, int]) -> list[Item]:
    """The latest edit of each field that decides visibility, where it may keep its item off."""
    latest: dict[tuple[str, str], tuple[float, Any]] = {}
    for _, _, decoded in replay(ARTICLES, settings, starts):
        for edit in decoded.rows:
            for name in VISIBILITY:
                if (value := getattr(edit, name)) is not None:
                    known = latest.get((edit.id, name))
                    if known is None or edit.time >= known[0]:
                        latest[edit.id, name] = edit.time, value
    edits = (Item(id, at, **{name: value}) for (id, name), (at, value) in latest.items())
    now = time.time()
    return [
        edit for edit in edits if edit.why_not_visible(now) or edit.expires not in (None, NEVER)
    ]
