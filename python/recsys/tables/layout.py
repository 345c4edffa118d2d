"""Finding a delimited file's separator and header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from recsys.errors import InputError

MAX_COLUMNS = 10_000
#: Stands in for MovieLens's `::`, since parsers take one character.
UNIT = "\x1f"

_SEPARATORS = (UNIT, "\t", ";", ",", "|")
_SAMPLE_ROWS = 50
#: A quoted field may hold line breaks.
_MOST_LINES = 2000
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


class Header(Struct, frozen=True):
    """What the caller expects of a header."""

    #: Counts the names in a row that it knows as columns.
    known: Callable[[Sequence[str]], int]
    #: Columns are asked for by number, so a row with no known name is data.
    optional: bool = False
    #: Separators that values may hold, as in `auth0|7`. They count only under a known header.
    in_values: tuple[str, ...] = ()


class Layout(Struct, frozen=True):
    separator: str
    names: list[str]
    #: Where the rows start.
    first_line: int


def find_layout(text: str, header: Header) -> Layout:
    lines = text.split("\n", _MOST_LINES)[:_MOST_LINES]
    # On a tie the rarer separator wins, since commas also stand inside numbers and titles.
    sample = "".join(lines[:_SAMPLE_ROWS]).replace("::", UNIT) + ","
    candidates = {each: _try(lines, each, header) for each in _SEPARATORS if each in sample}
    fitting = (c for each, c in candidates.items() if c[0][0] or each not in header.in_values)
    _, layout = max(fitting, key=lambda candidate: candidate[0])
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS:,} columns")
    return layout if len(layout.names) > 1 else candidates[","][1]


def _try(lines: list[str], separator: str, header: Header) -> tuple[tuple[int, int], Layout]:
    """How well a separator fits (known names, rows of one width), and the layout under it."""
    rows = {n: cells for n, cells in islice(_rows(lines, separator), _SAMPLE_ROWS) if any(cells)}
    if not rows:
        return (0, 0), Layout(separator, [], 1)
    # Read from the end, a tie goes to the table rather than to the titles above it.
    width, count = Counter(map(len, reversed(rows.values()))).most_common(1)[0]
    scores = {n: (header.known(row[:MAX_COLUMNS]), sum(map(bool, row))) for n, row in rows.items()}
    at = max(rows, key=scores.__getitem__)
    known = scores[at][0]
    regular = [n for n in rows if len(rows[n]) == width]
    # One known word may as well be a value, if it stands among data.
    if known == 1 and any(_has_number(rows[n]) for n in regular if n < at + header.optional):
        known = 0
    if known == 1 and header.optional and len(rows[at]) == width == 1 and at > regular[0]:
        known = 0  # In a single column, what stands above it may be values, and not titles.
    if not known:
        at = next((n for n in regular if scores[n][1] > 1), regular[0])
    names, first_line = rows[at], at + 1
    if not known and (header.optional or separator == UNIT or _has_number(names)):
        usual = _movielens(names) if separator == UNIT and not header.optional else None
        names, first_line = usual or [str(n + 1) for n in range(width)], at
    return (known, count if min(width, len(names)) > 1 else 0), Layout(separator, names, first_line)


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its first line."""
    at = 0
    while at < len(lines):
        cells, count = _cells(lines[at], separator), 1
        if separator != UNIT and lines[at].count('"') % 2:
            reader = csv.reader(islice(lines, at, None), delimiter=separator, strict=True)
            with suppress(csv.Error):
                cells, count = [cell.strip() for cell in next(reader)], reader.line_num
        yield at + 1, cells
        at += count


def _has_number(cells: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, cells))


def _cells(line: str, separator: str) -> list[str]:
    if separator == UNIT:
        return [cell.strip() for cell in line.split("::")]
    with suppress(csv.Error):
        reader = csv.reader([line], delimiter=separator, skipinitialspace=True)
        return [cell.strip() for cell in next(reader)]
    return []


def _movielens(cells: list[str]) -> list[str] | None:
    if len(cells) in (3, 4) and all(map(_NUMBER.fullmatch, cells[2:])):
        return ["user", "item", "rating", "time"][: len(cells)]
    return ["item", "title", "genres"] if len(cells) == 3 else None
