"""Plain recounts of the hot and new lists, which share no operator or script with their jobs."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recsys.errors import LogError
from recsys.events.actions import vocabulary
from recsys.events.chunks import RowsT
from recsys.events.items import Item, merge_edits
from recsys.logs import partitions
from recsys.logs.feed import replay
from recsys.logs.inputs import ARTICLES, EVENTS, Input
from recsys.settings import Settings
from recsys.store import Store, lists
from recsys.store.keys import streams

Values = Mapping[tuple[Any, ...], object]


@dataclass(frozen=True)
class Snapshot:
    """Where a job stood when its results were read."""

    settings: Settings
    store: Store
    #: For each shard: its cursor, and how many records that is.
    cursors: Sequence[Mapping[str, int]]
    records: Sequence[int]

    def applied(self, source: Input[RowsT]) -> Iterator[tuple[RowsT, set[int]]]:
        """The rows of a job with this one input, each with the shards that have applied it."""
        stops = {
            partition: [cursor.get(partition, 0) for cursor in self.cursors]
            for partition in set().union(*self.cursors)
        }
        found, reached, archived = Counter[int](), Counter[str](), False
        for partition, chunk, decoded in replay(source, self.settings, stops=stops):
            shards = {shard for shard, stop in enumerate(stops[partition]) if chunk.end <= stop}
            found.update(dict.fromkeys(shards, chunk.count - decoded.blanks))
            reached[partition] = chunk.end
            archived |= chunk.canonical and not partitions.is_of("own", partition)
            yield decoded.rows, shards
        missing = max(count - found[shard] for shard, count in enumerate(self.records))
        # The archive holds rows, not records, so counts tell nothing once it has stood in.
        if (missing > 0 and not archived) or any(reached[p] < max(stops[p]) for p in stops):
            raise LogError("some of its records are in no log and no archive")


@dataclass(frozen=True)
class Check:
    job: str
    stored: Callable[[Store], Values]
    recount: Callable[[Snapshot], Values]


def list_checks() -> list[Check]:
    return [
        Check("hot", lambda store: lists.scores(store, streams.hot), _hot),
        Check("new", lambda store: lists.scores(store, streams.new), _new),
    ]


def _hot(snapshot: Snapshot) -> Values:
    counts: Counter[tuple[str, str]] = Counter()
    seen: dict[str, list[float]] = {}
    retention, shard = snapshot.settings.stream.dedup_seconds, snapshot.store.shard
    not_hot = vocabulary(snapshot.settings).not_hot
    for rows, shards in snapshot.applied(EVENTS):
        events = rows.without(not_hot)
        if len(shards) < len(snapshot.cursors):
            events = events.where(shard(channel) in shards for channel in events.channel)
        if events.has_ids:
            first = []
            for name, time in zip(events.id, events.time.tolist(), strict=True):
                times = seen.setdefault(name, []) if name else []
                first.append(all(abs(time - other) > retention for other in times))
                times += [time] * first[-1]
            events = events.where(first)
        counts.update(zip(events.channel, events.item, strict=True))
    return counts


def _new(snapshot: Snapshot) -> Values:
    edits: defaultdict[int, list[Item]] = defaultdict(list)
    for items, shards in snapshot.applied(ARTICLES):
        for shard in shards:
            edits[shard] += (item for item in items if not item.only_visibility)
    return {
        (channel, item.id): item.time if item.published is None else item.published
        for shard, applied in edits.items()
        for item in merge_edits(sorted(applied, key=lambda edit: edit.time)).values()
        for channel in item.listed_in
        if snapshot.store.shard(channel) == shard
    }
