"""What every format is read as: named columns in batches, and counts of the rejected rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from datetime import date, datetime
from typing import Literal, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct
from numpy.typing import NDArray

from recsys.errors import InputError

BATCH_ROWS = 50_000
#: Where a cell may be of any size, rows are read this many at a time, and gathered into batches.
PIECE_ROWS = 64
_BATCH_BYTES = 32 << 20
_MAX_REASONS = 20

Piece = TypeVar("Piece", bound=Sized)


class UnsuitableError(InputError):
    """A source can be read, but lacks the columns that were asked of it."""


class ReadOptions(Struct, frozen=True):
    """What a user tells us where a source is unusual or ambiguous."""

    #: For a field of ours, its column's name, or its number from 1, or "" for no column.
    mapping: Mapping[str, str] = {}
    encoding: str = "utf-8"
    dates: Literal["day-first", "month-first"] | None = None
    #: The action of every event, whatever its row says.
    action: str | None = None


class Rejected(Struct):
    """The rows left out for one reason, and the first of them."""

    reason: str
    rows: int
    line: int
    text: str

    def __str__(self) -> str:
        return self.describe()

    def describe(self, source: str = "") -> str:
        rows = "1 row" if self.rows == 1 else f"{self.rows:,} rows"
        example = f": {self.text!r}" if self.text else ""
        of = f" of {source}" if source else ""
        first = "" if self.rows == 1 else "first at "
        return f"{rows} rejected: {self.reason} ({first}line {self.line}{of}{example})"


class ImportStats:
    """One source's column mapping, progress and rejected rows, updated as it is read."""

    def __init__(self) -> None:
        #: For each of our fields, the column that it was read from.
        self.columns: dict[str, str] = {}
        self.unused: list[str] = []
        #: The name of the maker's format, if the source has one.
        self.format = ""
        self.properties: list[str] = []
        self.warnings: list[str] = []
        self.unknown_actions: dict[str, int] = {}
        #: How many rows were left out without being at fault, by the reason.
        self.left_out: Counter[str] = Counter()
        #: The share of the source read so far, where that is known.
        self.done = 0.0
        self._rejected: dict[str, Rejected] = {}

    def warn(self, text: str) -> None:
        """Tell the user of a choice that was made in reading the source."""
        if text not in self.warnings and len(self.warnings) < _MAX_REASONS:
            self.warnings.append(text)

    def reject(self, reason: str, line: int, text: object, rows: int = 1) -> None:
        if len(self._rejected) >= _MAX_REASONS and reason not in self._rejected:
            reason = "other faults"
        if reason not in self._rejected:
            shown = f"{'' if text is None else text!s:.80}".encode(errors="replace").decode()
            self._rejected[reason] = Rejected(reason, 0, line, shown)
        self._rejected[reason].rows += rows

    @property
    def rejected(self) -> list[Rejected]:
        return sorted(self._rejected.values(), key=lambda each: each.line)


class ColumnBatch(Struct, frozen=True):
    columns: list[pa.Array]
    #: Each row's line in a text file, or else its number, from 1.
    lines: NDArray[np.int64]


class Table(Struct, frozen=True):
    #: Without a header, these are "1", "2" and so on.
    names: list[str]
    #: Reads the columns at these indices, from the first row at each call.
    scan: Callable[[Sequence[int], ImportStats], Iterator[ColumnBatch]]
    #: An access log has no columns to scan.
    form: Literal["delimited", "json", "typed", "access log"]
    #: The last names, which no header holds: computed columns, and keys of later records.
    late: frozenset[str] = frozenset()

    @property
    def present(self) -> list[str]:
        return self.names[: len(self.names) - len(self.late)]


def gathered(
    pieces: Iterable[Piece], size: Callable[[Piece], int], rows: int = BATCH_ROWS
) -> Iterator[list[Piece]]:
    """Runs of pieces, each closed once it has this many rows, or a batch's bytes."""
    run: list[Piece] = []
    count = held = 0
    for piece in pieces:
        run.append(piece)
        count, held = count + len(piece), held + size(piece)
        if count >= rows or held >= _BATCH_BYTES:
            yield run
            run, count, held = [], 0, 0
    if run:
        yield run


def column(values: Sequence[object], typed: bool = True) -> pa.Array:
    """Python values of one plain type keep it; any others become text."""
    kinds = set(map(type, values)) - {type(None)}
    if not kinds:
        return pa.nulls(len(values), pa.string())
    if typed and kinds in ({str}, {int}, {float}, {bool}, {datetime}, {date}):
        try:
            return pa.array(values)
        except (OverflowError, pa.ArrowException):
            pass
    return pa.array(list(map(_text, values)), pa.string())


def _text(value: object) -> str | None:
    if isinstance(value, list | dict):
        return msgspec.json.encode(value, enc_hook=str).decode()
    if isinstance(value, bytes):
        return str(value[0]) if value in (b"\0", b"\1") else value.decode(errors="backslashreplace")
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return None if value is None else str(value)
