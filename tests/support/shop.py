"""A site whose jobs run in this process: their own writes, through the fence, into real Redis."""

import time
from collections import Counter
from contextlib import ExitStack

import numpy as np
from msgspec import structs

from recsys import Recommender
from recsys.events.actions import vocabulary
from recsys.events.columns import Events
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.store import Write, catalogue, connect, profiles, trends
from recsys.store.fence import Commit, Fence, cursors
from recsys.store.keys import streams
from recsys.stream.lists import publications, with_channels
from recsys.training import versions
from tests.support.processes import wait_until

LONG_AGO = 1_600_000_000


class Shop(ExitStack):
    def __init__(self, settings):
        super().__init__()
        self.settings = settings
        self.store = self.enter_context(connect(settings))
        self._fence = Fence(self.store, "shop", 0)
        self._clock = LONG_AGO

    def recommender(self):
        return self.enter_context(Recommender(self.settings))

    def apply(self, writes):
        at = cursors(self.store, "shop")[0].get("all", 0)
        self._fence.apply(Commit("all", at, at + 1, writes=writes))

    def send(self, events, jobs=("profiles", "trends", "hot")):
        additions, actions = profiles.Additions(), trends.Additions()
        known = vocabulary(self.settings)
        acted = Events([structs.replace(e, time=float(e.time)) for e in events]).without(
            known.exposures
        )
        profiles.add(additions, acted)
        trends.add(known, actions, acted)
        counts = Counter((e.channel, e.item) for e in events if e.action not in known.not_hot)
        hot = [Write("zincr", [streams.hot(c)], [n, item]) for (c, item), n in counts.items()]
        writes = {
            "profiles": profiles.writes(additions),
            "trends": trends.writes(actions),
            "hot": with_channels(hot),
        }
        self.apply([write for job in jobs for write in writes[job]])

    def click(self, user, *items, **fields):
        """The user acts on each item in turn, a second apart."""
        start, self._clock = self._clock, self._clock + len(items)
        self.send([Event(user, item, start + at, **fields) for at, item in enumerate(items)])

    def crowd(self, **counts):
        """That many users click each item, and nothing else."""
        clicks = [(f"{item}-{k}", item) for item, count in counts.items() for k in range(count)]
        self.send([Event(user, item, self._clock) for user, item in clicks])

    def put(self, *ids, at=None, **fields):
        self._clock += 1
        self.edit([Item(id, at or self._clock, **fields) for id in ids])

    def edit(self, items):
        self.apply([*catalogue.writes(items), *with_channels(publications(items))])

    def publish(self, items, users=None, recommender=None):
        """Make a model of these vectors live."""
        sides = [
            Vectors(list(each), np.array([*each.values()], "f4"))
            for each in (items, users or items)
        ]
        version = versions.publish(self.settings, Model(Info("imported"), *sides)).version
        if recommender:
            wait_until(lambda: recommender.model == version)
        return version


def ids(page):
    return [pick.id for pick in page.items]


def soon(seconds):
    return time.time() + seconds
