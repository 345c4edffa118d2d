"""Item properties: the site's own fields, such as a price, a stock flag or a URL."""

import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from recsys.errors import InputError

Value = bool | int | float | str | tuple[str, ...]
#: In an edit, None removes a property.
Properties = dict[str, Value | None]

MAX_PROPERTIES, MAX_NAME_LENGTH, MAX_TEXT_LENGTH, MAX_LIST_LENGTH = 200, 100, 10_000, 1000
#: Numbers are doubles, which hold every whole number up to this.
MAX_NUMBER = 2**53
_NAME = re.compile(rf'[^\x00-\x1f"\\]{{1,{MAX_NAME_LENGTH}}}')
_FLAG = re.compile("true|false|0|1", re.IGNORECASE)
#: Not `007`, nor a barcode that is too long for a double.
_NUMERAL = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


class Type(StrEnum):
    """A column's type. Of two that equally many items give a property, the earlier wins."""

    NUMBER = "a number"
    BOOLEAN = "a boolean"
    LIST = "a list"
    TEXT = "text"
    TIME = "a time"


TYPES = {int: Type.NUMBER, float: Type.NUMBER, bool: Type.BOOLEAN, str: Type.TEXT, tuple: Type.LIST}


def commonest_type(counts: Mapping[type, int]) -> Type | None:
    """A property's type in filters and views, from how many items give it each Python type.

    A value of any other type reads as null.
    """
    totals = {each: sum(n for kind, n in counts.items() if TYPES[kind] is each) for each in Type}
    return max(totals, key=totals.__getitem__) if any(totals.values()) else None


def check_types(properties: Properties, type_of: Callable[[str], Type | None]) -> None:
    """Refuse a flag or a number in another type's spelling, such as `"true"`, `1` or `"4.95"`.

    It would read as null, and the item would leave every list that filters on it.
    """
    for name, value in properties.items():
        if value is None or (usual := type_of(name)) in (None, TYPES[type(value)]):
            continue
        spelling = {Type.BOOLEAN: _FLAG, Type.NUMBER: _NUMERAL}.get(usual)
        if spelling and spelling.fullmatch(str(value)):
            right = "true or false" if usual is Type.BOOLEAN else value
            raise InputError(
                f"the property `{name}` is {usual} in the catalogue, so filters would read"
                f" {value!r:.40} as null; write {right:.40}, without quotes"
            )


def parse_properties(written: Mapping[str, Any]) -> Properties:
    """Check the properties of one edit. Raises InputError, naming the property."""
    if len(written) > MAX_PROPERTIES:
        raise InputError(f"an item may have {MAX_PROPERTIES} properties")
    return {name: parse_property(name, value) for name, value in written.items()}


def parse_property(name: str, value: Any) -> Value | None:
    """The value as it is stored: a list becomes a tuple, and 12.0 becomes 12."""
    if not _NAME.fullmatch(name):
        rule = f"1 to {MAX_NAME_LENGTH} characters, with no double quote, backslash or line break"
        raise InputError(f"the name of the property {name!a:.60} must have {rule}")
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float):
        if abs(value) <= MAX_NUMBER:
            return int(value) if value == int(value) else value
        fault = f"is not within ±{MAX_NUMBER:,}; give it as text"
    elif isinstance(value, str):
        if len(value) <= MAX_TEXT_LENGTH:
            return value
        fault = f"is longer than {MAX_TEXT_LENGTH:,} characters"
    elif isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        if len(value) <= MAX_LIST_LENGTH:
            return tuple(value)
        fault = f"has more than {MAX_LIST_LENGTH:,} entries"
    else:
        fault = "must be a number, a boolean, text or a list of text"
    raise InputError(f"the property `{name}` {fault}")
