"""Tables with more columns, computed from another table's as it is read."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.events.chunks import UNREADABLE
from recsys.tables.cells import as_text, listed, trimmed
from recsys.tables.table import ColumnBatch, ImportStats, Table, column

#: Given a batch's input columns: the new columns, and the row that each of theirs came from.
_Compute = Callable[[list[pa.Array]], tuple[list[pa.Array], list[int] | None]]


def coalesced(table: Table, name: str, indices: Sequence[int], blanks: Sequence[str]) -> Table:
    """Add a column with each row's first value among these columns."""

    def compute(columns: list[pa.Array]) -> tuple[list[pa.Array], None]:
        return [pc.coalesce(*(trimmed(each, blanks) for each in columns))], None

    return _extended(table, [name], indices, compute)


def unnested(table: Table, indices: Sequence[int], keys: dict[str, str], every: bool) -> Table:
    """Add columns, by name, for keys of the objects that these columns hold.

    With `every`, a row is repeated for each of its objects. Otherwise the first is read.
    """

    def compute(columns: list[pa.Array]) -> tuple[list[pa.Array], list[int] | None]:
        found: list[dict[str, Any]] = []
        rows: list[int] = []
        for row, cells in enumerate(zip(*(listed(as_text(c)) for c in columns), strict=True)):
            held = [each for cell in cells if cell for each in _objects(cell)] or [{}]
            found += held if every else held[:1]
            rows += [row] * len(held)
        values = [column([each.get(key) for each in found]) for key in keys.values()]
        return values, rows if every else None

    return _extended(table, list(keys), indices, compute)


def _objects(text: str) -> list[dict[str, Any]]:
    """From JSON, or from WooCommerce's `name:Hat|quantity:2;name:Mug|quantity:1`."""
    with suppress(*UNREADABLE):
        value = msgspec.json.decode(text)
        return [each for each in (value if type(value) is list else [value]) if type(each) is dict]
    first = re.escape(text.partition(":")[0][:50].strip())
    pairs = (
        [p.partition(":") for p in each.split("|")] for each in re.split(f";(?={first}:)", text)
    )
    return [{key.strip(): value for key, _, value in reversed(each)} for each in pairs]


def _extended(table: Table, names: list[str], inputs: Sequence[int], compute: _Compute) -> Table:
    width = len(table.names)

    def scan(wanted: Sequence[int], stats: ImportStats) -> Iterator[ColumnBatch]:
        if max(wanted) < width:
            yield from table.scan(wanted, stats)
            return
        read = list(dict.fromkeys([*(index for index in wanted if index < width), *inputs]))
        for batch in table.scan(read, stats):
            columns, lines = dict(zip(read, batch.columns, strict=True)), batch.lines
            added, rows = compute([columns[index] for index in inputs])
            if rows is not None:
                taken = np.array(rows, np.int64)
                columns = {i: columns[i].take(taken) for i in wanted if i < width}
                lines = lines[taken]
            columns |= dict(enumerate(added, width))
            yield ColumnBatch([columns[index] for index in wanted], lines)

    return Table([*table.names, *names], scan, table.form, table.late.union(names))
