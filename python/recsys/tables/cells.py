"""Turning a batch's columns into ids, numbers and flags, rejecting the rows that hold none."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.errors import InputError
from recsys.events.forms import MAX_ID_LENGTH, MAX_NUMBER
from recsys.tables.table import ImportStats, Table, column

#: Rows in which other columns may show the decimal mark.
_SAMPLE = 200
_NOTHING = pa.scalar(None, pa.string())
_NULLS = ("", "NULL", r"\N")  # As database dumps write it.
_FLAGS = dict.fromkeys(("1", "1.0", "true", "t", "yes", "y"), True)
_FLAGS |= dict.fromkeys(("0", "0.0", "false", "f", "no", "n"), False)
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|totale|totaal|sum|summe|gesamt):?")
_ROUNDED = r"^\d([.,]\d+)?[Ee]\+\d\d$"
_WAS_ROUNDED = "was rounded by a spreadsheet; export it again, with that column as text"
_PLAIN = re.compile(r"[0-9]+(\.[0-9]+)?")
_CURRENCY = re.compile(r" ?[$€£¥₹] ?")
#: Accounts write a negative number as `(5)` or `5-`.
_ACCOUNTING = re.compile(r"^\((\d.*)\)$|^(\d.*)-$")
_FRACTION = r"^[-+$€£¥₹\pZ]*\d+([\pZ,.']\d{3})*[.,]\d+[$€£¥₹\pZ]*$"
_GROUPED = re.compile(r"([-+]?[1-9]\d{0,2}([ ,.'])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")


class Cells:
    """One batch, by field. A bad cell rejects its row, and `keep` marks the rows that are left."""

    def __init__(
        self,
        columns: dict[str, pa.Array],
        lines: NDArray[np.int64],
        stats: ImportStats,
        formats: dict[object, Any],
    ) -> None:
        self.columns, self.lines, self.stats = columns, lines, stats
        self.keep = np.ones(len(lines), bool)
        self._formats = formats

    def __contains__(self, field: str) -> bool:
        return field in self.columns

    def reject(self, bad: Any, field: str, reason: str) -> None:
        """`bad` is a mask, in Arrow or NumPy."""
        if isinstance(bad, pa.Array):
            bad = bad.fill_null(False).to_numpy(zero_copy_only=False)
        if len(rows := np.flatnonzero(bad & self.keep)):
            self.keep[rows] = False
            values = self.columns.get(field)
            cell = None if values is None else as_text(values.slice(rows[0], 1))[0].as_py()
            self.stats.reject(f"{field} {reason}", int(self.lines[rows[0]]), cell, len(rows))

    def leave_out(self, mask: pa.Array, reason: str) -> None:
        """Drop rows that are not at fault, such as those of cancelled orders."""
        if mask.true_count and (rows := np.asarray(mask.fill_null(False)) & self.keep).any():
            self.keep[rows] = False
            self.stats.left_out[reason] += int(rows.sum())

    def infer_format(self, field: str, infer: Callable[[pa.Array], Any], parsed: Any = None) -> Any:
        """How a column is written, inferred from the first values for which that is not None.

        `infer` gets the column's text, or else `parsed`.
        """
        if self._formats.get((field, infer)) is None:
            values = (self.text(field) if parsed is None else parsed).drop_null()
            if not len(values):
                return None
            self._formats[field, infer] = infer(values)
        return self._formats[field, infer]

    def text(self, field: str) -> pa.Array:
        """Trimmed, and null where empty or where the source has no such column."""
        if field not in self.columns:
            return pa.nulls(len(self.lines), pa.string())
        values = trimmed(self.columns[field])
        # Exports write `="007"` so that a spreadsheet keeps the zeros.
        if pc.starts_with(values[:20], '="').true_count:
            return trimmed(pc.replace_substring_regex(values, r'^="([^"]*)"$', r"\1"))
        return values

    def ids(self, field: str, *, required: bool = False) -> pa.Array:
        values = self.text(field)
        if required and values.null_count:
            self.reject(values.is_null(), field, "is missing")
        if values.null_count == len(values):
            return values
        if pc.max(pc.binary_length(values)).as_py() > MAX_ID_LENGTH:
            long = pc.greater(pc.utf8_length(values), MAX_ID_LENGTH)
            self.reject(long, field, f"is longer than {MAX_ID_LENGTH} characters")
        if pa.types.is_floating(kind := self.columns[field].type):
            exact = 2.0**53 if kind == pa.float64() else 2.0**24
            rounded = np.abs(self.columns[field].to_numpy(zero_copy_only=False)) > exact
            self.reject(rounded, field, "is a floating-point number too large to be exact")
        # pandas writes whole numbers this way throughout a column that has a gap.
        elif self.infer_format(field, _end_in_point_zero):
            values = pc.replace_substring_regex(values, r"^(\d+)\.0$", r"\1")
        if b"+" in values.buffers()[2].to_pybytes():  # Far quicker than looking in each value.
            self.reject(pc.match_substring_regex(values, _ROUNDED), field, _WAS_ROUNDED)
        return values

    def reject_totals(self, *fields: str) -> None:
        """A report may end in sums, with a label such as `Total` in place of an id."""
        for field in self.columns.keys() & fields:
            last = listed(trimmed(self.columns[field][-3:]))
            if any(labels := [bool(text and _TOTAL.fullmatch(text)) for text in last]):
                bad = np.pad(labels, (len(self.lines) - len(labels), 0))
                self.reject(bad, field, "is the label of a row of totals")

    def numbers(self, field: str, where: pa.Array | None = None) -> pa.Array:
        """With `where`, the other rows' cells are emptied first."""
        if field not in self.columns:
            return pa.nulls(len(self.lines), pa.float64())
        if where is not None and where.false_count:
            self.columns[field] = pc.if_else(where, self.text(field), _NOTHING)
        mark = self.decimal_mark(field)
        numbers = None if mark == "," else self.plain_numbers(field)
        if numbers is None:
            numbers = self.each(field, partial(parse_number, mark=mark), pa.float64())
        self.reject(pc.invert(pc.less_equal(pc.abs(numbers), MAX_NUMBER)), field, "is not a number")
        return numbers

    def decimal_mark(self, field: str) -> str:
        """The column's own, or else that of the source's other numbers. Empty if none tells."""
        if pa.types.is_floating(self.columns[field].type):
            return "."
        if own := self.infer_format(field, decimal_mark):
            return str(own)
        if decimal_mark not in self._formats:
            first = pa.concat_arrays([trimmed(each[:_SAMPLE]) for each in self.columns.values()])
            fractions = first.filter(pc.match_substring_regex(first, _FRACTION))
            self._formats[decimal_mark] = decimal_mark(fractions)
        return str(self._formats[decimal_mark])

    def plain_numbers(self, field: str) -> pa.Array | None:
        """The column as floats, if that needs no interpretation."""
        values = self.columns[field]
        if values.type == pa.float64() or pa.types.is_integer(values.type):
            return values.cast(pa.float64(), safe=False)
        values = self.text(field)
        # A cast is slow to fail on a column in which every value is wrong.
        with suppress(pa.ArrowInvalid):
            values.slice(0, 20).cast(pa.float64())
            return values.cast(pa.float64())
        return None

    def each(self, field: str, parse: Callable[[str], object], kind: pa.DataType) -> pa.Array:
        """Parse each distinct value once. An InputError's text completes "FIELD ..."."""
        parsed, places = self._parse_distinct(field, parse)
        return pa.array(parsed, kind).take(places)

    def values(self, field: str, parse: Callable[[str], object]) -> list[Any]:
        """Like `each`, as a list. Equal cells share one object."""
        parsed, places = self._parse_distinct(field, parse)
        return list(map([*parsed, None].__getitem__, listed(places.fill_null(-1))))

    def _parse_distinct(
        self, field: str, parse: Callable[[str], object]
    ) -> tuple[list[object], pa.Array]:
        encoded = self.text(field).dictionary_encode()
        parsed: list[object] = []
        faults = defaultdict(list)
        for index, value in enumerate(listed(encoded.dictionary)):
            try:
                parsed.append(parse(value))
            except InputError as error:
                parsed.append(None)
                faults[str(error)].append(index)
        for reason, indices in faults.items():
            self.reject(pc.is_in(encoded.indices, pa.array(indices, pa.int32())), field, reason)
        return parsed, encoded.indices


def scan(table: Table, found: dict[str, int], stats: ImportStats) -> Iterator[Cells]:
    """A table's batches, given the index of each field's column."""
    wanted = list(dict.fromkeys(found.values()))
    if not stats.columns:
        stats.columns = {f: table.names[i] for f, i in found.items() if i < len(table.present)}
        stats.unused = [name for i, name in enumerate(table.present) if name and i not in wanted]
    formats: dict[object, Any] = {}
    for batch in table.scan(wanted, stats):
        if len(batch.lines):
            columns = {field: batch.columns[wanted.index(i)] for field, i in found.items()}
            yield Cells(columns, batch.lines, stats, formats)


def listed(values: pa.Array) -> list[Any]:
    """Like `to_pylist`, but faster."""
    if values.null_count == len(values):
        return [None] * len(values)
    if values.null_count or pa.types.is_nested(values.type):
        return list(values.to_pylist())
    return list(values.to_numpy(zero_copy_only=False).tolist())


def replaced(rows: pa.RecordBatch, **columns: pa.Array) -> pa.RecordBatch:
    return pa.record_batch([columns.get(n, rows[n]) for n in rows.schema.names], schema=rows.schema)


def all_match(values: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(values, pattern)).as_py())


def trimmed(values: pa.Array, blanks: Sequence[str] = ()) -> pa.Array:
    """As text without spaces around it, and null where that is empty or one of `blanks`."""
    return without(pc.utf8_trim_whitespace(as_text(values)), [*_NULLS, *blanks])


def without(values: pa.Array, blanks: Sequence[str]) -> pa.Array:
    """Text with nulls in place of these values."""
    if not blanks or values.null_count == len(values):
        return values
    empty = pc.is_in(values, pa.array(blanks, pa.string()))
    return pc.if_else(empty, _NOTHING, values) if empty.true_count else values


def as_text(values: pa.Array) -> pa.Array:
    if values.type == pa.float32():
        values = values.cast(pa.string()).cast(pa.float64())  # 4.1 rather than 4.099999904.
    if not pa.types.is_floating(values.type) and not isinstance(values, pa.ExtensionArray):
        with suppress(pa.ArrowException):
            return values.cast(pa.string())
    elif pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values)
        with suppress(pa.ArrowException):
            return values.cast(pa.int64()).cast(pa.string())
    return column(values.to_pylist(), typed=False)


def _end_in_point_zero(values: pa.Array) -> bool:
    return all_match(values, r"^\d+\.0$")


def decimal_mark(values: pa.Array) -> str:
    """The mark that stands where no thousands separator could, if only one does."""
    sure = r"^[-+]?0[{0}]\d|[{0}](\d\d?|\d{{4,}})\D*$"
    marks = [m for m in ".," if pc.any(pc.match_substring_regex(values, sure.format(m))).as_py()]
    return marks[0] if len(marks) == 1 else ""


def parse_number(text: str, mark: str = ".") -> float:
    """`mark` is the decimal separator, or empty if that is unknown. A currency sign is dropped."""
    if mark == "." and _PLAIN.fullmatch(text):
        return float(text)
    text = _CURRENCY.sub("", unicodedata.normalize("NFKC", text).replace("\u2212", "-"))
    text = _ACCOUNTING.sub(r"-\1\2", text)
    if grouped := _GROUPED.fullmatch(text):
        whole, separator, fraction = grouped.groups()
        either = not fraction and separator in ".," and whole.count(separator) == 1
        if either and separator == "," and not mark:
            raise InputError("has a comma that may mark thousands or decimals; write 1234 or 1.234")
        if not either or separator != (mark or "."):
            text = f"{whole.replace(separator, '')}.{fraction or 0}"
    try:
        return float(text.replace(",", ".").replace("_", "?"))
    except ValueError:
        raise InputError("is not a number") from None


def parse_flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise InputError("is neither true nor false")
    return _FLAGS[text.lower()]
