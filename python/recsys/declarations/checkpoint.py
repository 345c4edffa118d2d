"""Replaying exactly the records that a job has applied, for a recount.

Every dataflow imports this with its jobs' declarations, so DuckDB and Arrow load only when used.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from recsys.errors import LogError
from recsys.events.actions import EXPOSURE
from recsys.events.chunks import Chunk, RowsT
from recsys.events.columns import Events
from recsys.events.records import ERASED, Event
from recsys.logs import partitions
from recsys.logs.control import ControlLog
from recsys.logs.expiry import expired
from recsys.logs.feed import replay
from recsys.logs.inputs import EVENTS, Input
from recsys.settings import Settings
from recsys.store import Store
from recsys.store.inspection import Progress

if TYPE_CHECKING:
    import duckdb

_BATCH_ROWS = 100_000
RECORDS_GONE = "some of its records are in no log and no archive"


class NotCheckedError(Exception):
    """Results that should have been checked could not be, for this reason. `verify` fails."""


class NoRecountError(Exception):
    """The job has no exact results to check, for this reason. `verify` does not fail."""


class Rows(NamedTuple):
    """A table that need not fit in memory."""

    #: As in CREATE TABLE.
    columns: str
    rows: Iterable[Sequence[Any]]


class Checkpoint:
    """Where a job stood in every shard when its results were read, and a database to recount in."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        progress: Progress,
        database: "duckdb.DuckDBPyConnection",
    ) -> None:
        self.settings, self.store = settings, store
        self.progress, self.database = progress, database
        self.control = ControlLog(settings)
        #: Why this recount may differ from a correct result. Differences then do not count.
        self.excuses: list[str] = []
        #: Whether retention has removed rows that the job may have counted.
        self.incomplete = False
        #: Whether a replay passed over offsets, as where a topic now starts later than it did.
        self.has_gaps = False
        self._found: Counter[str] = Counter()
        self._countable = not self.control.revision()

    def applied(self, source: Input[RowsT], exposures: bool = True) -> Iterator[RowsT]:
        """The rows of one of the job's inputs, up to its cursors. Say if `exposures` matter."""
        from recsys.analytics.joins.joined_logs import archive_name

        cursor = self.progress.cursor
        stops = {p: [at] for p, at in cursor.items() if partitions.input_of(p) == source.name}
        reached, found = Counter[str](), 0
        for partition, chunk, decoded in replay(source, self.settings, stops=stops):
            found += chunk.count - decoded.blanks
            reached[partition] = chunk.end
            self.has_gaps |= not chunk.count
            # An archive file without the records' text holds rows, which cannot be counted so.
            self._countable &= not (chunk.canonical and partitions.is_external(partition))
            yield decoded.rows
        if any(reached[partition] < cursor[partition] for partition in stops):
            raise LogError(RECORDS_GONE)
        self._found[source.name] = found
        name = archive_name(source.written_by) if source.written_by else source.name
        gone = expired(name, self.settings)
        self._countable &= not any(gone)
        self.incomplete |= bool(gone.events or (exposures and gone.exposures))

    def empty(self, source: Input[RowsT]) -> RowsT:
        return source.decode(Chunk(0, 0, [], list), self.settings).rows

    def load_applied(self, name: str, source: Input[Any]) -> None:
        """Create a table of an input whose rows are Arrow tables."""
        self.load(name, chain([self.empty(source)], self.applied(source)))

    def later(self, source: Input[RowsT]) -> Iterator[RowsT]:
        """The rows past the cursors."""
        return (each.rows for _, _, each in replay(source, self.settings, self.progress.cursor))

    def records(self) -> int | None:
        """How many records lie before the cursors, if the replays so far can tell."""
        replayed = all(partitions.input_of(each) in self._found for each in self.progress.cursor)
        return self._found.total() if replayed and self._countable else None

    def load(self, name: str, tables: Iterable[Any]) -> None:
        """Create a table from Arrow tables, of which there must be one at least."""
        import pyarrow as pa

        statement, size = f"CREATE TABLE {name} AS", 0
        held: list[Any] = []

        def insert() -> None:
            self.database.register("batch", pa.concat_tables(held).combine_chunks())
            self.database.execute(f"{statement} FROM batch")

        for table in tables:
            held.append(table)
            if (size := size + len(table)) >= _BATCH_ROWS:
                insert()
                statement, held, size = f"INSERT INTO {name}", [], 0
        if held:
            insert()

    def load_rows(self, name: str, table: Rows) -> None:
        import pyarrow as pa

        self.database.execute(f"CREATE TABLE {name} ({table.columns})")
        rows, exact = iter(table.rows), [t.id == "decimal" for t in self.database.table(name).types]
        while some := list(islice(rows, _BATCH_ROWS)):
            # Arrow cannot infer one type for all decimals, so they go as text.
            columns = {
                f"c{n}": pa.array(
                    [None if v is None else str(v) for v in each] if exact[n] else each
                )
                for n, each in enumerate(zip(*some, strict=True))
            }
            self.database.register("batch", pa.table(columns))
            self.database.execute(f"INSERT INTO {name} FROM batch")

    def load_events(
        self, columns: Sequence[str], chosen: Callable[[Events], Events], later: bool = False
    ) -> None:
        """Create the table `events`. With `later`, it has a column `applied`, and all events.

        Beside a column `user` stands `erased`, which is true for a token and for an id that was
        erased and has acted again. What a job kept of those around the erasure is not exact.
        """
        import pyarrow as pa

        def table(rows: Events, applied: bool) -> Any:
            events = chosen(rows)
            found = events.table(columns)
            if "user" in columns:
                gone = self.erased(events.user)
                flags = [user in gone for user in events.user] if gone else [False] * len(found)
                found = found.append_column("erased", pa.array(flags, pa.bool_()))
            return (
                found.append_column("applied", pa.repeat(applied, len(found))) if later else found
            )

        def tables() -> Iterator[Any]:
            exposures = bool(chosen(Events([Event("", "", 0, EXPOSURE)])))
            yield table(Events(), True)
            yield from (table(rows, True) for rows in self.applied(EVENTS, exposures))
            yield from (table(rows, False) for rows in (self.later(EVENTS) if later else ()))

        self.load("events", tables())

    def erased(self, users: Sequence[str]) -> set[str]:
        """Those that are tokens, or have ever been erased."""
        if not self.control.revision():
            return set()
        return self.control.erased(users) | {user for user in users if user.startswith(ERASED)}

    def stream(self, query: str) -> Iterator[tuple[Any, ...]]:
        """A query's rows. Other statements may run meanwhile."""
        result = self.database.cursor().execute(query)
        while some := result.fetchmany(10_000):
            yield from some
