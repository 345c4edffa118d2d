"""The jobs `hot` and `new`, which keep the public sorted sets of each channel."""

from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.declarations.job import Job, fingerprint
from recsys.declarations.recounts import items
from recsys.declarations.recounts.counts import event_counts
from recsys.events.actions import vocabulary
from recsys.settings import Settings
from recsys.store import Store, lists
from recsys.store.keys import streams


class HotJob(Job, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Rows:
        return Rows("channel TEXT, item TEXT, value DOUBLE", lists.scores(store, streams.hot))

    def recount(self, checkpoint: Checkpoint) -> str:
        not_hot = vocabulary(checkpoint.settings).not_hot
        checkpoint.load_events(["channel", "id", "time"], lambda events: events.without(not_hot))
        return event_counts(checkpoint, "events", "channel")


class NewJob(Job, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Rows:
        return items.stored_new(store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return items.recount_new(checkpoint)


def hot_job(settings: Settings) -> Job:
    digest = fingerprint(vocabulary(settings).not_hot, settings.stream.dedup_hours)
    return HotJob("hot", ("ch:*:hot",), digest, built_in=True, holds_users=False)


#: Format 1 kept `recsys:stated:*` in place of NEW_ITEMS.
_NEW_KEYS = ("ch:*:new", streams.NEW_ITEMS.name, "recsys:stated:*")
NEW = NewJob("new", _NEW_KEYS, fingerprint(2), built_in=True, holds_users=False)


def jobs(settings: Settings) -> list[Job]:
    return [hot_job(settings), NEW]
