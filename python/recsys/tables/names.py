"""The names that columns usually have, from `columns.toml`, and finding them in a header."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from recsys.errors import InputError
from recsys.tables.table import UnsuitableError


class Format(Struct, frozen=True, forbid_unknown_fields=True):
    """What is particular to one maker's export. Names are separated by spaces."""

    name: str = ""
    #: A table has this format if it has all the columns of any one entry.
    signs: list[str] = []
    #: For a field, the columns of which each row takes the first that has a value. If the table
    #: has none of them, the usual names apply, unless this is empty.
    fields: dict[str, str] = {}
    #: Columns that hold a row's items, each of which becomes a row. `#` stands for a number.
    #: Their keys are named after the first of them, as in `items.price`.
    lists: str = ""
    #: Values that stand for no id.
    blanks: list[str] = []
    #: It also holds events without an item, such as page views, which are no faults.
    mixed: bool = False
    #: An item's later rows are its variants, and only fill in what the first lacks.
    variants: bool = False
    #: The properties of which an item takes its variants' least value, their sum, or a list.
    lowest: str = ""
    summed: str = ""
    listed: str = ""


class Schema(Struct, frozen=True, forbid_unknown_fields=True):
    #: For each field, the usual names of its column, likeliest first.
    fields: dict[str, str]
    #: For each field that a table must have, the fields that will do.
    required: dict[str, str] = {}
    formats: list[Format] = []
    #: Values that have a meaning, by that meaning.
    words: dict[str, str] = {}
    #: For an action of ours, its other names.
    actions: dict[str, str] = {}

    def format_of(self, names: Iterable[str]) -> Format:
        held = set(map(plain, names))
        signed = (f for f in self.formats if any(held.issuperset(plains(s)) for s in f.signs))
        return next(signed, Format())

    def missing(self, found: Iterable[str]) -> list[str]:
        held = set(found)
        return [field for field, any_of in self.required.items() if held.isdisjoint(any_of.split())]


def plain(name: str) -> str:
    """`User ID`, `user_id`, `userId` and RecBole's `user_id:token` are one name."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]+", "", name.casefold())


@lru_cache(512)
def plains(names: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(plain, names.split())))


_SCHEMAS = msgspec.toml.decode(
    Path(__file__).with_name("columns.toml").read_bytes(), type=dict[str, Schema]
)
EVENTS, ITEMS, VECTORS = _SCHEMAS["events"], _SCHEMAS["items"], _SCHEMAS["vectors"]
USER, ITEM, RATING = (plains(EVENTS.fields[field]) for field in ("user", "item", "rating"))
VECTORS.fields["id"] = " ".join(["id", *ITEM, *USER, VECTORS.fields["id"]])


def candidates(
    names: Sequence[str], fields: Mapping[str, str], mapping: Mapping[str, str]
) -> dict[str, list[int]]:
    """The indices of the columns that may hold each field, likeliest first."""
    spelled = [plain(name) for name in names]
    mapped = {}
    for field, name in mapping.items():
        if name in names:
            mapped[field] = names.index(name)
        elif plain(name) and plain(name) in spelled:
            mapped[field] = spelled.index(plain(name))
        elif name.isdecimal() and 0 < int(name) <= len(names):
            mapped[field] = int(name) - 1
    free = {name: i for i, name in reversed(list(enumerate(spelled))) if i not in mapped.values()}
    usual = {
        field: [free[name] for name in plains(usual) if name in free]
        for field, usual in fields.items()
        if field not in mapping
    }
    found = usual | {f: [i] for f, i in mapped.items()}
    return {field: found[field] for field in {**fields, **mapping} if found.get(field)}


def find(names: Sequence[str], schema: Schema, mapping: Mapping[str, str]) -> dict[str, int]:
    """The index of each field's column, going by the usual names alone."""
    return {field: each[0] for field, each in candidates(names, schema.fields, mapping).items()}


def check_mapping(schema: Schema, mapping: Mapping[str, str]) -> None:
    for field in mapping:
        if field not in schema.fields:
            raise InputError(f"--map: there is no field {field!r}; use {', '.join(schema.fields)}")


def check(
    names: Sequence[str], schema: Schema, mapping: Mapping[str, str], found: dict[str, int]
) -> dict[str, int]:
    """Return `found` if each required or mapped field has a column, which no other is named as."""
    columns = f"{', '.join(filter(None, names))[:300]!r}"
    for field, name in mapping.items():
        if name and field not in found:
            raise UnsuitableError(f"it has no column {name!r}; its columns are {columns}")
    if missing := schema.missing(found):
        if names[0] == "1":
            example = " ".join(f"{field}={n}" for n, field in enumerate(schema.required, 1))
            raise UnsuitableError(f"it has no header; number the columns, as in --map {example}")
        example = " ".join(f"{field}=COLUMN" for field in missing)
        raise UnsuitableError(
            f"it has no {' or '.join(missing)} column among {columns}; name it with --map {example}"
        )
    for field, index in found.items():
        if field not in mapping and (count := names.count(names[index])) > 1:
            raise InputError(
                f"{count} columns are named {names[index]!r}; "
                f"choose one by its number, as in --map {field}={index + 1}"
            )
    return found


def match(names: Sequence[str], schema: Schema, mapping: Mapping[str, str]) -> dict[str, int]:
    """`find`, then `check`."""
    return check(names, schema, mapping, find(names, schema, mapping))
