"""The logs as SQL sees them, and the DuckDB that runs over them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from recsys.analytics.arrays import local_times
from recsys.analytics.joins import joined_logs
from recsys.analytics.joins.built_in import CLICK_JOIN, ORDER_JOIN
from recsys.analytics.joins.purchases import PURCHASE_JOIN
from recsys.errors import SettingsError
from recsys.events.records import Event
from recsys.logs.archive_tables import schema
from recsys.logs.inputs import EVENTS, Input
from recsys.settings import Settings


class SqlLog(NamedTuple):
    source: Input[Any]
    schema: Any
    #: The column that makes a row count once: an event's `id`, or a joined row's `weight`.
    guard: str = "weight"
    #: The columns that a correction changes. A sketch cannot follow those.
    corrected: frozenset[str] = frozenset()


_EVENT = pa.schema([field for field in schema(Event) if field.name != "offset"])
LOGS = {EVENTS.name: SqlLog(EVENTS, _EVENT, guard="id")} | {
    source.name: SqlLog(source, join.schema, corrected=join.corrected)
    for source, join in (
        (joined_logs.PAID_ORDERS, ORDER_JOIN),
        (joined_logs.ATTRIBUTIONS, CLICK_JOIN),
        (joined_logs.CREDITED_PURCHASES, PURCHASE_JOIN),
        (joined_logs.UNMATCHED_ORDERS, ORDER_JOIN),
        (joined_logs.UNMATCHED_CLICKS, CLICK_JOIN),
    )
}


def with_clock(table: Any, settings: Settings) -> Any:
    """Convert `time` to a local timestamp, and keep the Unix seconds as the column `$time`."""
    place = table.column_names.index("time")
    dated = table.set_column(place, "time", local_times(table["time"], settings.zone))
    return dated.append_column("$time", table["time"])


def database(settings: Settings) -> duckdb.DuckDBPyConnection:
    """Open a DuckDB connection that can reach no file and no network."""
    connection = duckdb.connect(config={"threads": 1, "enable_external_access": False})
    connection.execute("SET TimeZone = ?", [settings.timezone])
    return connection


@contextmanager
def naming(view: str) -> Iterator[None]:
    """Put the view's name before any error that the block raises."""
    try:
        yield
    except duckdb.Error as error:
        reason = str(error).partition("\n\nLINE")[0].replace("\n", " ")
        raise SettingsError(f"the view {view}: {reason}") from None
    except SettingsError as error:
        raise SettingsError(f"the view {view}: {error}") from None
