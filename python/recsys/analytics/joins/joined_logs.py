"""Joined logs: a join's outboxes, moved into the archive, with a partition for each shard.

An offset is the id of an outbox entry, so a file's name says how far its outbox has been moved.
Readers see only what is in files. When a shard loses its tail, the rows that came of the lost
entries are retracted, and the join gives them again. So readers need no ids: they add up weights.
"""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from recsys.analytics.joins import lists
from recsys.analytics.joins.built_in import CLICK_JOIN, ORDER_JOIN
from recsys.analytics.joins.changes import changes, retractions
from recsys.analytics.joins.definition import Join
from recsys.analytics.joins.purchases import PURCHASE_JOIN
from recsys.errors import UnavailableError
from recsys.events.chunks import Chunk, Decoded
from recsys.logs import partitions
from recsys.logs.archive import Archive
from recsys.logs.archiving import ArchiveWriter
from recsys.logs.inputs import Input
from recsys.logs.log import Extent, Log, Reader
from recsys.settings import Settings
from recsys.store import Store, joins, locks
from recsys.store.shards import CLUSTER_SHARDS

log = logging.getLogger("recsys")
_POLL_SECONDS = 0.25
#: A log that seems unchanged is listed this often, in case its writer died before it said so.
_RELIST_SECONDS = 60


def archive_name(join: str) -> str:
    return f"{join}-join"


def partition_of(shard: int) -> str:
    return f"{shard:02}"


def ends_at(now: float) -> dict[str, int]:
    """Where any joined log ends at this time, since its offsets are microseconds of the clock."""
    return {partition_of(shard): int(now * 1e6) for shard in range(CLUSTER_SHARDS)}


def _alone(join: str, settings: Settings) -> AbstractContextManager[object]:
    return locks.exclusive(settings, f"join-{join}")


def relay(join: Join, settings: Settings, store: Store) -> None:
    """Move what the outboxes hold into the joined log. Safe to repeat, and beside other copies."""
    if not joins.waiting(store, join.name):
        return
    archive = Archive(archive_name(join.name), settings)
    with _alone(join.name, settings):
        writer = ArchiveWriter(joined_input(archive_name(join.name), join), settings)
        for shard in joins.waiting(store, join.name):
            partition, more = partition_of(shard), True
            while more:
                start = writer.cursor.get(partition, 0)
                entries, more = joins.entries(store, join.name, shard, start)
                if entries:
                    table = changes(join, entries, settings)
                    start = _retract_lost(join, archive, writer, partition, entries[0])
                    writer.add(partition, start, entries[-1].id + 1, [table])
                    writer.flush()
                joins.trim(store, join.name, shard, writer.cursor.get(partition, 0))


def _retract_lost(
    join: Join, archive: Archive, writer: ArchiveWriter, partition: str, first: joins.OutboxEntry
) -> int:
    """Retract what the log holds past the entry that `first` follows. Gives the log's new end.

    That may be all of it, so it goes a file at a time, at the unused offsets below `first`. After
    a crash these rows are retracted with the rest, which comes to the same.
    """
    at, end = first.previous + 1, writer.cursor.get(partition, 0)
    if first.previous and at > end:
        log.warning("the archive lacks old rows of the join %s; run `recsys rebuild`", join.name)
    place = end
    while at < end:
        part = next(part for part in archive.parts(partition)[partition] if part.end > at)
        rows = _widened(join, archive.load(part)).filter(
            (pc.field("offset") >= at) & (pc.field("offset") < end)
        )
        at, room = part.end, place < first.id
        writer.add(partition, place, place + room, [retractions(rows, place)])
        place += room
        if room and writer.full:
            writer.flush()
    return place


def _widened(join: Join, table: Any) -> Any:
    """With nulls for the columns that the join has gained since the rows were written."""
    for place, field in enumerate(
        [*join.schema, *([lists.LIST, lists.SIZE] if join.listed else [])]
    ):
        if field.name not in table.column_names:
            table = table.add_column(place, field, pa.nulls(len(table), field.type))
    return table


@dataclass
class _Rows(Chunk):
    """A chunk that needs no parsing."""

    table: Any = None

    @classmethod
    def of(cls, table: Any, start: int, end: int) -> "_Rows":
        offsets = table["offset"].to_numpy()
        first, last = offsets.searchsorted([start, end]).tolist()
        rows = cls(start, end, [], lambda: offsets[first:last], table=table[first:last])
        rows.count = last - first
        return rows

    def between(self, start: int, end: int) -> Chunk:
        return self.of(self.table, start, end)


class _JoinedLog(Log):
    def __init__(self, join: Join, name: str, columns: list[str], settings: Settings) -> None:
        self.columns = columns
        self._prefix = partitions.named(name, "join", "")
        self.archive = Archive(archive_name(join.name), settings)
        self.extents: dict[str, Extent] = {}
        self._revision, self._listed = 0, -math.inf

    def scan(self) -> dict[str, Extent]:
        revision, now = self.archive.revision(), time.monotonic()
        if revision != self._revision or now - self._listed > _RELIST_SECONDS:
            try:
                self.extents, self.problem = self.archive.scan(), None
                self._revision, self._listed = revision, now
            except UnavailableError as error:
                self.problem = error
        return {self._prefix + name: extent for name, extent in self.extents.items()}

    def open(self, partition: str, offset: int) -> Reader:
        return _JoinedReader(self, partition.removeprefix(self._prefix), offset)


class _JoinedReader(Reader):
    def __init__(self, log: _JoinedLog, partition: str, offset: int) -> None:
        self._log = log
        self._partition = partition
        self._offset = offset
        self._looked = -math.inf

    def read(self, stop: int) -> Chunk | None:
        if self._at_end() and time.monotonic() - self._looked >= _POLL_SECONDS:
            self._looked = time.monotonic()
            self._log.scan()
        if self._at_end():
            return None
        archive = self._log.archive
        with archive.exclusive():
            for part in archive.parts(self._partition).get(self._partition, ()):
                if part.end > self._offset:
                    table = archive.load(part, self._log.columns)
                    start, self._offset = self._offset, min(part.end, stop)
                    return _Rows.of(table, start, self._offset)
        return None

    def _at_end(self) -> bool:
        return self._offset >= self._log.extents.get(self._partition, Extent(0, 0)).end


def _decode(
    join: Join, matched: bool | None, names: Sequence[str], chunk: Chunk, settings: Settings
) -> Decoded[Any]:
    by_list = join.listed and join.listed not in names
    if not isinstance(chunk, _Rows):
        weight = pa.field("weight", lists.SIZE.type if by_list else pa.int8())
        return Decoded(pa.schema([*map(join.schema.field, names), weight]).empty_table(), list)
    table = chunk.table
    # The join's watermark is the log's clock: one row's time says nothing of the rows to come.
    clock = pc.max(table["clock"]).as_py() if len(table) else -math.inf
    kind = table["matched"]
    wanted = kind.is_null() if matched is None else pc.equal(kind, matched).fill_null(False)
    table = _widened(join, table if pc.all(wanted).as_py() else table.filter(wanted))
    if by_list:
        weights = table["weight"].to_numpy() * lists.sizes_of(table)
        table = table.drop_columns("weight").append_column("weight", [weights])
    elif join.listed:
        table = lists.by_value(table, join.listed)
    return Decoded(table.select([*names, "weight"]), lambda: table["offset"].to_numpy(), clock)


def joined_input(
    name: str, join: Join, matched: bool | None = True, columns: Sequence[str] = ()
) -> Input[Any]:
    """A join's rows, or else the records that expired without a partner, as Arrow tables.

    A row of `weight` -1 retracts an earlier row with the same values. With `matched` None, the
    rows are those of `Join.passed_on`. Naming `columns` spares reading the others. If they leave
    out `Join.listed`, a list's rows come as one, with the sum of their weights.
    """
    names = [*columns] or join.schema.names
    stored = [*names, "weight", "matched", "clock", "offset"]
    if join.listed and matched:
        stored += [lists.SIZE.name, *[lists.LIST.name] * (join.listed in names)]

    def logs(name: str, settings: Settings, group: str) -> list[Log]:
        return [_JoinedLog(join, name, stored, settings)]

    return Input(name, Struct, partial(_decode, join, matched, names), logs, written_by=join.name)


PAID_ORDERS = joined_input("paid_orders", ORDER_JOIN)
UNMATCHED_ORDERS = joined_input("unmatched_orders", ORDER_JOIN, matched=False)
ATTRIBUTIONS = joined_input("attributions", CLICK_JOIN)
#: The same log for jobs that need no items. It has about a fifth of the rows.
ATTRIBUTED_LISTS = joined_input(
    "attributions", CLICK_JOIN, columns=("user", "variant", "time", "clicked", "placement")
)
UNMATCHED_CLICKS = joined_input("unmatched_clicks", CLICK_JOIN, matched=False)
#: Each click on an item that a placement showed, at the time of the click.
PLACEMENT_CLICKS = joined_input(
    "placement_clicks", CLICK_JOIN, None, ("user", "item", "time", "placement")
)
CREDITED_PURCHASES = joined_input("credited_purchases", PURCHASE_JOIN)
JOINED = (
    *(PAID_ORDERS, UNMATCHED_ORDERS),
    *(ATTRIBUTIONS, UNMATCHED_CLICKS, PLACEMENT_CLICKS, CREDITED_PURCHASES),
)
JOINS = (ORDER_JOIN, CLICK_JOIN, PURCHASE_JOIN)


def relayed_ends(settings: Settings, store: Store) -> dict[str, int]:
    """Where the built-in joined logs end, once they hold all that has been joined."""
    for join in JOINS:
        relay(join, settings, store)
    logs = [log for each in JOINED for log in each.logs(each.name, settings, "")]
    ends = {name: extent.end for log in logs for name, extent in log.scan().items()}
    if problem := next((log.problem for log in logs if log.problem), None):
        raise problem
    return ends


def discard(join: str, settings: Settings) -> None:
    """Delete a joined log, which spares retracting every row. Its readers must start over too."""
    archive = Archive(archive_name(join), settings)
    with _alone(join, settings), archive.exclusive():
        for parts in archive.listing().values():
            for part in reversed(parts):
                archive.remove(part.path)
        archive.mark_changed()
