"""Items from any source."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.events.forms import MAX_ID_LENGTH
from recsys.events.items import MAX_LABELS, MAX_TITLE_LENGTH, Item
from recsys.settings import Settings
from recsys.tables import names
from recsys.tables.cells import Cells, listed, scan
from recsys.tables.dates import TimeColumn
from recsys.tables.reading import open_for
from recsys.tables.sources import Source
from recsys.tables.table import ImportStats, ReadOptions, UnsuitableError

_NO_LABELS = {"(no genres listed)", ""}
_JSON_LIST = msgspec.json.Decoder(list[str | int | None])


def item_batches(
    source: Source, settings: Settings, hints: ReadOptions, stats: ImportStats
) -> Iterator[list[Item]]:
    """In the source's order, each with the time 0. An empty cell gives None."""
    table = open_for(source, names.ITEMS, hints)
    if not table.names:
        return
    found = names.match(table.names, names.ITEMS, hints.mapping)
    events = "title" not in found and "user" in names.find(table.names, names.EVENTS, {})
    signs = events + (len(found) == 1)
    if (
        signs > source.named and not hints.mapping
    ):  # A file that was named needs both to be refused.
        raise UnsuitableError("it holds events or bare ids, rather than a catalogue")
    stats.partial = table.form == "json"
    published, expires = (
        TimeColumn(table, field, found.get(field), settings.zone, hints)
        for field in ("published", "expires")
    )
    for cells in scan(table, found, stats):
        ids, titles = cells.ids("id", required=True), cells.text("title")
        long = pc.greater(pc.utf8_length(titles), MAX_TITLE_LENGTH)
        cells.reject(long, "title", f"is longer than {MAX_TITLE_LENGTH:,} characters")
        columns = {
            "id": ids,
            "title": titles,
            "channels": _labels(cells, "channels"),
            "tags": _labels(cells, "tags"),
            "published": published.read(cells),
            "expires": expires.read(cells),
            "hidden": cells.flags("hidden"),
        }
        values = {name: listed(column.filter(cells.keep)) for name, column in columns.items()}
        values["title"] = [title and _composed(title) for title in values["title"]]
        rows = zip(*values.values(), strict=True)
        fields = [dict(zip(values, row, strict=True), time=0.0) for row in rows]
        yield msgspec.convert(fields, list[Item])


def _composed(text: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", text)


def _labels(cells: Cells, field: str) -> pa.Array:
    separator = cells.infer_format(field, _separator) or ""
    return cells.each(field, partial(split_labels, separator=separator), pa.list_(pa.string()))


def _separator(values: pa.Array) -> str:
    """Where a column uses `|` or `;`, its commas are part of the names."""
    return next((mark for mark in "|;" if pc.any(pc.match_substring(values, mark)).as_py()), "")


def split_labels(text: str, separator: str = "") -> list[str]:
    parts = _parts(text, separator)
    labels = list(dict.fromkeys(_composed(" ".join(part.split())) for part in parts))
    if len(labels) > MAX_LABELS or any(len(label) > MAX_ID_LENGTH for label in labels):
        raise InputError(
            f"holds over {MAX_LABELS:,} names, or one of over {MAX_ID_LENGTH} characters"
        )
    return [label for label in labels if label not in _NO_LABELS]


def _parts(text: str, separator: str) -> list[str]:
    if text[0] + text[-1] in ("[]", "{}"):
        with suppress(msgspec.DecodeError):
            return [str(part) for part in _JSON_LIST.decode(text) if part is not None]
        if re.match(r'\[\s*\{|\{".*":', text):
            raise InputError("holds JSON objects rather than names")
        # A list as Python or PostgreSQL prints it.
        quoted = r"""\s*(?:"([^"]*)"|'([^']*)'|([^,]+))"""
        return ["".join(groups) for groups in re.findall(quoted, text[1:-1])]
    return text.split(separator or next((mark for mark in "|;" if mark in text), ","))
