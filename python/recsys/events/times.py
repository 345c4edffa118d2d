"""Times as logs write them: ISO 8601, or Unix seconds or milliseconds."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.errors import InputError
from recsys.events.records import NEVER

#: A record further ahead of the clock than this is rejected: it would expire everyone's state.
FUTURE_SECONDS = 24 * 3600.0
#: As seconds this is the year 5138, and as milliseconds 1973.
_MILLISECONDS_FROM = 1e11
_EARLIEST, _LATEST = -62e9, 254e9  # The years 1 to 9999.
_EPOCH = datetime(1970, 1, 1)


def parse_time(value: object, zone: tzinfo = UTC) -> float:
    """Unix seconds. A time without an offset is in `zone`."""
    written = value
    if isinstance(value, str):
        value = _from_text(value.strip())
    if isinstance(value, datetime):
        value = (value if value.tzinfo else value.replace(tzinfo=zone)).timestamp()
    elif isinstance(value, int | float) and _MILLISECONDS_FROM <= abs(value) < 1e18:
        value /= 1000
    if isinstance(value, int | float) and not isinstance(value, bool):  # noqa: SIM102
        if _EARLIEST < value < _LATEST:
            return min(float(value), NEVER)
    raise InputError(f"{written!r:.60} is not ISO 8601, Unix seconds or Unix milliseconds")


def _from_text(text: str) -> datetime | float | None:
    # Of the strings of digits, only one like 20190410 is a date.
    if not text.replace(".", "", 1).isdigit() or (len(text) == 8 and text[:2] in ("19", "20")):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    with suppress(ValueError):
        return float(text)
    return None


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
    """`parse_time` for a column of valid times; fast when they are all of one kind."""
    first = values[0] if values else 0.0
    with suppress(TypeError):
        if isinstance(first, float):
            times = np.array(values, np.float64)
            return np.where(np.abs(times) < _MILLISECONDS_FROM, times, times / 1000)
        if str(zone) == "UTC" or first.tzinfo:
            epoch = _EPOCH.replace(tzinfo=first.tzinfo and UTC)
            return np.array([(value - epoch).total_seconds() for value in values])
    return np.array([parse_time(value, zone) for value in values])


def latest_time(values: Sequence[Any], zone: tzinfo) -> float:
    """The latest of a column of numbers or datetimes, without converting each datetime."""
    if isinstance(values[0], datetime):
        with suppress(TypeError):
            return parse_time(max(values), zone)
    return float(parse_times(values, zone).max())
