"""Replaying exactly the records that a job has applied, for a recount."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from recsys.errors import LogError
from recsys.events.chunks import RowsT
from recsys.logs import partitions
from recsys.logs.feed import replay
from recsys.logs.inputs import Input
from recsys.settings import Settings
from recsys.store import Store


class NotCheckedError(Exception):
    """A job's results cannot be recounted, for this reason."""


@dataclass(frozen=True)
class Checkpoint:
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
