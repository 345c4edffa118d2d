"""Reading a time column. `events.times` reads each value; the column settles day and month."""

import re
from contextlib import suppress
from functools import cached_property
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.events.times import EITHER_ORDER, NOT_A_TIME, parse_time, unix_seconds
from recsys.tables.cells import Cells, listed, scan
from recsys.tables.table import ImportStats, ReadOptions, Table

_PLAINLY_UNIX = ((1e8, 1e10), (1e12, 1e13), (1e15, 1e16))
_SERIALS = (25569, 73050)  # The years 1970 to 2099 as a spreadsheet counts days.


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
            # Smaller and larger numbers may be dates without separators, such as 20240131.
            present = numbers.drop_null().to_numpy()
            if any(((low <= present) & (present < high)).all() for low, high in _PLAINLY_UNIX):
                return pa.array(unix_seconds(np.asarray(numbers)), from_pandas=True)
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
        if len(text) == 4 and text.isdecimal() and self._field != "time":
            text += "-01-01"  # A year of publication.
        try:
            return parse_time(text, self._zone, self._day_first)
        except InputError:
            raise InputError(NOT_A_TIME) from None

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
            if order := date_order(cells.text(self._field)):
                return order
        return None


def date_order(values: pa.Array) -> str | None:
    """`day-first` or `month-first`, if some of these dates fit only one of the two."""
    parts = pc.extract_regex(values, rf"(?:^| ){EITHER_ORDER}").drop_null()
    a, b = (parts.field(name).cast(pa.int8()).to_numpy() for name in "ab")
    day_first, month_first = np.sum((a > 12) & (b <= 12)), np.sum((b > 12) & (a <= 12))
    if day_first == month_first:
        return None
    return "day-first" if day_first > month_first else "month-first"


def check_time(text: str) -> None:
    """Raise InputError unless this may be a time. A small number is a flag, a count or an hour."""
    if re.fullmatch(r"-?\d{1,3}(\.\d+)?", text):
        raise InputError(NOT_A_TIME)
    parse_time(text, day_first=lambda date: int(re.findall(r"\d+", date)[0]) > 12)


def _are_serials(values: pa.Array) -> bool:
    days = pc.extract_regex(values.slice(0, 1000), r"^(?P<days>\d{5})(?:[.,]\d+)?$")
    if days.null_count:
        return False
    whole = days.field("days").cast(pa.int32()).to_numpy()
    return bool(_SERIALS[0] <= whole.min() and whole.max() <= _SERIALS[1])
