"""Item properties: the site's own fields, such as a price, a stock flag or a URL."""

import re
from collections.abc import Mapping
from typing import Any

from recsys.errors import InputError

Value = bool | int | float | str | tuple[str, ...]
#: In an edit, None removes a property.
Properties = dict[str, Value | None]

MAX_PROPERTIES, MAX_NAME_LENGTH, MAX_TEXT_LENGTH, MAX_LIST_LENGTH = 200, 100, 10_000, 1000
#: Numbers are doubles, which hold every whole number up to this.
MAX_NUMBER = 2**53
_NAME = re.compile(rf'[^\x00-\x1f"\\]{{1,{MAX_NAME_LENGTH}}}')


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
