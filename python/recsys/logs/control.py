"""The control log: records that change how history is read, and other small shared state.

Logs are never edited to change their meaning. A record here says what to read differently:

- A `Tombstone` puts a random token in place of an erased user's id, for every reader.
- An `Undo` drops ranges of a partition's offsets, for every reader.
- A `Merge` gives a guest's events to a user, for readers of personal history: profiles, training
  and evaluation. Figures such as visitors and experiments count each id as it was logged.

To keep other state here, subclass `Record` with a tag of its own.
"""

import dataclasses
import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import compress
from math import inf
from typing import Any, ClassVar, TypeVar
from weakref import WeakValueDictionary

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys.events.chunks import Decoded, Reject, RowsT, possible_ids
from recsys.events.columns import Events
from recsys.events.records import Event
from recsys.logs import partitions
from recsys.logs.control_storage import ControlStorage, open_storage
from recsys.logs.log import NO_STOP
from recsys.logs.merges import Merges
from recsys.settings import Settings

#: Finds the partition in the path of an archive file.
PARTITION_IN_PATH = "([^/]+)/[^/]+$"


class Record(Struct, frozen=True):
    """A line of the control log. Each subclass has a `tag`, which is stored as its `type`."""


RecordT = TypeVar("RecordT", bound=Record)


class Tombstone(Record, frozen=True, tag="erase"):
    """Covers users' events up to `time`, and all that the logs held then, whatever their time."""

    #: The random id that replaces each user's, by `user_digest`: the id must not stay in our files.
    tokens: dict[str, str]
    time: float
    #: Each partition's end offset at the time of the erasure.
    ends: dict[str, int]
    #: Empty in a record of 0.1.0, as `members` is.
    id: str = ""
    #: By token, the digest under which distinct counts may hold the user.
    members: dict[str, int] = {}

    def covers(self, partition: str, offset: int, time: float) -> bool:
        return time <= self.time or offset < self.ends.get(partition, 0)


class Undo(Record, frozen=True, tag="undo"):
    """Drops the records from each range's first offset up to, but not including, its second."""

    partition: str
    ranges: list[tuple[int, int]]


class Merge(Record, frozen=True, tag="merge"):
    """The guest's events, past and future, are the user's, until either of the two is erased."""

    guest: str
    user: str


def user_digest(user: str) -> str:
    return hashlib.blake2b(user.encode(), digest_size=16).hexdigest()


class _Destroyed(Record, frozen=True, tag="destroyed"):
    """Stands in the place of a record that held an erased id."""


class ControlLog:
    """Each call first reads any new records, without waiting for a server. Threads may share one.

    From a topic, another machine's record takes a few milliseconds to arrive: see `sync`. It holds
    all merges in memory, so a process has one instance for each installation.
    """

    _open: ClassVar[WeakValueDictionary[object, "ControlLog"]] = WeakValueDictionary()
    _opening = threading.Lock()
    #: Opening a topic is slow, so the last one stays open.
    _kept_open: ClassVar["ControlLog"]

    def __new__(cls, settings: Settings) -> "ControlLog":
        with cls._opening:
            place = settings.home.absolute(), settings.control
            if (found := cls._open.get(place)) is None:
                found = super().__new__(cls)
                found._start(open_storage(settings))
                cls._open[place] = found
            if settings.control:
                cls._kept_open = found
            return found

    @classmethod
    def scrubbed_lines(cls, settings: Settings, without: str | None = None) -> list[bytes]:
        """The whole log, with no erased id in a merge, and none of the records with this tag."""
        (log := super().__new__(cls))._start(open_storage(settings))
        lines = dict(log.storage.read())
        for number, line in lines.items():
            log._read(number, msgspec.json.decode(line))
        gone = {number: _Destroyed() for number, _ in log._others[without or ""]}
        replaced = {n: msgspec.json.encode(each) for n, each in (log._ended_merges | gone).items()}
        return [*(lines | replaced).values()]

    def _start(self, storage: ControlStorage) -> None:
        self.storage = storage
        self._mutex = threading.Lock()
        self._others: defaultdict[str, list[tuple[int, Any]]] = defaultdict(list)
        self._tombstones: dict[str, list[Tombstone]] = {}
        self._undone: dict[str, list[tuple[int, int]]] = {}
        self._merges = Merges(user_digest)
        self._revision = 0
        self._in_order: list[Tombstone] = []
        self._erased_until = -inf
        #: The record number of each guest's merge, and the user that it names.
        self._merge_records: dict[str, tuple[int, str]] = {}
        #: By record number, what is to stand in the place of the merges that no longer hold.
        self._ended_merges: dict[int, Record] = {}
        self._erasure_ids: set[str] = set()

    def locked(self) -> AbstractContextManager[object]:
        """Keep other writers out, in order to read and then append. It also does a `sync`."""
        return self.storage.locked()

    def sync(self) -> None:
        """Wait for every record that has been appended on any machine.

        Call it under the lock that an erasure takes too, before storing what may hold an id.
        """
        self.storage.sync()

    def append(self, *records: Record) -> None:
        self.storage.append(map(msgspec.json.encode, records))

    def records(self, kind: type[RecordT], start: int = 0) -> list[RecordT]:
        """The records of a subclass of your own, oldest first, less the first `start` of them."""
        self.revision()
        found = self._others[str(kind.__struct_config__.tag)][start:]
        return [msgspec.convert(each, kind) for _, each in found]

    def destroy(self, kind: type[RecordT], chosen: Callable[[RecordT], bool]) -> None:
        """Take records of a subclass of your own out of the stored log. Processes remember them."""
        self.revision()
        found = [*self._others[str(kind.__struct_config__.tag)]]
        self._replace({n: _Destroyed() for n, each in found if chosen(msgspec.convert(each, kind))})

    def scrub_merges(self) -> None:
        """Put tokens in the merges that an erasure has ended, and drop those that never held."""
        self.revision()
        self._replace(ended := dict(self._ended_merges))
        for number in ended:
            del self._ended_merges[number]

    def _replace(self, records: dict[int, Record]) -> None:
        self.storage.replace({n: msgspec.json.encode(each) for n, each in records.items()})

    def revision(self) -> int:
        """The number of tombstones and undos. Rows that were read under a lower one are stale."""
        with self._mutex:
            for number, line in self.storage.read():
                self._read(number, msgspec.json.decode(line))
            return self._revision

    def _read(self, number: int, fields: dict[str, Any]) -> None:
        match fields["type"]:
            case "erase" if fields.get("id") in self._erasure_ids:
                pass  # Two sites have logged it for a process that died.
            case "erase":
                if "user" in fields:  # As 0.1.0 wrote them.
                    fields["tokens"] = {fields["user"]: fields["token"]}
                tombstone = msgspec.convert(fields, Tombstone)
                for digest in tombstone.tokens:
                    self._tombstones.setdefault(digest, []).append(tombstone)
                    for guest in self._merges.dissolve(digest, tombstone.tokens):
                        place, user = self._merge_records.pop(guest)
                        tokens = (tombstone.tokens.get(user_digest(id), id) for id in (guest, user))
                        self._ended_merges[place] = Merge(*tokens)
                self._in_order.append(tombstone)
                self._erasure_ids.update(filter(None, [tombstone.id]))
                self._erased_until = max(self._erased_until, tombstone.time)
                self._revision += 1
            case "undo":
                undo = msgspec.convert(fields, Undo)
                known = self._undone.get(undo.partition, [])
                self._undone[undo.partition] = sorted({*known, *undo.ranges})
                self._revision += 1
            case "merge":
                if self._merges.add(fields["guest"], fields["user"]):
                    self._merge_records[fields["guest"]] = number, fields["user"]
                else:
                    self._ended_merges[number] = _Destroyed()
            case tag:
                self._others[tag].append((number, fields))

    def undos(self) -> int:
        return self.revision() - len(self._in_order)

    def merges(self) -> Merges:
        self.revision()
        return self._merges

    def tombstones(self) -> list[Tombstone]:
        """Oldest first."""
        self.revision()
        return self._in_order

    def erasure_ids(self) -> list[str]:
        return [each.id for each in self.tombstones() if each.id]

    def before_logging(self, events: Iterable[Event]) -> Iterable[Event]:
        """New events, with tokens in those that are dated before their user's erasure."""
        if not self.tombstones():
            return events
        until = self._erased_until
        return [self._renamed(e, "", NO_STOP) if e.time <= until else e for e in events]

    def _renamed(self, event: Event, partition: str, offset: int) -> Event:
        name = self.name(event.user, partition, offset, event.time)
        return event if name is event.user else msgspec.structs.replace(event, user=name)

    def erased(self, users: Iterable[str]) -> set[str]:
        """Those of these users who have ever been erased."""
        if not self.revision():
            return set()
        return {u for u in set(users) if user_digest(u) in self._tombstones}

    def name(self, user: str, partition: str, offset: int, time: float) -> str:
        """The id under which an event is read: a token if a tombstone covers it, else `user`."""
        digest = user_digest(user)
        covering = (
            t for t in self._tombstones.get(digest, ()) if t.covers(partition, offset, time)
        )
        return next((each.tokens[digest] for each in covering), user)

    def rewrite(self, partition: str, decoded: Decoded[RowsT]) -> Decoded[RowsT]:
        """Decoded records of any input, less the undone ones, and with tokens for erased users."""
        if not self.revision():
            return decoded
        result: Decoded[Any] = decoded
        if partition in self._undone:
            offsets = np.asarray(decoded.offsets(), np.int64)
            if not (kept := self._kept(partition, offsets)).all():
                rows = _where(decoded.rows, kept)
                result = dataclasses.replace(decoded, rows=rows, offsets=offsets[kept].tolist)
        if self._tombstones and isinstance(result.rows, Events):
            result = self._anonymised(partition, result)
        elif self._tombstones and partitions.is_of("join", partition) and len(result.rows):
            table = result.rows.append_column("offset", [result.offsets()])
            table = self.rewrite_table(partition.rpartition(".")[2], table)
            result = dataclasses.replace(result, rows=table.drop_columns("offset"))
        return result

    def _anonymised(self, partition: str, decoded: Decoded[Events]) -> Decoded[Events]:
        decoded.rejects = [
            Reject(each.offset, "it may name an erased user", "")
            if self.erased(possible_ids(each.text))
            else each
            for each in decoded.rejects
        ]
        if not (erased := self.erased(decoded.rows.user)):
            return decoded
        events = list(decoded.rows)
        for row, (event, offset) in enumerate(zip(events, decoded.offsets(), strict=True)):
            if event.user in erased:
                events[row] = self._renamed(event, partition, offset)
        return dataclasses.replace(decoded, rows=Events(events))

    def rewrite_table(self, partition: str, table: Any) -> Any:
        """`rewrite` for an Arrow table with a column `offset`: the same one if unchanged."""
        import pyarrow as pa
        import pyarrow.compute as pc

        if not self.revision():
            return table
        if not (kept := self._kept(partition, table["offset"].to_numpy())).all():
            table = table.filter(kept)
        if not self._tombstones or not {"user", "time"} <= {*table.column_names}:
            return table
        users = table["user"].combine_chunks()
        if not (erased := self.erased(pc.unique(users).drop_null().to_pylist())):
            return table
        theirs = pc.is_in(users, pa.array(erased, users.type))
        rows = table.select(["user", "offset", "time"]).filter(theirs).to_pydict().values()
        names = [self.name(user, partition, at, time) for user, at, time in zip(*rows, strict=True)]
        renamed = pc.replace_with_mask(users, theirs, pa.array(names, users.type))
        place = table.column_names.index("user")
        return table if renamed == users else table.set_column(place, table.field(place), renamed)

    def rewrite_sql(self, source: str, columns: Sequence[str]) -> tuple[str, dict[str, Any]]:
        """A query, in DuckDB's SQL and Spark's alike, and the Arrow tables that it needs by name.

        It selects `columns` from archived rows with `partition` and `offset`, less the undone
        ones and with guests under their users' ids. Erasure rewrites the archive itself.
        """
        import pyarrow as pa

        guests, tables, joins = dict(self.merges().users), {}, ""
        selected = {name: f"e.{name}" for name in columns}
        if guests and "user" in selected:
            tables["merged"] = pa.table({"guest": [*guests], "target": [*guests.values()]})
            selected["user"] = "coalesce(m.target, e.user) AS user"
            joins += " LEFT JOIN merged m ON e.user = m.guest"
        if ranges := [(name, *each) for name, known in self._undone.items() for each in known]:
            tables["undone"] = pa.table([*zip(*ranges, strict=True)], ["part", "low", "high"])
            joins += " ANTI JOIN undone u ON e.partition = u.part"
            joins += " AND e.offset >= u.low AND e.offset < u.high"
        return f"SELECT {', '.join(selected.values())} FROM {source} e{joins}", tables

    def _kept(self, partition: str, offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Which of these ascending offsets have not been undone."""
        kept = np.ones(len(offsets), bool)
        for first, end in offsets.searchsorted(self._undone.get(partition, [])):
            kept[first:end] = False
        return kept


def _where(rows: Any, kept: NDArray[np.bool_]) -> Any:
    if isinstance(rows, Events):
        return rows.where(kept)
    return list(compress(rows, kept)) if isinstance(rows, list) else rows.filter(kept)
