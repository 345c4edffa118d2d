"""The logs as SQL sees them, and the DuckDB that runs over them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import pyarrow as pa

from recsys.analytics.arrays import local_times
from recsys.analytics.joins import joined_logs
from recsys.analytics.joins.built_in import CLICK_JOIN, ORDER_JOIN
from recsys.errors import SettingsError
from recsys.events.records import Event
from recsys.logs.archiving import schema
from recsys.logs.inputs import EVENTS
from recsys.settings import Settings

_EVENT = pa.schema([field for field in schema(Event) if field.name != "offset"])
#: Name -> (input, columns).
LOGS = {
    source.name: (source, columns)
    for source, columns in (
        (EVENTS, _EVENT),
        (joined_logs.PAID_ORDERS, ORDER_JOIN.schema),
        (joined_logs.ATTRIBUTIONS, CLICK_JOIN.schema),
        (joined_logs.UNMATCHED_ORDERS, ORDER_JOIN.schema),
        (joined_logs.UNMATCHED_CLICKS, CLICK_JOIN.schema),
    )
}


def with_clock(table: Any, settings: Settings) -> Any:
    """With `time` on the wall clock of TIMEZONE, and the Unix seconds as `$time`."""
    place = table.column_names.index("time")
    dated = table.set_column(place, "time", local_times(table["time"], settings.zone))
    return dated.append_column("$time", table["time"])


def database(settings: Settings) -> duckdb.DuckDBPyConnection:
    """One that can reach no file and no network."""
    connection = duckdb.connect(config={"threads": 1, "enable_external_access": False})
    connection.execute("SET TimeZone = ?", [settings.timezone])
    return connection


@contextmanager
def naming(view: str) -> Iterator[None]:
    """Errors in the block say which view they are about."""
    try:
        yield
    except duckdb.Error as error:
        reason = str(error).partition("\n\nLINE")[0].replace("\n", " ")
        raise SettingsError(f"the view {view}: {reason}") from None
    except SettingsError as error:
        raise SettingsError(f"the view {view}: {error}") from None
