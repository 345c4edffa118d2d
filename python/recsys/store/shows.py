"""What placements with `max_shows` have shown each user in the last 24 hours.

A show is a member of the user's sorted set, scored by its time. It names the placement, the
request and the item, so an exposure that comes twice is one show.
"""

import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from urllib.parse import unquote

from recsys.events.columns import Events
from recsys.events.records import ERASED, Event
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import placements as keys
from recsys.store.writes import Write

SECONDS = 86400
#: A user's older shows are forgotten past this many.
MOST = 2000


def member(exposure: Event) -> str:
    request = zlib.crc32(f"{exposure.request_id or exposure.id or exposure.time}".encode())
    return f"{exposure.placement} {request:x} {exposure.item}"


def writes(placements: Collection[str], actions: Collection[str], events: Events) -> list[Write]:
    """For the events with one of these placements, and one of the `actions` that are exposures."""
    if not placements:
        return []
    exposures = events.only(actions)
    now, by_user = time.time(), defaultdict[str, list[object]](list)
    for event in exposures.where(name in placements for name in exposures.placement):
        if event.time > now - SECONDS and not event.user.startswith(ERASED):
            by_user[event.user] += (min(event.time, now), member(event))
    args = [
        arg for u, shows in by_user.items() for arg in (keys.shows(u).name, shows, SECONDS, MOST)
    ]
    return [Write("shows", (), args, routes=list(by_user))]


@translate_errors()
def read(store: Store, user: str, placement: str) -> list[tuple[str, float]]:
    """Each show's item and time."""
    key, since = store.name(keys.shows(user)), time.time() - SECONDS
    found = store.client.zrangebyscore(key, since, "+inf", withscores=True)
    shows = ((show.decode().split(" ", 2), at) for show, at in found)
    return [(item, at) for (name, _, item), at in shows if name == placement]


def every(store: Store) -> Iterator[tuple[str, str]]:
    """Each user, with each of their members of the last 24 hours."""
    prefix, since = keys.shows("").name, time.time() - SECONDS
    with translate_errors():
        for key in store.scan(prefix + "*"):
            user = unquote(key.decode().partition(prefix)[2])
            yield from ((user, m.decode()) for m in store.client.zrangebyscore(key, since, "+inf"))


@translate_errors()
def forget(store: Store, users: Iterable[str]) -> None:
    store.unlink(store.name(keys.shows(user)).encode() for user in users)
