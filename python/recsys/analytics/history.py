"""All history, from the archive, for training and reports."""

from collections.abc import Iterable
from itertools import chain, pairwise
from typing import Any

import duckdb
import msgspec
import pyarrow.dataset
import pyarrow.fs

from recsys.analytics import spill
from recsys.events.items import Item, merge_edits
from recsys.events.properties import Properties
from recsys.events.records import ERASED, Event
from recsys.logs.archive_tables import schema
from recsys.logs.archiving import archive_now
from recsys.logs.control import PARTITION_IN_PATH, ControlLog
from recsys.logs.inputs import ARTICLES, EVENTS, Input
from recsys.settings import Settings
from recsys.tables.cells import listed


def records(source: Input[Any], settings: Settings) -> duckdb.DuckDBPyRelation:
    """Every record of an input up to now, repeats too, with its `offset` in its partition.

    The control log applies: undone records are left out, and a guest has their user's id.
    Read it soon: a running `dataflows.archive` merges the small files every few minutes.
    """
    archive = archive_now(source, settings)
    paths = [part.path for parts in archive.parts().values() for part in parts]
    database = duckdb.connect(config={"temp_directory": spill.new_folder(settings.home)})
    columns = schema(source.record)
    if archive.local and paths:
        # Older files lack the columns that were added since, which become nulls.
        database.register("empty", columns.empty_table())
        files = database.read_parquet(
            paths, hive_partitioning=False, union_by_name=True, filename=True
        )
        files.to_view("files")
        partition = f"regexp_extract(filename, '{PARTITION_IN_PATH}', 1) AS partition"
        rows = database.sql(f"FROM empty UNION ALL BY NAME SELECT *, {partition} FROM files")
    else:
        names = [pyarrow.dataset.field("partition") == path.split("/")[-2] for path in paths]
        dataset = pyarrow.dataset.FileSystemDataset.from_paths(
            paths,
            columns.append(pyarrow.field("partition", pyarrow.string())),
            pyarrow.dataset.ParquetFileFormat(),
            pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(archive.file_system)),
            names,
        )
        rows = database.from_arrow(dataset)
    rows.to_view("stored")
    query, tables = ControlLog(settings).rewrite_sql("stored", columns.names)
    for name, table in tables.items():
        database.register(name, table)
    return database.sql(query)


def events(settings: Settings) -> duckdb.DuckDBPyRelation:
    """Every event once, less erased users', with the columns of `Event`, in no set order."""
    columns = ", ".join(f'"{name}"' for name in Event.__struct_fields__)
    once = records(EVENTS, settings).query(
        "archived",
        f"""SELECT {columns} FROM ({without_repeats("archived", settings, 'time, "offset"')})
        WHERE NOT starts_with("user", '{ERASED}')""",
    )
    assert once is not None
    return once


def without_repeats(table: str, settings: Settings, order: str = "time") -> str:
    """SQL for the events of a table that count, by `events.repeats`. `order` settles ties."""
    retention = settings.stream.dedup_seconds
    # Few keys span more than the retention, so few need the list of their times.
    counted = f"""SELECT id, item, unnest(list_reduce(
            list_transform(list_sort(list(DISTINCT floor(time))), lambda t: [t]),
            lambda done, t: if(t[1] - done[-1] > {retention}, done || t, done))) AS since
        FROM {table} SEMI JOIN (SELECT id, item FROM {table} WHERE id IS NOT NULL GROUP BY ALL
            HAVING floor(max(time)) - floor(min(time)) > {retention}) USING (id, item)
        GROUP BY id, item"""
    return f"""FROM {table} WHERE id IS NULL UNION ALL
        SELECT e.* FROM (FROM {table} WHERE id IS NOT NULL) e ASOF LEFT JOIN ({counted}) c
            ON e.id = c.id AND e.item = c.item AND e.time >= c.since
        QUALIFY row_number() OVER (PARTITION BY e.id, e.item, since ORDER BY {order}) = 1"""


def items(settings: Settings) -> list[Item]:
    """The catalogue: each item with its edits merged, in the order of their first edits."""
    names = Item.__struct_fields__
    edits = records(ARTICLES, settings).order('time, "offset", id').select(*names)
    batches = edits.to_arrow_reader(100_000)
    rows = (map(Item, *(_values(name, batch[name]) for name in names)) for batch in batches)
    return list(merge_edits(chain.from_iterable(rows)).values())


def _values(field: str, values: Any) -> Iterable[Any]:
    if field == "properties":
        decode = msgspec.json.Decoder(Properties).decode
        return [text and decode(text) for text in listed(values)]
    if not pyarrow.types.is_list(values.type):
        return listed(values)
    names, ends = listed(values.flatten()), values.offsets.to_numpy().tolist()
    present = listed(values.is_valid())
    return (
        tuple(names[start:end]) if valid else None
        for valid, (start, end) in zip(present, pairwise(ends), strict=True)
    )
