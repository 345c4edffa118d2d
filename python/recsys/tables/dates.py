"""Time columns as people write them. What a log may hold is left to `events.times`."""

import re
from contextlib import suppress
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.events.times import parse_time
from recsys.tables.cells import Cells, listed, scan
from recsys.tables.table import ImportStats, ReadOptions, Table

_MONTHS = "january february march april may june july august september october november december"
_MONTH = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:,? +|t| at )(?P<hour>\d\d?):(?P<minute>\d\d)(?P<second>:\d\d(?:[.,]\d+)?)?"
    r"\s?(?P<half>[ap]m)? ?(?P<zone>z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)?"
)
_EITHER_ORDER = r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<year>\d{4}|\d\d)"
_DATES = [
    re.compile(_WEEKDAY + date + _CLOCK)
    for date in (
        _EITHER_ORDER,
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4}|\d\d)",
        r"(?P<day>\d\d?)[- /](?P<month>[a-z]+)\.?,?[- /](?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]+)\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")
_THOUSANDS = re.compile(r"\d{1,3}([\s,.'])\d{3}(?:\1\d{3}){2,}")
_SERIALS = (25569, 73050)  # The years 1970 to 2099 as a spreadsheet counts days.
_NOT_A_TIME = "is not a date, or Unix seconds or milliseconds"


class UndecidedError(Exception):
    """No value in the column tells whether days or months come first."""


class TimeColumn:
    """Reads one column of a table as Unix seconds, null where it is empty."""

    def __init__(
        self, table: Table, field: str, index: int | None, zone: ZoneInfo, hints: ReadOptions
    ):
        self._table, self._field, self._index = table, field, index
        self._zone, self._dates = zone, hints.dates

    def read(self, cells: Cells) -> pa.Array:
        if self._index is None:
            return pa.nulls(len(cells.lines), pa.float64())
        if cells.infer_format(self._field, _are_serials):
            raise InputError(
                f"line {cells.lines[0]}: {self._field} holds a spreadsheet's day numbers; "
                "format the column as dates and save the file again"
            )
        times = self._regular(cells)
        try:
            return cells.each(self._field, self._parse, pa.float64()) if times is None else times
        except UndecidedError as error:
            row = listed(cells.text(self._field)).index(str(error))
            raise InputError(
                f"line {cells.lines[row]}: {self._field} {str(error)!r} may have its day or its "
                "month first, and no other row tells; add --dates day-first or --dates month-first"
            ) from None

    def _regular(self, cells: Cells) -> pa.Array | None:
        """What `_parse` gives, at once, for a batch that is all ISO 8601 or all Unix times."""
        values = cells.columns[self._field]
        if pa.types.is_temporal(values.type):
            return self._from_stamps(values, getattr(values.type, "tz", None))
        if (numbers := cells.plain_numbers(self._field)) is not None:
            present = numbers.drop_null().to_numpy()
            for start, end, unit in ((1e8, 1e10, 1.0), (1e12, 1e13, 1e3)):
                if ((start <= present) & (present < end)).all():
                    return pc.divide(numbers, unit)
            return None
        text = cells.text(self._field)
        offset = re.search(r":.*[-+Z]", text.drop_null()[0].as_py())
        return self._from_stamps(text, "UTC" if offset else None)

    def _from_stamps(self, values: pa.Array, zone: str | None) -> pa.Array | None:
        kind, exact = pa.timestamp("us", zone), values.type == pa.string()
        with suppress(pa.ArrowException):
            values.slice(0, 20).cast(kind, safe=exact)  # A cast is slow to fail.
            stamps = values.cast(kind, safe=exact)
            if not zone and self._zone.key != "UTC":
                stamps = pc.assume_timezone(stamps, self._zone.key)
            times = pc.divide(stamps.cast(pa.int64()).cast(pa.float64(), safe=False), 1e6)
            # Arrow's zones stop changing their clocks in 2037.
            if pc.all(pc.less(pc.abs(times), 2.1e9), min_count=0).as_py():
                return times
        return None

    def _parse(self, text: str) -> float:
        try:
            return parse_time(self._respell(text), self._zone)
        except InputError:
            raise InputError(_NOT_A_TIME) from None

    def _respell(self, text: str) -> str | float:
        """Other spellings as ISO 8601, and finer Unix times as seconds."""
        if grouped := _THOUSANDS.fullmatch(text):
            text = text.replace(grouped[1], "")
        if text.isdecimal():
            if len(text) in (16, 19):
                return int(text) / float(10 ** (len(text) - 10))
            if len(text) == 4 and self._field != "time":
                return f"{text}-01-01"
            compact = _COMPACT.fullmatch(text)
            return f"{compact[1]}T{compact[2]}" if compact and compact[2] else text
        match = next(filter(None, (date.fullmatch(text.lower()) for date in _DATES)), None)
        if match is None:
            return text
        part = match.groupdict()
        if "a" in part:
            swap = int(part["a"]) != int(part["b"]) and self._day_first(text)
            part["day"], part["month"] = (part["a"], part["b"]) if swap else (part["b"], part["a"])
        year = int(part["year"])
        year += 0 if len(part["year"]) == 4 else 2000 if year < 69 else 1900
        hour = int(part["hour"] or 0)
        if part["half"] and hour <= 12:
            hour = hour % 12 + 12 * (part["half"] == "pm")
        zone = "Z" if part["zone"] in ("z", "utc", "gmt") else part["zone"] or ""
        date = f"{year:04}-{_MONTH.get(part['month'], part['month']):0>2}-{part['day']:0>2}"
        return f"{date}T{hour:02}:{part['minute'] or '00'}{part['second'] or ':00'}{zone}"

    def _day_first(self, text: str) -> bool:
        if self._order is None:
            raise UndecidedError(text)
        return self._order == "day-first"

    @cached_property
    def _order(self) -> str | None:
        """Reads ahead to the first date that fits only one order."""
        if self._dates or self._index is None:
            return self._dates
        for cells in scan(self._table, {self._field: self._index}, ImportStats()):
            parts = pc.extract_regex(
                cells.text(self._field), rf"(?:^| ){_EITHER_ORDER}"
            ).drop_null()
            a, b = (parts.field(name).cast(pa.int8()).to_numpy() for name in "ab")
            day_first, month_first = np.sum((a > 12) & (b <= 12)), np.sum((b > 12) & (a <= 12))
            if day_first != month_first:
                return "day-first" if day_first > month_first else "month-first"
        return None


def _are_serials(values: pa.Array) -> bool:
    days = pc.extract_regex(values.slice(0, 1000), r"^(?P<days>\d{5})(?:[.,]\d+)?$")
    if days.null_count:
        return False
    whole = days.field("days").cast(pa.int32()).to_numpy()
    return bool(_SERIALS[0] <= whole.min() and whole.max() <= _SERIALS[1])
