"""Choosing a column for each field: by the export's format, by name, and by its values."""

import re
from collections.abc import Callable, Mapping
from itertools import islice
from typing import NamedTuple

from recsys.errors import InputError
from recsys.tables import names
from recsys.tables.cells import listed, trimmed
from recsys.tables.names import Format, Schema, plain, plains
from recsys.tables.reshaping import coalesced, unnested
from recsys.tables.table import ImportStats, Table

_SAMPLE_ROWS = 100


class Kind(NamedTuple):
    """The values that a field takes."""

    #: Completes "its values are not ...".
    name: str
    #: Raises InputError for a value of another kind.
    parse: Callable[[str], object]
    #: Ignoring the column would mislead, so it is taken if no other fits, and its rows rejected.
    essential: bool = False


class Chosen(NamedTuple):
    #: With the columns that the format computes.
    table: Table
    found: dict[str, int]
    format: Format


def choose(
    table: Table,
    schema: Schema,
    kinds: Mapping[str, Kind],
    mapping: Mapping[str, str],
    stats: ImportStats,
) -> Chosen:
    """A mapped column comes first, then the format's, then the likeliest name whose values fit."""
    form, written = schema.format_of(table.present), table
    table, nests = _with_nested(table, form, mapping)
    held = [name for name in table.names if name not in written.late]
    usual = names.candidates(table.names, schema.fields, mapping)
    special = names.candidates(table.names, form.fields, mapping)
    columns: dict[str, list[int]] = {}
    unfit: dict[int, str] = {}
    for field in schema.fields:
        indices = special.get(field, [])
        settled = field in mapping or any(table.names[index] in held for index in indices)
        if not settled and form.fields.get(field) != "":
            indices = indices + _fitting(table, usual.get(field, []), kinds.get(field), unfit)
        if indices:
            columns[field] = list(dict.fromkeys(indices))
    found = names.check(table.names, schema, mapping, {f: c[0] for f, c in columns.items()})
    used = {*nests, *(index for indices in columns.values() for index in indices)}
    for field, indices in columns.items():
        if shown := [table.names[index] for index in indices if table.names[index] in held]:
            stats.columns[field] = " or ".join(shown)
        if len(indices) > 1:
            found[field] = len(table.names)
            table = coalesced(table, field, indices, form.blanks if field not in kinds else ())
    stats.format = form.name
    stats.unused = [name for i, name in enumerate(written.present) if name and i not in used]
    stats.warnings += [why for index, why in unfit.items() if index not in used]
    return Chosen(table, found, form)


def _fitting(
    table: Table, indices: list[int], kind: Kind | None, unfit: dict[int, str]
) -> list[int]:
    """The first of these columns in which most values are of this kind, if there is one."""
    if not kind or not indices or (kind.essential and len(indices) == 1):
        return indices[:1]
    for batch in islice(table.scan(indices, ImportStats()), 1):
        for index, values in zip(indices, batch.columns, strict=True):
            sample = listed(
                trimmed(values.drop_null()[: 10 * _SAMPLE_ROWS]).drop_null()[:_SAMPLE_ROWS]
            )
            if 2 * sum(_fits(text, kind) for text in sample) >= len(sample):
                return [index]
            unfit[index] = f"the column {table.names[index]!r} does not hold {kind.name}"
    return indices[: kind.essential]


def _fits(text: str, kind: Kind) -> bool:
    try:
        kind.parse(text)
    except InputError:
        return False
    return True


def _with_nested(table: Table, form: Format, mapping: Mapping[str, str]) -> tuple[Table, list[int]]:
    """Add the columns `outer.key` that are asked for, and give the outer columns' indices."""
    asked = [*" ".join(form.fields.values()).split(), *mapping.values()]
    spelled = [plain(name) for name in table.names]
    keys: dict[str, dict[str, str]] = {}
    for name in asked:
        outer, _, key = name.rpartition(".")
        if outer and plain(name) not in spelled:
            keys.setdefault(outer, {})[name] = key
    lists, used = form.lists.split(), list[int]()
    pattern = "|".join(plain(name) + r"\d+" * name.endswith("#") for name in lists)
    for outer, inner in keys.items():
        if every := outer in lists[:1]:
            indices = [i for i, name in enumerate(spelled) if re.fullmatch(pattern, name)]
        else:
            indices = [spelled.index(name) for name in plains(outer) if name in spelled]
        if indices:
            table, used = unnested(table, indices, inner, every), used + indices
    return table, used
