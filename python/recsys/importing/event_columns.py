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

from recsys.events.actions import CLICK, PURCHASES, RATE, normalize
from recsys.events.chunks import Chunk
from recsys.events.decoding import decode_events
from recsys.events.forms import MAX_ID_LENGTH
from recsys.events.records import DEFAULT_CHANNEL, NUMERIC_FIELDS, ORDER, SESSION, Event
from recsys.events.times import COMPACT, EITHER_ORDER, FUTURE_SECONDS
from recsys.importing import orders
from recsys.importing.aliases import Aliases
from recsys.importing.fingerprint import fingerprints
from recsys.logs.archive_tables import schema
from recsys.settings import Settings
from recsys.tables import names
from recsys.tables.cells import Cells, all_match, listed, parse_number, replaced, scan, without
from recsys.tables.choosing import Kind, choose
from recsys.tables.dates import TimeColumn, check_time
from recsys.tables.names import Format, plain, plains
from recsys.tables.reading import open_for
from recsys.tables.sources import Source
from recsys.tables.table import ImportStats, ReadOptions, Table
from recsys.tables.text import blocks

SCHEMA = pa.schema(map(schema(Event).field, Event.__struct_fields__))
#: An event with the hash of what its row says, and that row's line. The hash leaves out what may
#: be understood differently next time: the revenue, and which item of the catalogue is meant.
ROWS = SCHEMA.append(pa.field("hash", pa.int64())).append(pa.field("line", pa.int64()))

Columns = dict[str, pa.Array]

_NUMBER = Kind("numbers", parse_number)
_KINDS = dict.fromkeys(("rating", "value", "quantity", "price", "revenue", "discount"), _NUMBER)
_KINDS["time"] = Kind("dates", check_time, essential=True)
_ACTIONS = {name: ours for ours, theirs in names.EVENTS.actions.items() for name in plains(theirs)}
_NO_USER = names.EVENTS.words["no_user"].split()
_NO_ITEM = "they are about no item"


def event_batches(
    source: Source, settings: Settings, hints: ReadOptions, stats: ImportStats
) -> Iterator[pa.RecordBatch]:
    """In the source's order, with a null time where it gives none. Bad rows go to `stats`."""
    return (batch.select(SCHEMA.names) for batch in event_rows(source, settings, hints, stats))


def event_rows(
    source: Source,
    settings: Settings,
    hints: ReadOptions,
    stats: ImportStats,
    aliases: Aliases | None = None,
) -> Iterator[pa.RecordBatch]:
    """`event_batches` with the columns of ROWS, and with items under the catalogue's ids."""
    table = open_for(source, names.EVENTS, hints)
    if is_log(table, names.EVENTS, settings, hints):
        yield from from_log(source, settings, hints, stats)
    elif table.names:
        table, found, form = choose(table, names.EVENTS, _KINDS, hints.mapping, stats)
        if found.get("sku", -1) == found.get("item"):
            del found["item"], stats.columns["item"]
        if "time" not in stats.columns:
            stats.warn("there is no time column, so events have the time of this import")
        times = TimeColumn(table, "time", found.get("time"), settings.zone, hints)
        earlier: Columns = {}
        for cells in scan(table, with_rating(table, found), stats):
            cells.reject_totals("user", "item", "sku", "order_id")
            if "order_id" in cells:
                blanks = [*_NO_USER, *form.blanks, "0"]
                cells.columns["order_id"] = without(cells.ids("order_id"), blanks)
            earlier = orders.fill_down(cells, earlier)
            columns = written(cells, table, found, times, hints)
            yield _understood(cells, columns, form, hints.action, aliases)


def is_log(table: Table, known: names.Schema, settings: Settings, hints: ReadOptions) -> bool:
    """Whether the source is in a form that the dataflows read, rather than a table."""
    if table.form != "json" or hints.mapping:
        return table.form == "access log"
    if settings.fields or "param" in table.names:
        return True
    found = names.find(table.names, known, {})
    ours = all(table.names[index] == field in SCHEMA.names for field, index in found.items())
    ours = ours and not known.format_of(table.present).name
    if ours and "time" in found:
        # Only a whole column can tell how to read 1/4/2024, or that 20240131 is a date.
        for cells in islice(scan(table, {"time": found["time"]}, ImportStats()), 1):
            dates = rf"(^| ){EITHER_ORDER}|^{COMPACT.pattern}$"
            ours = not pc.match_substring_regex(cells.text("time"), dates).true_count
    return ours


def with_rating(table: Table, found: dict[str, int]) -> dict[str, int]:
    """A column of ratings is one, even if it is mapped to `value`."""
    rated = "value" in found and plain(table.names[found["value"]]) in names.RATING
    return {"rating" if rated and field == "value" else field: i for field, i in found.items()}


def written(
    cells: Cells, table: Table, found: dict[str, int], times: TimeColumn, hints: ReadOptions
) -> Columns:
    """The columns of `Event` as the rows state them, with the rating as one more."""
    columns = {name: cells.ids(name) for name in SCHEMA.names if name not in NUMERIC_FIELDS}
    if "id" not in hints.mapping and _numbers_rows(table, found, cells):
        # A row that is written twice is still a repeat.
        item = pc.coalesce(columns["item"], cells.ids("sku"))
        body = pc.binary_join_element_wise(columns["id"], columns["user"], item, ":")
        columns["id"] = pc.utf8_slice_codeunits(body, 0, MAX_ID_LENGTH)
        if table.form == "typed":
            columns["id"] = pa.nulls(len(body), pa.string())
            cells.stats.columns.pop("id", None)
    columns["channel"] = columns["channel"].fill_null(DEFAULT_CHANNEL)
    columns["action"] = pc.utf8_lower(columns["action"])
    columns["time"] = times.read(cells)
    late = pc.greater(columns["time"], time.time() + FUTURE_SECONDS)
    cells.reject(late, "time", "is more than a day in the future")
    columns["rating"] = cells.numbers("rating")
    columns |= {name: cells.numbers(name) for name in NUMERIC_FIELDS if name != "time"}
    columns["value"] = pc.coalesce(columns["rating"], columns["value"])
    return columns


def _numbers_rows(table: Table, found: dict[str, int], cells: Cells) -> bool:
    """A table's own `id` is no event's: another table has the same numbers for other events."""
    if table.form == "json" or "id" not in found or plain(table.names[found["id"]]) != "id":
        return False
    return bool(cells.infer_format("id", _are_whole))


def _are_whole(values: pa.Array) -> bool:
    return all_match(values, r"^\d+(\.0)?$")


def with_usual_action(columns: Columns, usual: Any = CLICK) -> Columns:
    unnamed = pc.if_else(columns["rating"].is_valid(), RATE, usual)
    return columns | {"action": pc.coalesce(columns["action"], unnamed)}


def as_rows(columns: Columns, lines: Any) -> pa.RecordBatch:
    events = pa.record_batch([columns[name] for name in SCHEMA.names], schema=SCHEMA)
    return pa.record_batch([*events.columns, fingerprints(events), lines], schema=ROWS)


def _understood(
    cells: Cells, columns: Columns, form: Format, action: str | None, aliases: Aliases | None
) -> pa.RecordBatch:
    named = {"item": columns["item"]} | {field: cells.ids(field) for field in ("sku", "title")}
    named = {field: without(ids, form.blanks) for field, ids in named.items() if field in cells}
    columns["item"] = pc.coalesce(*named.values())
    if form.mixed:
        cells.leave_out(columns["item"].is_null(), _NO_ITEM)
    columns["user"] = _users(cells, columns, form)
    for field in ("user", "item"):
        cells.reject(columns[field].is_null(), field, "is missing")
    if action:
        columns["action"] = pa.repeat(normalize(action), len(cells.lines))
    elif "action" in cells:
        columns["action"] = _translated(columns["action"])
        cells.leave_out(pc.equal(columns["action"], ""), "they only list the items of a cart again")
    unnamed: Any = CLICK
    if "action" not in cells.stats.columns and ("order_id" in cells or "quantity" in cells):
        sold = pc.coalesce(columns["order_id"], cells.text("quantity")).is_valid()
        unnamed = pc.if_else(sold, PURCHASES[0], CLICK)
    rows = as_rows(with_usual_action(columns, unnamed), cells.lines)

    if aliases and aliases.can_rename(named):
        rows = replaced(rows, item=pc.coalesce(aliases.resolve(named), rows["item"]))
    if "rating" in cells and cells.infer_format("rating", _zero_is_no_rating, columns["rating"]):
        zero = pc.equal(columns["rating"], 0).fill_null(False)
        click = pc.and_(zero, columns["action"].is_null())
        value, verb = (
            pc.if_else(zero, None, rows["value"]),
            pc.if_else(click, CLICK, rows["action"]),
        )
        rows = replaced(rows, value=value, action=verb)
        cells.stats.warn("0 is taken to mean no rating, since it is commoner than low ratings")
    return orders.priced(cells, rows)


def _users(cells: Cells, columns: Columns, form: Format) -> pa.Array:
    """A row with no user takes its email address, or its session, or else its order."""
    users = without(columns["user"], [*_NO_USER, *form.blanks])
    if not users.null_count:
        return users
    email, session = (without(cells.ids(field), _NO_USER) for field in ("email", "session"))
    if "user" in cells.stats.columns:  # Session 77 is not user 77.
        session = pc.replace_substring_regex(session, r"^(\d{1,18})$", rf"{SESSION}\1")
    order = pc.binary_join_element_wise(ORDER, columns["order_id"], "")
    named = pc.coalesce(users, pc.utf8_lower(email), session)
    users = pc.coalesce(named, pc.utf8_slice_codeunits(order, 0, MAX_ID_LENGTH))
    if users.null_count < named.null_count:
        cells.stats.warn(f"an order without a user counts as a user of its own, {ORDER}ID")
    return users


def _translated(actions: pa.Array) -> pa.Array:
    encoded = actions.dictionary_encode()
    ours = [_ACTIONS.get(plain(name), name) for name in listed(encoded.dictionary)]
    return pa.array(ours, pa.string()).take(encoded.indices)


def _zero_is_no_rating(values: pa.Array) -> bool | None:
    """On a scale from 1, 0 stands for none. A scale that starts at 0 has few ratings there."""
    ratings = values.to_numpy()
    zeros, top = np.count_nonzero(ratings == 0), ratings.max()
    if zeros in (0, len(ratings)):
        return None
    low = np.count_nonzero(ratings <= max(top / 5, 1)) - zeros
    return bool(top > 2 and ratings.min() == 0 and zeros > low)


def from_log(
    source: Source, settings: Settings, hints: ReadOptions, stats: ImportStats
) -> Iterator[pa.RecordBatch]:
    """Read with the dataflows' own decoder."""
    for line, text in blocks(source, hints.encoding, stats):
        numbers = range(line, line + text.count("\n"))
        data = text.encode(errors="surrogateescape")
        received = partial(np.full(len(numbers), np.nan).tolist)  # These times become nulls.
        chunk = Chunk(numbers.start, numbers.stop, data, partial(list, numbers), received)
        decoded = decode_events(chunk, settings)
        for reject in decoded.rejects:
            stats.reject(_without_particulars(reject.reason), reject.offset, reject.text)
        lines = np.asarray(decoded.offsets(), np.int64)
        used = len(np.unique(lines)) + len(decoded.rejects) + decoded.blanks
        if used < len(numbers):
            stats.left_out["they are about no item, or come from a crawler"] += len(numbers) - used
        columns: dict[str, Sequence[Any]] = {n: getattr(decoded.rows, n) for n in SCHEMA.names}
        columns["time"] = pa.array(decoded.rows.time, pa.float64(), from_pandas=True)
        if hints.action:
            columns["action"] = [normalize(hints.action)] * len(lines)
        yield as_rows(columns, lines)


def _without_particulars(reason: str) -> str:
    """So that rows with one fault are counted together."""
    return re.sub(r" \(byte \d+\)|(?<=`): .*(?= (is not a date|is more than|may have))", "", reason)
