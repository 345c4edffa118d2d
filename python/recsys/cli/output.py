"""Printing a command's result, for a program or for a person."""

import re
import sys
from collections.abc import Iterable, Mapping

import msgspec

from recsys import progress

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def show(result: object, json: bool, *parts: str | Iterable[Mapping[str, object]]) -> None:
    """Print `result` as JSON, or else each part: a line of text, or rows as a table."""
    progress.end()
    if json:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
        return
    for part in parts:
        text = printable(part) if isinstance(part, str) else table(part)
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))


def printable(value: object) -> str:
    """Users' text stays text: it cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))


def table(rows: Iterable[Mapping[str, object]]) -> str:
    """Aligned columns that are never cut or wrapped, so that they survive a pipe."""
    from rich.cells import cell_len

    rows = list(rows)
    columns = []
    for name in dict.fromkeys(name for row in rows for name in row):
        values = [row.get(name) for row in rows]
        cells = [printable(name), *map(_cell, values)]
        width = max(map(cell_len, cells))
        text = any(isinstance(value, str | bool) for value in values)
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        columns.append([c + g if text else g + c for c, g in zip(cells, gaps, strict=True)])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 100 else f"{value:.2f}".removesuffix(".00")
    return "" if value is None else printable(value)


def describe_unknown(actions: dict[str, int]) -> str:
    names = sorted(actions, key=lambda name: (-actions[name], name))
    counts = ", ".join(f"{name:.40} ({actions[name]:,})" for name in names)
    return f"Unknown actions count as clicks until [actions] gives them a weight: {counts}"
