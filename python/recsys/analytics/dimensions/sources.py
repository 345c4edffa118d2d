"""The current rows of a dimension, from a file, a database or the catalogue."""

import re
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.compute as pc

from recsys.analytics.dimensions import items
from recsys.errors import InputError, RecsysError, SettingsError
from recsys.files import private_folder, write_atomically
from recsys.settings import Settings
from recsys.settings.analytics import Dimension
from recsys.tables import sql
from recsys.tables.database import named_rows
from recsys.tables.table import column
from recsys.tables.urls import is_database, split_options, with_options
from recsys.tables.whole import read_table

#: Values as text.
Row = tuple[str | None, ...]
_KEYS_AT_ONCE = _SAMPLE_ROWS = 1000
_INTEGER = r"^(0|-?[1-9]\d{0,17})$"
_GUESSES = (
    (_INTEGER, pa.int64()),
    (r"^-?(0|[1-9]\d{0,14})(\.\d+)?$", pa.float64()),
    (r"^(true|false|True|False|TRUE|FALSE)$", pa.bool_()),
    (r"^\d{4}-\d\d-\d\d$", pa.date32()),
)


#: The built-in dimension. A change to an item that was looked up is seen within a second.
CATALOGUE = Dimension("the catalogue", on_demand=True, refresh_seconds=1)


def available(settings: Settings) -> dict[str, Dimension]:
    """By name in lower case. One that the settings call `items` replaces the built-in one."""
    own = {name.lower(): dimension for name, dimension in settings.dimensions.items()}
    return {items.NAME: CATALOGUE} | own


def declared(name: str, settings: Settings) -> Dimension:
    if name.lower() not in (found := available(settings)):
        raise SettingsError(f"there is no [dimensions.{name}] in recsys.toml")
    return found[name.lower()]


def whole(name: str, settings: Settings) -> Any:
    """Read every row of the dimension."""
    dimension = declared(name, settings)
    if dimension is CATALOGUE:
        with closing(items.ItemsDimension(settings)) as catalogue:
            return catalogue.whole()
    return _tidied(read_table(_location(name, dimension)))


def _location(name: str, dimension: Dimension) -> str:
    """The source. A database's URL gets the table, unless it names one or a query itself."""
    source = dimension.source
    if is_database(source) and not split_options(source, "table", "query")[1]:
        return with_options(source, table=dimension.table or name)
    return source


def _tidied(table: Any) -> Any:
    """With names in lower case, trimmed text, and no column that cannot be kept as text."""
    columns = {}
    for name, values in zip(table.column_names, table.columns, strict=True):
        if values.type in (pa.string(), pa.null()):
            values = pc.utf8_trim_whitespace(values.cast(pa.string()))
            values = pc.if_else(pc.equal(values, ""), None, values)
        if not pa.types.is_nested(values.type):
            columns[name.strip().lower()] = values
    return pa.table(columns)


def typed(name: str, settings: Settings, table: Any) -> Any:
    """Infer the type of each text column. A database sends only its decimals as text."""
    if declared(name, settings) is CATALOGUE:
        return table
    from_database = is_database(declared(name, settings).source)

    def guessed(values: Any) -> Any:
        if values.type != pa.string():
            return values
        for pattern, kind in [(r"^-?\d+\.\d+$", None)] if from_database else _GUESSES:
            if pc.all(pc.match_substring_regex(values, pattern)).as_py():
                places = pc.max(pc.utf8_length(pc.replace_substring_regex(values, r".*\.", "")))
                with suppress(ValueError):
                    return values.cast(kind or pa.decimal128(18, places.as_py()))
        return values

    return pa.table(list(map(guessed, table.columns)), table.column_names)


def fetched(
    name: str, settings: Settings, key: str | None = None, values: Sequence[Any] = ()
) -> Any:
    """The rows of a database's table with these values in the column `key`, or else a sample."""
    dimension = declared(name, settings)
    if not is_database(dimension.source):
        raise SettingsError(f"dimensions.{name}: on_demand needs a database URL as its source")
    url, options = split_options(_location(name, dimension), "table", "query")
    with sql.connect(url) as connection:
        import sqlalchemy

        query = sqlalchemy.select(sqlalchemy.text("*")).select_from(
            named_rows(connection, **options)
        )
        names = list(connection.execute(query.limit(0)).keys())
        queries = [query.limit(_SAMPLE_ROWS)]
        if key is not None:
            spelt: Any = sqlalchemy.column({each.lower(): each for each in names}.get(key, key))
            starts = range(0, len(values), _KEYS_AT_ONCE)
            queries = [query.where(spelt.in_(values[at : at + _KEYS_AT_ONCE])) for at in starts]
        rows = [row for each in queries for row in connection.execute(each)]
    return _tidied(pa.table([column([row[i] for row in rows]) for i in range(len(names))], names))


def key_values(texts: Sequence[str], kind: Any) -> list[Any]:
    """What to ask a column of this type for, so that the database can use its index."""
    if pa.types.is_integer(kind):
        return [int(text) for text in texts if re.match(_INTEGER, text, re.ASCII)]
    return [text for text in texts if "\0" not in text]


def as_rows(table: Any, names: Sequence[str]) -> list[Row]:
    if missing := set(names) - set(table.column_names):
        raise InputError(f"it has no column {', '.join(sorted(missing))}")
    columns = [table[name].cast(pa.string()).to_pylist() for name in names]
    return list(zip(*columns, strict=True)) if names else [()] * len(table)


def schema(name: str, settings: Settings, fresh: bool) -> Any:
    """The cached schema. `fresh` reads it from the source again, if that can be reached."""
    path = _schema_file(name, settings)
    if fresh or not path.exists():
        try:
            dimension = declared(name, settings)
            sampled = dimension.on_demand and dimension is not CATALOGUE
            found = (fetched if sampled else whole)(name, settings)
        except RecsysError as error:
            if isinstance(error, SettingsError) or not path.exists():
                raise SettingsError(f"the dimension {name}: {error}") from None
        else:
            private_folder(settings.home)
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, typed(name, settings, found).schema.serialize().to_pybytes())
    return pa.ipc.read_schema(pa.py_buffer(path.read_bytes()))


def chosen(name: str, settings: Settings, keys: Sequence[str], columns: Sequence[str]) -> Any:
    """The schema of some columns, as it is now."""
    found = schema(name, settings, fresh=True)
    if missing := sorted({*keys, *columns} - set(found.names)):
        raise SettingsError(
            f"the dimension {name} has no {missing[0]}, only {', '.join(found.names)}"
        )
    return pa.schema(map(found.field, columns))


def _schema_file(name: str, settings: Settings) -> Path:
    return settings.home / "dimensions" / f"{quote(name.lower(), safe='')}.v1.schema"
