"""Finding a delimited file's separator and header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from recsys.errors import InputError

MAX_COLUMNS = 10_000
UNIT = "\x1f"
"""Stands in for MovieLens's `::`, since parsers take one character."""

_SEPARATORS = (UNIT, "\t", ";", ",", "|")
_SAMPLE_LINES = 50
_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")

Recognise = Callable[[Sequence[str]], int]
"""Counts the names in a row that the caller knows as columns."""


class Layout(Struct, frozen=True):
    separator: str
    names: list[str]
    first_line: int
    """Where the rows start."""


def find_layout(text: str, recognise: Recognise) -> Layout:
    lines = text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    # On a tie the rarer separator wins, since commas also stand inside numbers and titles.
    candidates = [_try(lines, separator, recognise) for separator in _SEPARATORS]
    _, layout = max(candidates, key=lambda candidate: candidate[0])
    if len(layout.names) > MAX_COLUMNS:
        raise InputError(f"it has more than {MAX_COLUMNS:,} columns")
    return layout


def _try(lines: list[str], separator: str, recognise: Recognise) -> tuple[tuple[int, ...], Layout]:
    """The layout under one separator, and how well it fits."""
    rows = {n: cells for n, line in enumerate(lines, 1) if any(cells := _cells(line, separator))}
    if not rows:
        return (0, 0, 0), Layout(separator, [], 1)
    # Read from the end, a tie goes to the table rather than to the titles above it.
    width, count = Counter(map(len, reversed(rows.values()))).most_common(1)[0]
    regular = count if width > 1 else 0
    known = {n: recognise(cells[:MAX_COLUMNS]) for n, cells in rows.items()}
    filled = {n: sum(map(bool, cells)) for n, cells in rows.items()}
    header = max(rows, key=known.__getitem__)
    first = next(n for n in rows if filled[n] >= min(width, 2, max(filled.values())))
    # One known word may as well be a value, unless no row of data stands above it.
    above = [cell for n in rows if n < header for cell in rows[n] if len(rows[n]) == width]
    if known[header] < 2 and (not known[header] or any(map(_NUMBER.fullmatch, above))):
        header = next((n for n in rows if n >= first and len(rows[n]) == width), first)
        if not known[header] and (separator == UNIT or any(map(_NUMBER.fullmatch, rows[header]))):
            names = _movielens(rows[header]) if separator == UNIT else None
            numbers = [str(n + 1) for n in range(width)]
            return (0, regular, 0), Layout(separator, names or numbers, header)
    fit = (known[header], regular if len(rows[header]) > 1 else 0, separator == ",")
    if fit[1]:
        fit = (*fit[:2], 0)
    return fit, Layout(separator, rows[header], header + 1)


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
