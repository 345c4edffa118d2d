"""Events from any source, as Arrow batches with the columns of `Event`."""

import re
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.events.actions import CLICK, RATE
from recsys.events.chunks import Chunk
from recsys.events.decoding import decode_events
from recsys.events.forms import MAX_ID_LENGTH
from recsys.events.records import DEFAULT_CHANNEL, NUMERIC_FIELDS, Event
from recsys.events.times import COMPACT, EITHER_ORDER, FUTURE_SECONDS
from recsys.logs.archive_tables import schema
from recsys.settings import Settings
from recsys.tables import names
from recsys.tables.cells import Cells, all_match, scan
from recsys.tables.dates import TimeColumn
from recsys.tables.reading import open_for
from recsys.tables.sources import Source
from recsys.tables.table import ImportStats, ReadOptions, Table
from recsys.tables.text import blocks

SCHEMA = pa.schema(map(schema(Event).field, Event.__struct_fields__))


def event_batches(
    source: Source, settings: Settings, hints: ReadOptions, stats: ImportStats
) -> Iterator[pa.RecordBatch]:
    """In the source's order, with a null time where it gives none. Bad rows go to `stats`."""
    table = open_for(source, names.EVENTS, hints)
    if table.form == "json" and not hints.mapping and (settings.fields or _is_log(table)):
        yield from _from_log(source, settings, hints, stats)
    elif table.names:
        found = names.match(table.names, names.EVENTS, hints.mapping)
        if "value" in found and names.plain(table.names[found["value"]]) in names.RATING.split():
            found["rating"] = found.pop("value")
        times = TimeColumn(table, "time", found.get("time"), settings.zone, hints)
        for cells in scan(table, found, stats):
            numbered = "id" not in hints.mapping and _numbers_rows(table, found, cells)
            if numbered and table.form == "typed":
                del cells.columns["id"]
                stats.columns.pop("id", None)
            yield _from_cells(cells, times, numbered)


def _is_log(table: Table) -> bool:
    """Whether JSON is in one of the two forms that logs hold, rather than a table of other keys."""
    found = names.find(table.names, names.EVENTS, {})
    ours = all(table.names[index] == field != "rating" for field, index in found.items())
    if ours and "time" in found:
        # Only a whole column can tell how to read 1/4/2024, or that 20240131 is a date.
        for cells in islice(scan(table, {"time": found["time"]}, ImportStats()), 1):
            dates = rf"(^| ){EITHER_ORDER}|^{COMPACT.pattern}$"
            ours = not pc.match_substring_regex(cells.text("time"), dates).true_count
    return ours or "param" in table.names


def _numbers_rows(table: Table, found: dict[str, int], cells: Cells) -> bool:
    """A table's own `id` is no event's: another table has the same numbers for other events."""
    if table.form == "json" or "id" not in found or names.plain(table.names[found["id"]]) != "id":
        return False
    return bool(cells.infer_format("id", _are_whole))


def _are_whole(values: pa.Array) -> bool:
    return all_match(values, r"^\d+(\.0)?$")


def _from_cells(cells: Cells, times: TimeColumn, numbered: bool) -> pa.RecordBatch:
    texts = [name for name in SCHEMA.names if name not in NUMERIC_FIELDS]
    columns = {name: cells.ids(name, required=name in ("user", "item")) for name in texts}
    if numbered:
        # A row that is written twice is still a repeat.
        body = pc.binary_join_element_wise(*(columns[n] for n in ("id", "user", "item")), ":")
        columns["id"] = pc.utf8_slice_codeunits(body, 0, MAX_ID_LENGTH)
    columns["channel"] = columns["channel"].fill_null(DEFAULT_CHANNEL)
    columns["time"] = times.read(cells)
    late = pc.greater(columns["time"], time.time() + FUTURE_SECONDS)
    cells.reject(late, "time", "is more than a day in the future")
    rating = cells.numbers("rating")
    columns |= {name: cells.numbers(name) for name in NUMERIC_FIELDS if name != "time"}
    columns["value"] = pc.coalesce(rating, columns["value"])
    usual = pc.if_else(rating.is_valid(), RATE, CLICK)
    columns["action"] = pc.coalesce(pc.utf8_lower(columns["action"]), usual)
    batch = pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)
    return batch if cells.keep.all() else batch.filter(cells.keep)


def _from_log(
    source: Source, settings: Settings, hints: ReadOptions, stats: ImportStats
) -> Iterator[pa.RecordBatch]:
    for line, text in blocks(source, hints.encoding, stats):
        numbers = range(line, line + text.count("\n"))
        data = text.encode(errors="surrogateescape")
        received = partial(np.full(len(numbers), np.nan).tolist)  # These times become nulls.
        chunk = Chunk(numbers.start, numbers.stop, data, partial(list, numbers), received)
        decoded = decode_events(chunk, settings)
        for reject in decoded.rejects:
            stats.reject(_without_particulars(reject.reason), reject.offset, reject.text)
        columns: dict[str, Sequence[Any]] = {n: getattr(decoded.rows, n) for n in SCHEMA.names}
        columns["time"] = pa.array(decoded.rows.time, from_pandas=True)
        yield pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)


def _without_particulars(reason: str) -> str:
    """So that rows with one fault are counted together."""
    return re.sub(r" \(byte \d+\)|(?<=`): .*(?= (is not a date|is more than|may have))", "", reason)
