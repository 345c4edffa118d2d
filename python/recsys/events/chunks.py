"""Raw records as a log hands them over, and what decoding makes of them."""

import math
import re
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, Protocol, TypeVar

import numpy as np
from msgspec import DecodeError, Struct, json

from recsys.errors import InputError, plain_message
from recsys.events.times import FUTURE_SECONDS

MAX_LINE_BYTES = 1 << 20
#: A reject shows this much of its record.
REJECT_BYTES = 300
#: What a decoder raises for a bad record; deep nesting gives the last.
UNREADABLE = (DecodeError, ValueError, RecursionError)

#: A writer that stops between a record and its newline leaves two records on one line.
json_values = json.Decoder().decode_lines

RowsT = TypeVar("RowsT")


@dataclass
class Chunk:
    """The records of one partition from offset `start` up to, but not including, `end`."""

    start: int
    end: int
    #: Lines that each end in a newline, or messages, which may hold newlines.
    data: bytes | list[bytes]
    #: Each record's offset, and when it was first received. Both cost time, so they are calls.
    offsets: Callable[[], Sequence[int]]
    received: Callable[[], Sequence[float]] | None = None
    #: We wrote these records ourselves, so no field mapping applies to them.
    canonical: bool = False
    #: Of a log that others write: when we first read each record, and the first of those times.
    readings: Callable[[], Sequence[float]] | None = field(default=None, kw_only=True)
    first_read: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if isinstance(self.data, list) and self.data and self.data[0].startswith(b"\0"):
            self.data = list(map(_unframed, self.data))  # So that these take the fast path too.

    @cached_property
    def lines(self) -> list[bytes]:
        return self.data.split(b"\n")[:-1] if isinstance(self.data, bytes) else self.data

    @cached_property
    def count(self) -> int:
        if isinstance(self.data, bytes):
            return int(np.count_nonzero(np.frombuffer(self.data, np.uint8) == 10))
        return len(self.data)

    @cached_property
    def receipts(self) -> Sequence[float]:
        return self.received() if self.received else [time.time()] * self.count

    @cached_property
    def read_at(self) -> Sequence[float]:
        return self.readings() if self.readings else [time.time()] * self.count

    @property
    def horizon(self) -> float:
        """No time up to this is too far ahead for any of the records."""
        return (self.first_read or time.time()) + FUTURE_SECONDS

    def between(self, start: int, end: int) -> "Chunk":
        """The records in a narrower range of offsets."""
        offsets = self.offsets()
        part = slice(bisect_left(offsets, start), bisect_left(offsets, end))
        return Chunk(
            start,
            end,
            self.lines[part],
            lambda: offsets[part],
            lambda: self.receipts[part],
            self.canonical,
            readings=lambda: self.read_at[part],
            first_read=self.first_read,
        )


def _unframed(message: bytes) -> bytes:
    """JSON without the five bytes that Schema Registry's serializers put before it."""
    return message[5:] if message[:1] == b"\0" and message[5:6] in (b"{", b"[") else message


class Reject(Struct, frozen=True):
    """A record that could not be read."""

    offset: int
    reason: str
    text: str


def possible_ids(text: str) -> set[str]:
    """The quoted strings and the words of an unreadable line: any of them could name a user."""
    return {*text.split('"'), *re.findall(r"[\w@.-]+", text)}


@dataclass
class Decoded(Generic[RowsT]):
    rows: RowsT
    #: The offset of each row; rows from one record share theirs.
    offsets: Callable[[], Sequence[int]]
    #: The latest event time among the rows.
    time: float = -math.inf
    rejects: list[Reject] = field(default_factory=list)
    #: Empty lines, which are not records.
    blanks: int = 0
    #: What was decoded, for the archive.
    chunk: Chunk | None = None


class Timed(Protocol):
    @property
    def time(self) -> float: ...


Record = TypeVar("Record", bound=Timed)
#: Turns a line into records, given the present and a call for when it was first received. The
#: present is that of its first reading, where that is known, so a replay rejects the same times.
Parse = Callable[[bytes, float, Callable[[], float]], Iterable[Record]]


def decode_each(
    chunk: Chunk, parse: Parse[Record], only: Iterable[int] | None = None
) -> Decoded[list[Record]]:
    """Parse the lines one at a time, so that a bad line costs only itself."""
    rows: list[Record] = []
    origins: list[int] = []
    refused: list[tuple[int, str]] = []
    index, blanks = 0, 0

    def received() -> float:
        return chunk.receipts[index]

    for index in range(chunk.count) if only is None else only:
        line = chunk.lines[index]
        try:
            if len(line) > MAX_LINE_BYTES:
                raise InputError(f"the line is longer than {MAX_LINE_BYTES:,} bytes")
            if (line := _unframed(line)).startswith(b"\0") and not line.startswith(bytes(5)):
                raise InputError("this is Avro or Protobuf from Schema Registry; send JSON")
            if line := line.removeprefix(b"\xef\xbb\xbf").strip():
                records = list(parse(line, chunk.read_at[index], received))
                rows += records
                origins += [index] * len(records)
            else:
                blanks += 1
        except UNREADABLE as error:
            refused.append((index, plain_message(error)[:200]))
    offsets = chunk.offsets() if refused else ()
    return Decoded(
        rows,
        lambda: np.asarray(chunk.offsets())[origins].tolist() if origins else [],
        max((row.time for row in rows), default=-math.inf),
        [
            Reject(int(offsets[i]), reason, chunk.lines[i][:REJECT_BYTES].decode(errors="replace"))
            for i, reason in refused
        ],
        blanks,
    )
