"""Decoding a chunk of events.

`parse_event` defines what a line means. Regular lines take a much faster way to the same result:
they are decoded straight into `Flat` or `Trace`, and checked a column at a time.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from typing import Any

import msgspec
import numpy as np

from recsys.events.access_log import parse_request
from recsys.events.actions import EXPOSURE, normalize
from recsys.events.chunks import (
    MAX_LINE_BYTES,
    UNREADABLE,
    Chunk,
    Decoded,
    Parse,
    decode_each,
    json_values,
)
from recsys.events.columns import Events, ListEvents, TraceEvents
from recsys.events.forms import (
    MAX_ID_LENGTH,
    SHOWN,
    Flat,
    FlatOrList,
    Param,
    Trace,
    WrappedTrace,
    map_fields,
    parse_event,
)
from recsys.events.records import Event
from recsys.events.times import latest_time, parse_times
from recsys.settings import Settings

_FLAT = msgspec.json.Decoder(Flat)
_FLAT_OR_LIST = msgspec.json.Decoder(FlatOrList)
_TRACE = msgspec.json.Decoder(WrappedTrace)
_PARAM = msgspec.json.Decoder(Param)
_OBJECT = msgspec.json.Decoder(dict[str, Any])
_ANY = msgspec.json.Decoder(msgspec.Raw)
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)


def decode_events(chunk: Chunk, settings: Settings) -> Decoded[Events]:
    zone, fields = settings.zone, None if chunk.canonical else settings.fields

    def parse(line: bytes, now: float, received: Callable[[], float]) -> list[Event]:
        if not line.startswith((b"{", b"[")):
            clicks = parse_request(line, settings.analytics.item_url, now)
            if clicks is not None:
                return clicks
        records = json_values(line)
        return [e for record in records for e in parse_event(record, zone, now, fields, received)]

    if chunk.count:
        with suppress(*UNREADABLE):
            return _decode_regular(chunk, parse, zone, fields)
    return _as_columns(decode_each(chunk, parse))


def _as_columns(each: Decoded[list[Event]]) -> Decoded[Events]:
    return Decoded(Events(each.rows), each.offsets, each.time, each.rejects, each.blanks)


def _decode_regular(
    chunk: Chunk, parse: Parse[Event], zone: tzinfo, fields: Mapping[Any, str] | None
) -> Decoded[Events]:
    """Raises ValueError if a line that looks regular is not."""
    head = chunk.data[:400] if isinstance(chunk.data, bytes) else chunk.data[0]
    traces = not fields and b'"param"' in head
    lines, failed = decode_lines(chunk, _TRACE) if traces else _decode_flat(chunk, fields)
    others = decode_each(chunk, parse, failed)
    if not lines:
        return _as_columns(others)
    kept = np.delete(np.arange(chunk.count), failed) if failed else slice(None)

    times = [line.time for line in lines]
    if traces:
        try:
            _check_exposures(lines)
        except AttributeError:  # Cheaper than asking each line whether its `param` is a string.
            for line in lines:
                if isinstance(line.param, str):
                    line.param = _PARAM.decode(line.param)
            _check_exposures(lines)
    else:
        actions = {written: normalize(written) for written in {line.action for line in lines}}
        if any(written and written != action for written, action in actions.items()):
            for line in lines:
                line.action = actions[line.action]
        if not all(times):
            for line, received in zip(
                lines, np.asarray(chunk.receipts)[kept].tolist(), strict=True
            ):
                line.time = received if line.time is None else line.time
            times = [line.time for line in lines]
    events = TraceEvents(lines, zone) if traces else Events(lines, zone)
    if isinstance(times[0], float):
        events.time = parse_times(times, zone)
        latest = float(events.time.max())
    else:
        latest = latest_time(times, zone)
    if latest > chunk.horizon:
        raise ValueError("a time is in the future")
    if traces or isinstance(lines[0], FlatOrList):
        events = ListEvents(events, {EXPOSURE})

    def offsets() -> Any:
        return events.per_row(np.asarray(chunk.offsets())[kept])

    regular = Decoded(events, offsets, latest, others.rejects, others.blanks)
    return _merged(regular, others) if others.rows else regular


def _decode_flat(chunk: Chunk, fields: Mapping[Any, str] | None) -> tuple[list[Any], list[int]]:
    """`decode_lines` for our own form. Lists cost each line a check, so they are tried second."""
    if fields:
        records, failed = decode_lines(chunk, _OBJECT)
        map_fields(records, fields)
        with suppress(*UNREADABLE):
            return msgspec.convert(records, list[Flat]), failed
        return msgspec.convert(records, list[FlatOrList]), failed
    lines = _decode_whole(chunk, _FLAT)
    return decode_lines(chunk, _FLAT_OR_LIST) if lines is None else (lines, [])


def _merged(regular: Decoded[Events], others: Decoded[list[Event]]) -> Decoded[Events]:
    """Merge the rows of the fast and the slow path in log order, for a chunk that mixes forms."""
    offsets = np.concatenate([regular.offsets(), others.offsets()])
    order, rows = offsets.argsort(kind="stable"), [*regular.rows, *others.rows]
    events = Events([rows[place] for place in order.tolist()])
    latest = max(regular.time, others.time)
    return Decoded(events, offsets[order].tolist, latest, others.rejects, others.blanks)


def decode_lines(chunk: Chunk, decoder: msgspec.json.Decoder[Any]) -> tuple[list[Any], list[int]]:
    """The lines that fit the decoder, and the indices of the rest."""
    if (lines := _decode_whole(chunk, decoder)) is not None:
        return lines, []
    lines, failed = [], []
    for index, line in enumerate(chunk.lines):
        try:
            lines.append(decoder.decode(line if _within_limits(line) else b""))
        except UNREADABLE:
            failed.append(index)
    return lines, failed


def _decode_whole(chunk: Chunk, decoder: msgspec.json.Decoder[Any]) -> list[Any] | None:
    with suppress(*UNREADABLE):
        if isinstance(chunk.data, bytes):
            # This call takes any whitespace for a line break, hence the count.
            if _within_limits(chunk.data):
                lines = decoder.decode_lines(chunk.data)
                if len(lines) == chunk.count:
                    return lines
        elif max(map(len, chunk.data)) <= MAX_ID_LENGTH or all(map(_within_limits, chunk.data)):
            return list(map(decoder.decode, chunk.data))
    return None


def _within_limits(data: bytes) -> bool:
    """Whether the fast path may decode it: not too long, and with no number too long for an id."""
    if len(data) < MAX_ID_LENGTH:
        return True
    # A sample settles nearly every case at a hundredth of the cost.
    return len(data) <= MAX_LINE_BYTES and not (
        b"0" * (MAX_ID_LENGTH // 31) in data[::31].translate(_DIGITS_AS_ZEROS)
        and b"0" * MAX_ID_LENGTH in data.translate(_DIGITS_AS_ZEROS)
    )


def _check_exposures(lines: Sequence[Trace]) -> None:
    lists = [f"{line.param.item}" for line in lines if line.param.action == EXPOSURE]
    text = "\n".join([*lists, ""]).encode()
    # Lists of plain numbers need only be valid JSON, which is told without building them.
    plain = text.translate(None, b"0123456789, ") == b"[]\n" * len(lists)
    if len((_ANY if plain else SHOWN).decode_lines(text)) != len(lists):
        raise ValueError("an exposure holds no list, or several")
