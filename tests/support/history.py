"""Writing to our own log, and reading back what a replay or the archive gives."""

from collections import Counter

import msgspec

from recsys.analytics import history
from recsys.logs.feed import replay
from recsys.logs.inputs import EVENTS
from recsys.logs.own import OwnLog
from recsys.settings import load


def post(site, records, name="events"):
    """Returns the offset after the last record."""
    return OwnLog(site.home, name).append(map(msgspec.json.encode, records))


def replayed(source=EVENTS, settings=None):
    return [row for *_, decoded in replay(source, settings or load()) for row in decoded.rows]


def archived():
    """How many events the archive has of each item."""
    return Counter(item for (item,) in history.events(load()).select("item").fetchall())
