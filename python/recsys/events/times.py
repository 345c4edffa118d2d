"""Reading a written time, whether it comes from a log, a post or an import."""

import re
import struct
from bisect import bisect
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from recsys.errors import InputError
from recsys.events.records import NEVER

#: A record further ahead of the clock than this is rejected: it would expire everyone's state.
FUTURE_SECONDS = 24 * 3600.0
NOT_A_TIME = "is not a date, or Unix seconds or milliseconds"
_EARLIEST, _LATEST = -62e9, 254e9  # The years 1 to 9999.
#: Unix times from these sizes on are milliseconds, microseconds and nanoseconds. Each size is
#: a time in the 1970s in that unit, and after the year 5000 in the one before.
_FINER_FROM = (1e11, _LATEST * 1e3, _LATEST * 1e6)
_EPOCH = datetime(1970, 1, 1)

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
#: Dates such as 1/4/2024, whose day may come first or second.
EITHER_ORDER = r"(?P<a>\d\d?)[-/](?P<b>\d\d?)[-/](?P<year>\d{4}|\d\d)"
#: Compiled on first use, which would otherwise be 10 ms of every start.
_DATES = [
    _WEEKDAY + date + _CLOCK
    for date in (
        EITHER_ORDER,
        r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)日?",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4}|\d\d)",
        r"(?P<day>\d\d?)[- /](?P<month>[a-z]+)\.?,?[- /](?P<year>\d{4}|\d\d)",
        r"(?P<month>[a-z]+)\.? (?P<day>\d\d?),? (?P<year>\d{4})",
    )
]
COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")
_THOUSANDS = re.compile(r"\d{1,3}([\s,.'])\d{3}(?:\1\d{3}){2,}")


def parse_time(
    value: object, zone: tzinfo = UTC, day_first: Callable[[str], bool] | None = None
) -> float:
    """Unix seconds. A time without an offset is in `zone`.

    `day_first` is asked about a date such as 1/4/2024. Without it, that date is an error.
    """
    written = value
    if isinstance(value, str):
        value = _from_text(value.strip(), day_first)
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=zone)).timestamp()
    elif isinstance(value, int | float) and _FINER_FROM[0] <= abs(value) < 1e21:
        value /= 1000.0 ** bisect(_FINER_FROM, abs(value))
    if isinstance(value, int | float) and not isinstance(value, bool):  # noqa: SIM102
        if _EARLIEST < value < _LATEST:
            return min(float(value), NEVER)
    raise InputError(f"{written!r:.60} {NOT_A_TIME}")


def unix_seconds(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """`parse_time` for an array of Unix times."""
    if (np.abs(numbers) < _FINER_FROM[0]).all():
        return numbers
    return np.asarray(numbers / 1000.0 ** np.digitize(np.abs(numbers), _FINER_FROM))


def _from_text(text: str, day_first: Callable[[str], bool] | None) -> datetime | float | None:
    if grouped := _THOUSANDS.fullmatch(text):
        text = text.replace(grouped[1], "")
    with suppress(ValueError):
        if compact := COMPACT.fullmatch(text):
            return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    match = next(filter(None, (re.fullmatch(date, text.lower()) for date in _DATES)), None)
    if match is None:
        return None
    part = match.groupdict()
    if "a" in part:
        a, b = int(part["a"]), int(part["b"])
        if a != b and max(a, b) <= 12 and not day_first:
            raise InputError(f"{text!r:.60} may have its day or its month first; write ISO 8601")
        swap = a != b and (day_first(text) if day_first else a > 12)
        part["day"], part["month"] = (part["a"], part["b"]) if swap else (part["b"], part["a"])
    with suppress(ValueError):
        return datetime.fromisoformat(_as_iso(part))
    return None


def _as_iso(part: dict[str, Any]) -> str:
    year = int(part["year"])
    year += 0 if len(part["year"]) == 4 else 2000 if year < 69 else 1900
    hour = int(part["hour"] or 0)
    if part["half"] and hour <= 12:
        hour = hour % 12 + 12 * (part["half"] == "pm")
    zone = "Z" if part["zone"] in ("z", "utc", "gmt") else part["zone"] or ""
    date = f"{year:04}-{_MONTH.get(part['month'], part['month']):0>2}-{part['day']:0>2}"
    return f"{date}T{hour:02}:{part['minute'] or '00'}{part['second'] or ':00'}{zone}"


def field_time(name: str, value: object, zone: tzinfo) -> float:
    """`parse_time`, with an error that names the field."""
    try:
        return parse_time(value, zone)
    except InputError as error:
        raise InputError(f"`{name}`: {error}") from None


def past_time(name: str, value: object, zone: tzinfo, now: float) -> float:
    """`field_time` for something that has happened."""
    time = field_time(name, value, zone)
    if time > now + FUTURE_SECONDS:
        raise InputError(f"`{name}`: {value!s:.60} is more than a day in the future")
    return time


def parse_times(values: Sequence[Any], zone: tzinfo) -> NDArray[np.float64]:
    """`parse_time` for a column of valid times; fast when they are all of one kind.

    A column of text must be all RFC 3339. Many lines share a second, so each is read once.
    """
    first = values[0] if values else 0.0
    if isinstance(first, str):
        texts = list(set(values))
        seconds = dict(zip(texts, parse_times(_datetimes(texts), zone).tolist(), strict=True))
        return parse_times(list(map(seconds.__getitem__, values)), zone)
    with suppress(TypeError, struct.error):
        if isinstance(first, float):
            numbers = np.empty(len(values))  # NumPy's own conversion takes twice as long.
            struct.pack_into(f"{len(values)}d", numbers.data, 0, *values)
            return unix_seconds(numbers)
        if str(zone) == "UTC" or first.tzinfo:
            epoch = _EPOCH.replace(tzinfo=first.tzinfo and UTC)
            return np.array([(value - epoch).total_seconds() for value in values])
    return np.array([parse_time(value, zone) for value in values])


def _datetimes(texts: list[str]) -> list[datetime]:
    return msgspec.convert(texts, list[datetime])


def latest_time(values: Sequence[Any], zone: tzinfo) -> float:
    """The latest of `parse_times`, without converting each datetime."""
    if isinstance(values[0], str):
        values = _datetimes(list(set(values)))
    if isinstance(values[0], datetime):
        with suppress(TypeError):
            return parse_time(max(values), zone)
    return float(np.fmax.reduce(parse_times(values, zone)))
