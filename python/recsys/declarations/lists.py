"""The jobs `hot` and `new`, which keep the public sorted sets of each channel."""

from collections import Counter, defaultdict

from recsys.declarations.checkpoint import Checkpoint
from recsys.declarations.job import Job, Values, fingerprint
from recsys.events.actions import vocabulary
from recsys.events.items import Item, merge_edits
from recsys.events.repeats import Repeats, keys
from recsys.logs.inputs import ARTICLES, EVENTS
from recsys.settings import Settings
from recsys.store import Store, lists
from recsys.store.keys import streams


class HotJob(Job, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Values:
        return lists.scores(store, streams.hot)

    def recount(self, checkpoint: Checkpoint) -> Values:
        counts: Counter[tuple[str, str]] = Counter()
        repeats, shard = Repeats(checkpoint.settings.stream.dedup_seconds), checkpoint.store.shard
        not_hot = vocabulary(checkpoint.settings).not_hot
        for rows, shards in checkpoint.applied(EVENTS):
            events = rows.without(not_hot)
            if len(shards) < len(checkpoint.cursors):
                events = events.where(shard(channel) in shards for channel in events.channel)
            if events.has_ids:
                copies = keys(events.id, events.item)
                events = events.where(map(repeats.counts, copies, events.time.tolist()))
            counts.update(zip(events.channel, events.item, strict=True))
        return counts


class NewJob(Job, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Values:
        return lists.scores(store, streams.new)

    def recount(self, checkpoint: Checkpoint) -> Values:
        edits: defaultdict[int, list[Item]] = defaultdict(list)
        for items, shards in checkpoint.applied(ARTICLES):
            for shard in shards:
                edits[shard] += (item for item in items if not item.only_visibility)
        return {
            (channel, item.id): item.time if item.published is None else item.published
            for shard, applied in edits.items()
            for item in merge_edits(sorted(applied, key=lambda edit: edit.time)).values()
            for channel in item.listed_in
            if checkpoint.store.shard(channel) == shard
        }


def hot_job(settings: Settings) -> Job:
    digest = fingerprint(vocabulary(settings).not_hot, settings.stream.dedup_hours)
    return HotJob("hot", ("ch:*:hot",), digest, built_in=True, holds_users=False)


#: Format 1 kept `recsys:stated:*` in place of NEW_ITEMS.
_NEW_KEYS = ("ch:*:new", streams.NEW_ITEMS.name, "recsys:stated:*")
NEW = NewJob("new", _NEW_KEYS, fingerprint(2), built_in=True, holds_users=False)


def jobs(settings: Settings) -> list[Job]:
    return [hot_job(settings), NEW]
