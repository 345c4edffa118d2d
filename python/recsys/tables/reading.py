"""Opening a source of any format as a table."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from recsys.errors import InputError
from recsys.events.access_log import is_request
from recsys.events.items import FIELDS
from recsys.events.records import Event
from recsys.tables.arrow import open_in_memory, open_parquet
from recsys.tables.database import open_database
from recsys.tables.delimited import open_delimited
from recsys.tables.json_lines import Late, open_json
from recsys.tables.layout import Header
from recsys.tables.names import Schema, candidates, check_mapping, find, plain
from recsys.tables.sources import Source, open_bytes
from recsys.tables.table import ReadOptions, Table
from recsys.tables.text import opening

# A comment or a code fence may stand above the first record.
_JSON = re.compile(r"(?:\s*+(?://|#|```).*+)*+\s*+(?:\{\s*+\"|(\[\s*+\{))")
_OWN_KEYS = {*Event.__struct_fields__, *FIELDS}
_NOT_TABLES = {
    b"PK\x03\x04": "a workbook or an archive; save the table in it as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook; save the table in it as CSV",
    b"\x1f\x8b": "packed with gzip; add .gz to its name",
    b"SQLite format": "a SQLite database; name it as sqlite:///PATH",
    b"\x93NUMPY": "a NumPy array, which only `recsys import vectors` reads",
}


def signature(source: Source) -> bytes:
    """A file's first bytes."""
    with open_bytes(source) as (file, _):
        return file.read(16)


def open_table(source: Source, encoding: str, header: Header, late: Late = lambda _: []) -> Table:
    """The format is told from the content."""
    if source.table is not None:
        return open_in_memory(source.table)
    if source.is_redis:
        raise InputError("from Redis, only vectors and hashes can be imported")
    if source.filesystem is None:
        return open_database(source.path)
    start = signature(source)
    if start.startswith(b"PAR1"):
        return open_parquet(source)
    for magic, what in _NOT_TABLES.items():
        if start.startswith(magic):
            raise InputError(f"it is {what}")
    text = opening(source, encoding)
    if any(is_request(line.encode(errors="replace")) for line in text.split("\n", 3)[:3]):
        return Table(["access log"], lambda *_: iter(()), "access log")
    if not (json := _JSON.match(text)):
        return open_delimited(source, text, encoding, header)
    if json[1]:
        raise InputError("it is one JSON array; write one object on each line, as `jq -c .[]` does")
    return open_json(source, text, encoding, late)


@contextmanager
def naming(source: Source) -> Iterator[None]:
    """Errors about a source's content begin with its name."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source.name}: {error}") from None


def open_for(source: Source, schema: Schema, hints: ReadOptions) -> Table:
    """A table whose header is the row with the most of a schema's columns."""
    check_mapping(schema, hints.mapping)
    by_name = {field: name for field, name in hints.mapping.items() if not name.isdecimal()}
    by_number = hints.mapping.keys() - by_name.keys()

    def known(row: Sequence[str]) -> int:
        special = candidates(row, schema.format_of(row).fields, by_name)
        found = special.keys() | find(row, schema, by_name)
        return 0 if schema.missing(found | by_number) else len(found)

    def late(keys: list[str]) -> list[str]:
        form, taken = schema.format_of(keys), {*find(keys, schema, by_name), *schema.required}
        ours = [field for field in schema.fields if field in _OWN_KEYS and field not in taken]
        lists = form.lists.split()[:1]
        # A list's own keys are read from the list.
        asked = [*lists, *" ".join(form.fields.values()).split()]
        outer = [name.rpartition(".")[0] or name for name in asked]
        held = set(map(plain, keys))
        wanted = {plain(name): name for name in reversed([*outer, *ours, *lists])}
        return [name for spelled, name in wanted.items() if spelled not in held]

    header = Header(known, optional=len(by_name) < len(hints.mapping))
    return open_table(source, hints.encoding, header, late)
