"""The forms in which events are written, and the reading of one event in any of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, astuple

from recsys.errors import InputError, plain_message
from recsys.events.actions import BUILT_IN, EXPOSURE, normalize
from recsys.events.records import NUMERIC_FIELDS, Event
from recsys.events.times import past_time

MAX_ID_LENGTH = 512
_TOO_LONG = 10**MAX_ID_LENGTH
Text = Annotated[str, Meta(max_length=MAX_ID_LENGTH)]
Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
MAX_NUMBER = 1e15
Number = Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
Time = datetime | Annotated[float, Meta(gt=-62e9, lt=1e20)]


def written_form(name: str, record: type[Struct], required: Sequence[str]) -> Any:
    """The struct that JSON for a record is decoded into. In JSON, an id may be a number."""
    kinds: dict[str, Any] = {}
    for field in msgspec.structs.fields(record):
        text = Id if field.name in required else Text if field.name == "action" else Text | int
        kind = (*get_args(field.type), field.type)[0]
        kinds[field.name] = (
            Time if field.name == "time" else {str: text, float: Number}.get(kind, kind)
        )
    optional = [(each, kind | None, None) for each, kind in kinds.items() if each not in required]
    return msgspec.defstruct(
        name, [*((each, kinds[each]) for each in required), *optional], gc=False
    )


Flat = written_form("Flat", Event, required=("user", "item"))


class FlatOrList(Flat, kw_only=True, gc=False):  # type: ignore[misc, call-arg, valid-type]
    """An event. An exposure may give `items` in place of `item`."""

    item: Id | None = None
    items: Annotated[list[Id], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        """Leave the list in `item`, where `ListEvents` looks for it."""
        if self.item is None:
            if self.items is None or self.action != EXPOSURE:
                raise ValueError("it has no item")
            self.item = self.items  # type: ignore[assignment]


class Param(Struct, gc=False):
    action: Literal["exposure", "click", "read", "collect", "share"]
    user: Id = msgspec.field(name="userId")
    #: For an exposure, a JSON list inside the string.
    item: Id = msgspec.field(name="articleId")
    variant: Text | int | None = msgspec.field(name="algorithmCombine", default=None)


class Trace(Struct, gc=False):
    """A click-trace line as it is usually written. `parse_event` reads the other spellings."""

    time: datetime = msgspec.field(name="actionTime")
    param: Param
    channel: Text | int | None = msgspec.field(name="channelId", default=None)
    read_time: str | Number | None = msgspec.field(name="readTime", default=None)


class WrappedTrace(Trace, gc=False):
    """As decoded: `param` may be a JSON string, which is then unwrapped in place."""

    #: Left as text for `parse_times`.
    time: str = msgspec.field(name="actionTime")  # type: ignore[assignment]
    param: Param | str  # type: ignore[assignment]


SHOWN = msgspec.json.Decoder(list[Id])


def read_time(written: Any) -> float | None:
    """A `read`'s duration, which becomes its value."""
    try:
        value = float(written) if written else None
    except (TypeError, ValueError, OverflowError):
        return None
    return value if value is not None and abs(value) <= MAX_NUMBER else None


def optional_text(value: str | int | None) -> str | None:
    return None if value is None or value == "" else str(value)


def check_numbers(values: Iterable[object]) -> None:
    """An id may be written as a number, which is then as limited as its text."""
    for value in values:
        if type(value) is int and not -_TOO_LONG < 10 * value < 10 * _TOO_LONG:
            raise InputError(f"an id is longer than {MAX_ID_LENGTH} characters")


def parse_event(
    record: object,
    zone: tzinfo,
    now: float,
    fields: Mapping[Any, str] | None = None,
    received: Callable[[], float] | None = None,
) -> list[Event]:
    """The events in one decoded JSON object: several for an exposure of a list, else one.

    A missing time becomes `received()`, or `now`. Raises InputError, naming the field.
    """
    if not isinstance(record, dict):
        raise InputError("an event is a JSON object")
    try:
        if fields:
            map_fields([record := record.copy()], fields)
        is_trace = "param" in record and "user" not in record
        records = _from_trace(record) if is_trace else _by_item(record)
        flats = [msgspec.convert({**each, "time": None}, Flat, strict=False) for each in records]
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(plain_message(error)) from None
    if not flats:
        return []
    for flat in flats:
        check_numbers(astuple(flat))
    written = records[0].get("time")
    if written is None or written == "":
        time = received() if received else now
    else:
        time = past_time("time", written, zone, now)
    return [_event(flat, time) for flat in flats]


def _by_item(record: dict[str, Any]) -> list[dict[str, Any]]:
    if record.get("item") is not None or "items" not in record:
        return [record]
    if normalize(str(record.get("action"))) != EXPOSURE:
        raise InputError("`item` is missing; only an exposure may give `items` in its place")
    if not isinstance(items := record["items"], list):
        raise InputError("`items` is not a list of ids")
    return [{**record, "item": item} for item in items]


def _event(flat: Any, time: float) -> Event:
    given: dict[str, Any] = {
        name: value if name in NUMERIC_FIELDS else str(value)
        for name, value in asdict(flat).items()
        if value is not None and value != ""
    }
    given.update(time=time, action=normalize(flat.action))
    return Event(**given)


def map_fields(records: Sequence[dict[str, Any]], fields: Mapping[Any, str]) -> None:
    """Give each record our own names for the values at these paths."""
    columns = [_follow(records, path) for path in fields.values()]
    for name, values in zip(fields, columns, strict=True):
        for record, value in zip(records, values, strict=True):
            # Where a path leads nowhere, our own name holds, as in the events that the API posts.
            if value is not None:
                record[name] = value


def _follow(values: Sequence[Any], path: str) -> Sequence[Any]:
    for name in path.split("."):
        values = [each.get(name) if type(each) is dict else _inside(each, name) for each in values]
    return values


def _inside(value: object, name: str) -> Any:
    """An object may be written as a JSON string."""
    inner = msgspec.json.decode(value) if isinstance(value, str) else None
    return inner.get(name) if isinstance(inner, dict) else None


def _from_trace(record: dict[str, Any]) -> list[dict[str, Any]]:
    param = record["param"]
    if isinstance(param, str):
        param = msgspec.json.decode(param)
    if not isinstance(param, dict):
        raise InputError("`param` is not a JSON object")
    for name in ("userId", "articleId"):
        if param.get(name) in (None, ""):
            raise InputError(f"`param.{name}` is missing")
    items = [param["articleId"]]
    if str(param.get("action")).strip().lower() in BUILT_IN.exposures:
        items = shown_items(items[0])
    flat = {
        "user": param["userId"],
        "action": param.get("action"),
        "time": record.get("actionTime"),
        "channel": record.get("channelId"),
        "value": read_time(record.get("readTime")),
        "variant": param.get("algorithmCombine"),
    }
    return [{**flat, "item": item} for item in items]


def shown_items(written: Any) -> list[Any]:
    """The items of a click-trace exposure."""
    if isinstance(written, str) and written.lstrip().startswith("["):
        try:
            return SHOWN.decode(written)
        except msgspec.DecodeError as error:
            raise InputError(f"`param.articleId` is not a list of ids: {error}") from None
    return written if isinstance(written, list) else [written]
