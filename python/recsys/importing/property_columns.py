"""An item's other columns, as typed properties."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.events.chunks import UNREADABLE
from recsys.events.items import Item
from recsys.events.properties import (
    MAX_NAME_LENGTH,
    MAX_PROPERTIES,
    parse_properties,
    parse_property,
)
from recsys.events.times import parse_time
from recsys.tables.cells import Cells, all_match, listed, parse_flag, parse_number
from recsys.tables.dates import date_order
from recsys.tables.table import ImportStats, Table

PREFIX = "properties."
#: Digits under such a name are a code, and 1 or 0 under such a name is a flag.
_CODE = re.compile(r"(.*_)?(id|sku|code|barcode|isbn|ean|upc|gtin|zip|option\d_value)")
_FLAG = re.compile(r"(is|has)_.*|in_stock|available")
_NO_NUMBER = r"(?i:#?n/?a|nan|-|#(?:div/0|value|ref|num)!|#name\?)"
_DIGITS = r"[-+]?(0|[1-9][\d\pZ,.']{0,17}|0?[.,]\d+)([eE][-+]?\d+)?"
_NUMBER = rf"^({_NO_NUMBER}|[$€£¥₹]?\pZ?{_DIGITS}\pZ?[$€£¥₹]?)$"
#: As a spreadsheet rewrites an ISO date, such as 31.01.2024, 1/31/2024 9:04 PM or 31 Jan 2024.
_LOCAL_DATE = (
    r"(?i)^(\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ]\d{4}|[a-z]{3,9} \d\d?,? \d{4}|\d{4}/\d\d?/\d\d?"
    r"|\d\d?/\d\d?/\d\d)( \d\d?:\d\d(:\d\d)?( ?[ap]m)?)?$"
)

_Parse = Callable[[str], object]


def snake_case(name: str) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r":(token|float)(_seq)?$", "", name))
    return "_".join(re.findall(r"[^\W_]+", words.casefold()))[:MAX_NAME_LENGTH]


def property_columns(table: Table, found: dict[str, int], stats: ImportStats) -> dict[str, int]:
    """The index of each property's column: those that `stats` lists as unused, and the SKU."""
    objects = (
        {name.rpartition(".")[0] for name in table.present} if table.form != "delimited" else ()
    )
    columns: dict[str, int] = {}
    for index, written in enumerate(table.present):
        name = snake_case(written)
        free = written in stats.unused or index == found.get("sku") != found["id"]
        ours = name in Item.__struct_fields__ or written.startswith(PREFIX)
        if free and name and not ours and written not in objects and len(columns) < MAX_PROPERTIES:
            columns.setdefault(PREFIX + name, index)
    taken = {table.names[index] for index in columns.values()}
    stats.unused = [
        name for name in stats.unused if name not in taken and not name.startswith(PREFIX)
    ]
    stats.properties = [name.removeprefix(PREFIX) for name in columns]
    return columns


def property_values(cells: Cells) -> list[dict[str, Any]]:
    """Each row's properties, from their own columns and from a JSON object under `properties`."""
    columns = {field: _typed(cells, field) for field in cells.columns if field.startswith(PREFIX)}
    objects = listed(cells.each("properties", _checked, pa.string()))
    rows = []
    for text, *values in zip(objects, *columns.values(), strict=True):
        rows.append(row := dict(zip(columns, values, strict=True)))
        if text:
            row |= {PREFIX + n: v for n, v in parse_properties(msgspec.json.decode(text)).items()}
    return rows


def _checked(text: str) -> str:
    try:
        parse_properties(msgspec.json.decode(text, type=dict[str, Any]))
    except (InputError, *UNREADABLE):
        raise InputError("is not an object of numbers, flags, text and lists of text") from None
    return text


def _typed(cells: Cells, field: str) -> list[Any]:
    """The column's first values settle its type. A later one that does not fit stays text."""
    name = field.removeprefix(PREFIX)
    infer = _as_code if _CODE.fullmatch(name) else _as_flag if _FLAG.fullmatch(name) else _as_any
    parse, texts = cells.infer_format(field, infer), listed(cells.text(field))
    if parse is _number:
        parse = partial(_number, mark=cells.decimal_mark(field))
    values: dict[str | None, Any] = dict.fromkeys(texts)
    for text in filter(None, values):
        try:
            value = parse(text)
        except (InputError, *UNREADABLE) as error:
            value = text
            why = f": one {error}" if isinstance(error, InputError) else ""
            cells.stats.warn(
                f"some values of the property {name} do not fit its type, and are text{why}"
            )
        try:
            values[text] = parse_property(name, value)
        except InputError as error:
            cells.stats.warn(f"some values are left out: {error}")
    return [values[text] for text in texts]


def _as_code(values: pa.Array) -> _Parse:
    return str


def _as_flag(values: pa.Array) -> _Parse:
    # WooCommerce writes `backorder` for what is out of stock but can be bought.
    return _flag if all_match(values, r"^([01](\.0)?|backorder)$") else _as_any(values)


def _as_any(values: pa.Array) -> _Parse:
    if all_match(values, r"^(?i:true|false|yes|no)$"):
        return parse_flag
    # A stray `#N/A` or `on request` must not turn a column of prices into text.
    numbers = pc.match_substring_regex(values, _NUMBER).true_count
    if numbers > 0.7 * len(values) and not pc.match_substring_regex(values, r"^0\d").true_count:
        return _number
    if all_match(values, _LOCAL_DATE):
        return partial(_iso_date, order=date_order(values))
    return _list if all_match(values, r"(?s)^\[.*\]$") else str


def _flag(text: str) -> bool:
    return text == "backorder" or parse_flag(text)


def _number(text: str, mark: str = "") -> float | None:
    return None if re.fullmatch(_NO_NUMBER, text) else parse_number(text, mark)


def _iso_date(text: str, order: str | None) -> str:
    """A filter compares text, and only ISO dates then come in order."""
    try:
        seconds = parse_time(text, UTC, (lambda _: order == "day-first") if order else None)
    except InputError:
        raise InputError("is no date, or its day is in doubt; write it as 2024-01-31") from None
    return f"{datetime.fromtimestamp(seconds, UTC):%F %T}"[: None if ":" in text else 10]


def _list(text: str) -> list[str]:
    return [str(each) for each in msgspec.json.decode(text, type=list[str | int | float])]
