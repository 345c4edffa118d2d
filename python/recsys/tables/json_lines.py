"""JSON Lines as a table. A key inside an object is the column `outer.inner`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from recsys.errors import InputError
from recsys.events.chunks import UNREADABLE
from recsys.tables.layout import MAX_COLUMNS
from recsys.tables.sources import Source
from recsys.tables.table import ColumnBatch, ImportStats, Table, column
from recsys.tables.text import BAD_BYTES, blocks

_OBJECT = msgspec.json.Decoder(dict[str, Any])
_MAX_DEPTH = 4

Keys = tuple[str, ...]
#: Given the keys of the first records, those to look for in later ones as well.
Late = Callable[[list[str]], list[str]]


def open_json(source: Source, opening: str, encoding: str, late: Late) -> Table:
    """The columns are the keys of the first records, and then the `late` ones."""
    paths: dict[Keys, None] = {}
    fault = None
    for line in opening.split("\n"):
        try:
            paths.update(dict.fromkeys(_paths(_OBJECT.decode(line))))
        except UNREADABLE as error:
            fault = fault or error
        if len(paths) > MAX_COLUMNS:
            raise InputError(f"it has more than {MAX_COLUMNS:,} different keys")
    if not paths:
        raise InputError(f"JSON is read as one object on each line, and line 1 is none: {fault}")
    names = [".".join(path) for path in paths]
    others = late(names)
    keys = [*paths, *(tuple(name.split(".")) for name in others)]
    scan = partial(_scan, source, encoding, keys)
    return Table([*names, *others], scan, "json", frozenset(others))


def _paths(record: dict[str, Any], outer: Keys = ()) -> Iterator[Keys]:
    for key, value in record.items():
        yield (*outer, key)
        if type(value) is dict and len(outer) < _MAX_DEPTH:
            yield from _paths(value, (*outer, key))


def _scan(
    source: Source, encoding: str, keys: list[Keys], wanted: Sequence[int], stats: ImportStats
) -> Iterator[ColumnBatch]:
    for first, text in blocks(source, encoding, stats):
        records, numbers = [], []
        for number, line in enumerate(text.split("\n"), first):
            if line and not line.isspace():
                try:
                    records.append(_OBJECT.decode(line))
                    numbers.append(number)
                except UnicodeError:
                    stats.reject(BAD_BYTES, number, line)
                except UNREADABLE:
                    stats.reject("the line is not a JSON object", number, line)
        columns, held = [], set().union(*records)
        for index in wanted:
            if keys[index][0] not in held:
                columns.append(pa.nulls(len(records), pa.string()))
                continue
            values: list[Any] = records
            for key in keys[index]:
                values = [value.get(key) if type(value) is dict else None for value in values]
            columns.append(column(values))
        yield ColumnBatch(columns, np.array(numbers, np.int64))
