"""Items from any source."""

import html
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.events.forms import MAX_ID_LENGTH
from recsys.events.items import FIELDS, MAX_LABELS, MAX_TEXT_LENGTH, MAX_TITLE_LENGTH, Item
from recsys.importing.property_columns import PREFIX, property_columns, property_values, snake_case
from recsys.settings import Settings
from recsys.tables import names
from recsys.tables.cells import Cells, all_match, listed, parse_flag, scan
from recsys.tables.choosing import Kind, choose
from recsys.tables.dates import TimeColumn, check_time
from recsys.tables.names import Format, plain, plains
from recsys.tables.reading import open_for
from recsys.tables.sources import Source
from recsys.tables.table import ImportStats, ReadOptions, Table, UnsuitableError

_NO_LABELS = {"(no genres listed)", ""}
#: A table with a field of each set holds events, and then the next ones are not the item's.
_OF_EVENTS = ({"order_id", "action"}, {"user", "email", "quantity"})
_OF_THE_EVENT = {"published", "status", "channels"}
#: As in `Fantasy|103;Magic|14`.
_WEIGHT = r"\|[\d.]+(;|$)"
_JSON_LIST = msgspec.json.Decoder(list[str | int | None])
_MARKUP = re.compile(r"(?is)<(script|style)\b.*?(</\1>|$)|<[a-z/!][^<>]*>|\\n")

#: A row's fields by name, and its properties as `properties.NAME`. An empty cell gives None, and
#: a key that JSON leaves out is left out. `parent` and `sku` tie the row to others.
Row = dict[str, Any]


class Rules(NamedTuple):
    """How a source's rows for one item are merged."""

    format: Format
    #: The fields whose column has a singular name, such as `tag`, and a row for each value.
    collected: list[str]
    #: The rows are sales or other events, in which an item's title may be noted in many ways.
    of_events: bool
    #: They are the lines of orders, which also hold postage and fees.
    of_orders: bool


def item_batches(
    source: Source, settings: Settings, hints: ReadOptions, stats: ImportStats
) -> Iterator[list[Item]]:
    """An edit for each row, in the source's order, with the time 0."""
    for _, rows in item_rows(source, settings, hints, stats):
        yield [as_edit({name: v for name, v in row.items() if v is not None}, 0) for row in rows]


def as_edit(row: Row, time: float) -> Item:
    properties = {n.removeprefix(PREFIX): v for n, v in row.items() if n.startswith(PREFIX)}
    return msgspec.convert(row | {"time": time, "properties": properties or None}, Item)


def item_rows(
    source: Source, settings: Settings, hints: ReadOptions, stats: ImportStats
) -> Iterator[tuple[Rules, list[Row]]]:
    written = open_for(source, names.ITEMS, hints)
    if not written.names:
        return
    mapping = {**_own_id(written, source), **hints.mapping}
    table, found, form = choose(written, names.ITEMS, _KINDS, mapping, stats)
    if found.get("text", -1) == found.get("title"):
        del found["text"], stats.columns["text"]
    as_events = names.find(written.present, names.EVENTS, {}).keys()
    untitled = "title" not in stats.columns and "user" in as_events
    bare = len(written.present) == 1 or (untitled and "time" in as_events)
    # A file that was named needs both signs to be refused.
    if untitled + bare > source.named and not hints.mapping:
        raise UnsuitableError("it holds events or bare ids, rather than a catalogue")
    of_events = not form.name and all(as_events & signs for signs in _OF_EVENTS)
    if of_events:
        stats.warn("its rows are events, so an item takes its commonest title and no properties")
        found = {field: i for field, i in found.items() if field not in _OF_THE_EVENT}
        stats.columns = {field: name for field, name in stats.columns.items() if field in found}
    elif hints.mapping.get("properties") != "":
        found |= property_columns(written, found, stats)
    labels = {"tags", "channels"} & stats.columns.keys()
    singular = [field for field in labels if not plain(stats.columns[field]).endswith("s")]
    times = {
        field: TimeColumn(table, field, found[field], settings.zone, hints)
        for field in found.keys() & {"published", "expires"}
    }
    of_orders = of_events and "order_id" in as_events
    for cells in scan(table, found, stats):
        cells.reject_totals("id")
        yield Rules(form, singular, of_events, of_orders), _rows(cells, table, times)


def _own_id(table: Table, source: Source) -> dict[str, str]:
    """With no usual name for the id, a first column such as `recipe_id` is it."""
    first = table.names[0]
    usual = (
        "id" in names.find(table.names, names.ITEMS, {}) or names.ITEMS.format_of(table.names).name
    )
    named_so = snake_case(first).endswith("_id") and plain(first) not in names.USER
    return {"id": first} if source.named and named_so and not usual else {}


def _rows(cells: Cells, table: Table, times: dict[str, TimeColumn]) -> list[Row]:
    ids, titles = cells.ids("id", required=True), cells.text("title")
    long = pc.greater(pc.utf8_length(titles), MAX_TITLE_LENGTH)
    cells.reject(long, "title", f"is longer than {MAX_TITLE_LENGTH:,} characters")
    readers: dict[str, Callable[[], list[Any]]] = {
        "title": lambda: [title and _composed(title) for title in listed(titles)],
        "text": lambda: [text and _prose(text) for text in listed(cells.text("text"))],
        "channels": lambda: _labels(cells, "channels"),
        "vector": lambda: cells.values("vector", _vector),
        "parent": lambda: listed(cells.ids("parent")),
        "sku": lambda: listed(cells.text("sku")),
    }
    columns = {"id": listed(ids)} | {f: read() for f, read in readers.items() if f in cells}
    columns |= {field: listed(column.read(cells)) for field, column in times.items()}
    if tags := [_labels(cells, field) for field in ("tags", "categories") if field in cells]:
        columns["tags"] = tags[0] if len(tags) == 1 else list(map(_either, *tags))
    if flags := [cells.each(f, hides, pa.bool_()) for f, hides in _HIDES.items() if f in cells]:
        hidden = zip(*map(listed, flags), strict=True)
        columns["hidden"] = [max((f for f in row if f is not None), default=None) for row in hidden]
    properties = property_values(cells)
    rows = []
    for kept, more, *values in zip(cells.keep, properties, *columns.values(), strict=True):
        if kept:
            row = dict(zip(columns, values, strict=True)) | more
            partial_row = table.form == "json"
            rows.append({n: v for n, v in row.items() if v is not None} if partial_row else row)
    return rows


def _either(tags: list[str] | None, more: list[str] | None) -> list[str] | None:
    return list(dict.fromkeys([*(tags or ()), *(more or ())]))[:MAX_LABELS] or None


def _is_off(text: str) -> bool:
    """A draft is -1 in WooCommerce, which may guard it with an apostrophe, and 2 in Magento."""
    return text.removeprefix("'").removesuffix(".0") in ("-1", "2") or not parse_flag(text)


def _is_hiding_word(text: str) -> bool:
    hidden, shown = (plain(text) in plains(names.ITEMS.words[w]) for w in ("hidden", "shown"))
    if not hidden and not shown:
        raise InputError("is neither active nor draft")
    return hidden


def _hides(text: str) -> bool:
    """A status of the site's own, such as `sold out`, hides nothing."""
    with suppress(InputError):
        return _is_hiding_word(text)
    return False


def _vector(text: str) -> Any:
    try:
        return list(msgspec.json.decode(text, type=FIELDS["vector"].accepted))
    except msgspec.DecodeError:
        raise InputError("is not a list of numbers, or is too long") from None


def _object(text: str) -> None:
    if not text.startswith("{"):
        raise InputError("is not a JSON object")


_HIDES = {"hidden": parse_flag, "visible": _is_off, "status": _hides, "visibility": _hides}
_KINDS = {
    "published": Kind("dates", check_time),
    "expires": Kind("dates", check_time, essential=True),
    "hidden": Kind("true or false", parse_flag, essential=True),
    "visible": Kind("true or false", _is_off),
    "status": Kind("statuses such as active and draft", _is_hiding_word),
    "visibility": Kind("words such as visible and hidden", _is_hiding_word),
    "vector": Kind("lists of numbers", _vector),
    "properties": Kind("JSON objects", _object),
}


def _composed(text: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", text)


def _prose(text: str) -> str | None:
    """Shops export descriptions as HTML."""
    bare, tags = _MARKUP.subn(" ", text)
    return (
        _composed(" ".join(html.unescape(bare).split()) if tags else text)[:MAX_TEXT_LENGTH] or None
    )


def _labels(cells: Cells, field: str) -> list[Any]:
    split = partial(split_labels, separator=cells.infer_format(field, _separator) or "")
    return cells.values(field, split)


def _separator(values: pa.Array) -> str:
    """Where a column uses `|` or `;`, its commas are part of the names."""
    if all_match(values, rf"^([^|;]+{_WEIGHT})+$") and pc.match_substring(values, ";").true_count:
        return _WEIGHT
    return next((mark for mark in "|;" if pc.any(pc.match_substring(values, mark)).as_py()), "")


def split_labels(text: str, separator: str = "") -> list[str]:
    labels = dict.fromkeys(map(_label, _parts(text, separator)))
    if len(labels) > MAX_LABELS or max(map(len, labels), default=0) > MAX_ID_LENGTH:
        raise InputError(
            f"holds over {MAX_LABELS:,} names, or one of over {MAX_ID_LENGTH} characters"
        )
    return [label for label in labels if label not in _NO_LABELS]


def _label(text: str) -> str:
    return _composed(" ".join(text.split()))


def _parts(text: str, separator: str) -> list[str]:
    if text[0] + text[-1] in ("[]", "{}"):
        with suppress(msgspec.DecodeError):
            return [str(part) for part in _JSON_LIST.decode(text) if part is not None]
        if re.match(r'\[\s*\{|\{".*":', text):
            raise InputError("holds JSON objects rather than names")
        # A list as Python or PostgreSQL prints it.
        quoted = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))"""
        return ["".join(groups) for groups in re.findall(quoted, text[1:-1])]
    if separator == _WEIGHT:
        return re.split(_WEIGHT, text)[::2]
    return text.split(separator or next((mark for mark in "|;" if mark in text), ","))
