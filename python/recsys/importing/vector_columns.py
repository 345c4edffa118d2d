"""Vectors from `.npy` arrays, `id:f f f` lines, and tables."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.model.vectors import Floats, Vectors
from recsys.tables import names
from recsys.tables.cells import Cells, all_match, listed, scan
from recsys.tables.reading import open_for, signature
from recsys.tables.sources import Source, open_bytes
from recsys.tables.table import ColumnBatch, ImportStats, ReadOptions, Table, UnsuitableError
from recsys.tables.text import BAD_BYTES, blocks, has_bad_bytes, opening

_NUMBER = r"[-+]?(?:\d++(?:[.,]\d++)?|\.\d++)(?:[eE][-+]?\d++)?"
_NUMBERS = rf"{_NUMBER}(?: ++{_NUMBER})++[ \t,;\"]*+$"
# The second is word2vec's text form. Its first line, a count and a width, does not match.
_LINES = {":": re.compile(rf"[^\t]*?: *+{_NUMBERS}"), " ": re.compile(rf"[^\s,;]++ {_NUMBERS}")}
_DECIMAL_COMMAS = r"^[^.,]*(,\d[^.,]*)+$"
_ARRAY = b"\x93NUMPY"


def read_vectors(
    source: Source, hints: ReadOptions, stats: ImportStats, ids: Source | None
) -> Vectors:
    """In the source's order, so an id may come twice. `ids` names the rows of an array."""
    start = signature(source) if source.filesystem else b"PAR1"
    if start.startswith(_ARRAY):
        return _from_array(source, stats, _read_ids(ids, hints) if ids else None)
    if ids:
        raise InputError("--ids is for .npy arrays; this source holds its own ids")
    table = None if start.startswith((b"PAR1", b"PK")) else _as_lines(source, hints)
    return from_table(table or open_for(source, names.VECTORS, hints), hints, stats)


def from_table(table: Table, hints: ReadOptions, stats: ImportStats) -> Vectors:
    """An id column with either one column of lists, or a column for each dimension."""
    found = names.match(table.names, names.VECTORS, hints.mapping) if table.names else {}
    if len(table.names) < 2:
        raise UnsuitableError("it holds no vectors, such as the line `id:0.1 0.2 0.3`")
    found.setdefault("id", 0)
    if "vector" not in found:
        found |= _dimensions({i: name for i, name in enumerate(table.names) if i != found["id"]})
    parts: list[Vectors] = []
    for cells in scan(table, found, stats):
        ids = cells.ids("id", required=True)
        if not parts and all_match(ids, r"^-?\d\.\d{3,}(e[-+]\d+)?$"):
            raise InputError("its first column holds numbers, where the ids should be")
        if "vector" in found:
            matrix = _from_lists(cells, parts[0].matrix.shape[1] if parts else None)
        else:
            columns = [cells.numbers(field) for field in found if field != "id"]
            matrix = np.column_stack(columns)[cells.keep].astype(np.float32)
        if (part := _finite(cells, ids, matrix)).ids:
            parts.append(part)
    stats.columns = {"id": table.names[found["id"]]}
    return join(parts)


def join(parts: Sequence[Vectors]) -> Vectors:
    parts = [part for part in parts if part.ids]
    if len(widths := {part.matrix.shape[1] for part in parts}) > 1:
        raise InputError(f"the vectors have {min(widths)} dimensions here and {max(widths)} there")
    matrix = np.concatenate([part.matrix for part in parts] or [np.empty((0, 0), np.float32)])
    return Vectors([id for part in parts for id in part.ids], matrix)


def _dimensions(columns: dict[int, str]) -> dict[str, int]:
    """The longest run of numbered columns, in their numbers' order, or else the only column."""
    runs = defaultdict(list)
    for index, name in columns.items():
        if numbered := re.fullmatch(r"(\D*)(\d{1,9})", name):
            runs[numbered[1]].append((int(numbered[2]), index))
    if len(run := max(runs.values(), key=len, default=[])) > 1:
        return {f"column {columns[index]}": index for _, index in sorted(run)}
    if len(named := [index for index, name in columns.items() if name]) == 1:
        return {"vector": named[0]}
    raise UnsuitableError(
        f"its columns {', '.join(columns.values())[:200]!r} are not numbered as dimensions are; "
        "name a column of lists with --map vector=COLUMN"
    )


def _from_lists(cells: Cells, width: int | None) -> Floats:
    """The rows that are kept. Without a `width`, the commonest is right."""
    lists = cells.columns["vector"]
    if not pa.types.is_nested(lists.type):
        lists = _parse(cells)
    try:
        lists = lists.cast(pa.large_list(pa.float32()), safe=False)
    except pa.ArrowException:
        raise InputError(f"its vectors are {lists.type}, not lists of numbers") from None
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    width = width or int(np.bincount(lengths, lengths > 0).argmax())
    cells.reject(lengths == 0, "vector", "is missing")
    cells.reject(lengths != width, "vector", f"does not have {width} numbers, as the others do")
    values = lists.filter(cells.keep).flatten()
    return np.asarray(values, np.float32).reshape(cells.keep.sum(), width)


def _finite(cells: Cells, ids: pa.Array, matrix: Floats) -> Vectors:
    """`matrix` has a row for each one that is kept so far."""
    vectors, finite = Vectors(listed(ids.filter(cells.keep)), matrix), cells.keep.copy()
    finite[cells.keep] = good = np.isfinite(matrix).all(axis=1)
    cells.reject(~finite, "id", "has a gap or NaN in its vector")
    return vectors.where(np.asarray(good))


def _parse(cells: Cells) -> pa.Array:
    text = pc.utf8_trim(cells.text("vector"), '[]{}(),;" \t')
    spaced = pc.and_(pc.match_substring(text, " "), pc.match_substring_regex(text, _DECIMAL_COMMAS))
    text = pc.if_else(spaced, pc.replace_substring(text, ",", "."), text)
    words = pc.ascii_split_whitespace(pc.replace_substring(text, ",", " "))
    with suppress(pa.ArrowInvalid):
        return words.cast(pa.list_(pa.float32()))
    good = pc.match_substring_regex(
        pc.binary_join(words, " "), rf"^({_NUMBER.replace('++', '+')}( |$))+$"
    )
    cells.reject(pc.invert(good), "vector", "holds something that is not a number")
    return pc.if_else(good, words, None).cast(pa.list_(pa.float32()))


def _as_lines(source: Source, hints: ReadOptions) -> Table | None:
    sample = opening(source, hints.encoding).split("\n", 20)[:20]
    for mark, pattern in _LINES.items():
        if any(map(pattern.match, sample)):
            return Table(
                ["id", "vector"], partial(_lines, source, hints.encoding, mark), "delimited"
            )
    return None


def _lines(
    source: Source, encoding: str, mark: str, wanted: Sequence[int], stats: ImportStats
) -> Iterator[ColumnBatch]:
    for first, text in blocks(source, encoding, stats):
        rows, numbers = [], []
        for number, line in enumerate(text.split("\n"), first):
            line = line.strip(' \t,;"')
            id, _, vector = line.rpartition(mark) if mark == ":" else line.partition(mark)
            if not line.isascii() and has_bad_bytes(line):
                stats.reject(BAD_BYTES, number, line)
            elif line and not (number == 1 and re.fullmatch(r"\d+ \d+", line)):
                rows.append((id, vector))
                numbers.append(number)
        columns = [pa.array([row[index] for row in rows], pa.string()) for index in wanted]
        yield ColumnBatch(columns, np.array(numbers, np.int64))


def _load(source: Source) -> "np.ndarray[tuple[int, ...], np.dtype[np.generic]]":
    with open_bytes(source) as (file, _):
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise InputError(f"it is not a whole array of plain values: {error}") from None


def _read_ids(source: Source, hints: ReadOptions) -> list[str]:
    if signature(source).startswith(_ARRAY):
        return [str(id) for id in _load(source).astype(str).ravel().tolist()]
    text = "".join(text for _, text in blocks(source, hints.encoding, ImportStats()))
    if has_bad_bytes(text):
        raise InputError(f"{source.name}: {BAD_BYTES}")
    return [line.strip() for line in text.rstrip().split("\n")]


def _from_array(source: Source, stats: ImportStats, ids: list[str] | None) -> Vectors:
    array = _load(source)
    if array.ndim != 2 or array.dtype.kind not in "fiu" or not array.size:
        raise UnsuitableError(f"it is {array.dtype} of shape {array.shape}, not a row for each id")
    if ids is not None and len(ids) != len(array):
        raise InputError(f"it has {len(array):,} rows, but there are {len(ids):,} ids")
    stats.columns = {"id": "the row's number from 0" if ids is None else "--ids"}
    with np.errstate(over="ignore"):
        matrix = np.asarray(array, np.float32)
    column = pa.array(range(len(array)) if ids is None else ids)
    cells = Cells({"id": column}, np.arange(len(array)) + 1, stats, {})
    named = cells.ids("id", required=True)
    return _finite(cells, named, matrix if cells.keep.all() else matrix[cells.keep])
