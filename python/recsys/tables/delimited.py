"""CSV, TSV and MovieLens `.dat` files. Every column is read as text.

A regular block, with one whole row on each line, goes through Arrow's parser. Any other goes
through Python's, row by row, so that a bad row costs only itself.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.events.chunks import MAX_LINE_BYTES
from recsys.tables.layout import UNIT, Header, Layout, find_layout
from recsys.tables.sources import Source
from recsys.tables.table import ColumnBatch, ImportStats, Table
from recsys.tables.text import BAD_BYTES, blocks, has_bad_bytes

_UNCLOSED = "a quotation mark is never closed"


def open_delimited(source: Source, opening: str, encoding: str, header: Header) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    layout = find_layout(opening, header)
    return Table(layout.names, partial(_scan, source, encoding, layout), "delimited")


def _scan(
    source: Source, encoding: str, layout: Layout, wanted: Sequence[int], stats: ImportStats
) -> Iterator[ColumnBatch]:
    unfinished: list[str] = []
    for line, text in blocks(source, encoding, stats):
        if line < layout.first_line:
            text = text.split("\n", layout.first_line - line)[-1]
            line = layout.first_line
        if layout.separator == UNIT:
            text = text.replace("::", UNIT)
        batch = None if unfinished else _regular(text, line, layout, wanted)
        if batch is None:
            lines = unfinished + [each + "\n" for each in text.split("\n")[:-1]]
            line -= len(unfinished)
            batch, unfinished = _irregular(lines, line, layout, wanted, stats, more=True)
            line += len(lines) - len(unfinished)
        yield batch
    if unfinished:
        yield _irregular(unfinished, line, layout, wanted, stats, more=False)[0]


def _regular(text: str, line: int, layout: Layout, wanted: Sequence[int]) -> ColumnBatch | None:
    names = [str(index) for index in range(len(layout.names))]
    quoted = layout.separator != UNIT and '"' in text
    try:
        data = text.encode()
        if quoted and not _neatly_quoted(data, layout.separator):
            return None
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 24),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, quote_char=quoted and '"'),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[index] for index in wanted],
            ),
        )
    except (UnicodeError, pa.ArrowInvalid):
        return None
    columns = [each.combine_chunks() for each in table.columns]
    # A row of bare separators is no fault, which takes the whole row to tell.
    blank = not pc.min(reduce(pc.add, map(pc.binary_length, columns))).as_py()
    if blank or len(table) != text.count("\n"):
        return None
    return ColumnBatch(columns, np.arange(line, line + len(table)))


def _neatly_quoted(data: bytes, separator: str) -> bool:
    """Arrow's parser guesses at stray quotation marks, and would swallow rows."""
    mark = rf"\x{ord(separator):02x}"
    pattern = rf'^(("([^"\n]|"")*"|[^"\n{mark}]*)[\n{mark}])*$'
    return bool(pc.match_substring_regex(pa.scalar(data), pattern).as_py())


def _irregular(
    lines: list[str],
    line: int,
    layout: Layout,
    wanted: Sequence[int],
    stats: ImportStats,
    more: bool,
) -> tuple[ColumnBatch, list[str]]:
    """Also returns the lines of a last row that goes on in the next block, if there is `more`."""
    width, separator = len(layout.names), layout.separator
    rows, numbers = [], []
    # Lines that a failed row swallowed may not swallow others, or each would be read many times.
    at = start = swallowed = 0

    def remaining() -> Iterator[str]:
        nonlocal at
        while at < len(lines) and (at == start or start >= swallowed):
            at += 1
            yield lines[at - 1]

    mark = None if separator == UNIT else '"'
    parse = partial(
        csv.reader, delimiter=separator, quotechar=mark, skipinitialspace=True, strict=True
    )
    reader = parse(remaining())
    while (start := at) < len(lines):
        try:
            cells = next(reader)
        except csv.Error as error:
            if start >= swallowed:
                cut = more and "end of data" in str(error)
                if cut and sum(map(len, lines[start:])) <= MAX_LINE_BYTES:
                    at = start
                    break
                swallowed = at - 1
            at, reader = start + 1, parse(remaining())
            if lines[start].count('"') % 2:
                stats.reject(_UNCLOSED, line + start, _shown(lines[start]))
                continue
            cells = _loosely(lines[start], separator)
        if not "".join(cells).strip():
            continue
        if len(cells) < width or "".join(cells[width:]).strip():
            stats.reject(
                f"the row does not have {width} fields", line + start, _shown(lines[start])
            )
            continue
        cells = [cells[index] for index in wanted]
        if not (joined := "".join(cells)).isascii() and has_bad_bytes(joined):
            stats.reject(BAD_BYTES, line + start, _shown(lines[start]))
            continue
        rows.append(cells)
        numbers.append(line + start)
    columns = zip(*rows, strict=True) if rows else [()] * len(wanted)
    batch = ColumnBatch(
        [pa.array(each, pa.string()) for each in columns], np.array(numbers, np.int64)
    )
    return batch, lines[at:]


def _loosely(line: str, separator: str) -> list[str]:
    """A line with text after a closing quotation mark: spaces, or a title that opens with one."""
    tidy = re.sub(rf'" +(?=[\n{re.escape(separator)}])', '"', line)
    try:
        return next(csv.reader([tidy], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return line[:-1].split(separator)


def _shown(line: str) -> str:
    return line.strip().replace(UNIT, "::")
