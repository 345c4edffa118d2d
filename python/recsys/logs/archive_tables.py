"""The two tables that the archive keeps of a range of records: decoded rows, and raw text."""

import hashlib
import types
import typing
from decimal import Decimal
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from recsys.events.chunks import Chunk, Decoded, possible_ids
from recsys.events.columns import Events
from recsys.events.properties import Properties
from recsys.events.records import ERASED
from recsys.logs.control import ControlLog
from recsys.settings import Settings
from recsys.store.packing import cut

#: `received` is when the record was first received, and `reason` why it was rejected, if it was.
RAW_SCHEMA = pa.schema(
    {"offset": pa.int64(), "received": pa.float64(), "text": pa.binary(), "reason": pa.string()}
)

_TYPES = {
    str: pa.string(),
    float: pa.float64(),
    int: pa.int64(),
    bool: pa.bool_(),
    Decimal: pa.string(),
    tuple[str, ...]: pa.list_(pa.string()),
    tuple[float, ...]: pa.list_(pa.float64()),
    Properties: pa.string(),  # A JSON object.
}


@cache
def schema(record: type[msgspec.Struct]) -> Any:
    """A column for each field of the record, and `offset`."""
    columns = []
    for each in msgspec.structs.fields(record):
        optional = isinstance(each.type, types.UnionType)
        columns.append(
            (each.name, _TYPES[typing.get_args(each.type)[0] if optional else each.type])
        )
    return pa.schema([*columns, ("offset", pa.int64())])


def to_table(record: type[msgspec.Struct], decoded: Decoded[Any]) -> Any:
    rows, names = decoded.rows, record.__struct_fields__
    if isinstance(rows, Events):
        columns = [rows.column(name) for name in names]
    elif isinstance(rows, pa.Table):
        columns = [rows[name].cast(schema(record).field(name).type) for name in names]
    else:
        columns = [_cells(list(map(attrgetter(name), rows))) for name in names]
    return pa.table([*columns, np.asarray(decoded.offsets(), np.int64)], schema=schema(record))


def _cells(values: list[Any]) -> list[Any]:
    if {dict, Decimal}.isdisjoint(map(type, values)):
        return values
    cells = msgspec.to_builtins(values)
    return [msgspec.json.encode(cell) if type(cell) is dict else cell for cell in cells]


def raw_table(decoded: Decoded[Any]) -> Any:
    """The text of the records. Of those that we wrote ourselves, only rejected ones need it."""
    chunk = decoded.chunk
    if not chunk or not chunk.count or (chunk.canonical and not decoded.rejects):
        return RAW_SCHEMA.empty_table()
    offsets = np.asarray(chunk.offsets(), np.int64)
    reasons = pa.nulls(len(offsets), pa.string())
    if rejected := {each.offset: each.reason for each in decoded.rejects}:
        reasons = pa.array(map(rejected.get, offsets.tolist()), pa.string())
    received = np.asarray(chunk.receipts, np.float64)
    table = pa.table([offsets, received, _texts(chunk), reasons], schema=RAW_SCHEMA)
    return table.filter(reasons.is_valid()) if chunk.canonical else table


def _texts(chunk: Chunk) -> Any:
    """`chunk.lines` as an array, without making a Python object of each."""
    if not isinstance(chunk.data, bytes):
        return chunk.data
    breaks = np.flatnonzero(np.frombuffer(chunk.data, np.uint8) == 10)
    return cut(chunk.data.replace(b"\n", b""), np.append(0, breaks - np.arange(len(breaks))))


def without_erased(raw: Any, rows: Any, control: ControlLog) -> Any:
    """Drop the text of erased users' rows, and any that gave no row and may name such a user."""
    import pyarrow.compute as pc

    if not len(raw) or "user" not in rows.column_names or not control.revision():
        return raw
    offsets = raw["offset"].to_numpy()
    theirs = rows["offset"].filter(pc.starts_with(rows["user"], ERASED))
    dropped = np.isin(offsets, theirs.to_numpy())
    rowless, texts = rowless_texts(raw, rows)
    if erased := control.erased(set().union(*map(possible_ids, texts))):
        dropped[rowless] = [not erased.isdisjoint(possible_ids(text)) for text in texts]
    return raw.filter(~dropped)


def rowless_texts(raw: Any, rows: Any) -> tuple[Any, list[str]]:
    """The places and the texts of the records that gave no row."""
    places = np.flatnonzero(~np.isin(raw["offset"].to_numpy(), rows["offset"].to_numpy()))
    return places, [text.decode(errors="replace") for text in raw["text"].take(places).to_pylist()]


def decoding_digest(settings: Settings) -> str:
    """A digest of the settings that decide what a raw record means."""
    facts = settings.fields, settings.analytics.item_url, settings.timezone
    return hashlib.blake2b(msgspec.json.encode(facts, order="sorted"), digest_size=8).hexdigest()
