"""Decoding archived records again, after `[fields]`, `item_url` or `timezone` has changed.

A record that the present settings reject keeps its rows, since it may be in an older schema.
"""

import time
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.events.chunks import Chunk
from recsys.logs.archive import DECODING, Archive, Part
from recsys.logs.archive_tables import RAW_SCHEMA, decoding_digest, raw_table, to_table
from recsys.logs.inputs import Input
from recsys.logs.log import CHUNK_RECORDS
from recsys.settings import Settings


def current_rows(
    archive: Archive, part: Part, source: Input[Any], settings: Settings
) -> tuple[Any, Any]:
    """A file's rows under the present settings, and the raw table of its rejected records."""
    rows, reasons = archive.load(part), archive.load_raw(part, ["reason"])
    stale = archive.notes(part).get(DECODING) not in (None, decoding_digest(settings))
    if not reasons or not (stale or reasons["reason"].null_count < len(reasons)):
        return rows, None
    raw = archive.load_raw(part)
    if stale:
        rows, raw = decoded_again(rows, raw, source, settings)
    return rows, raw.filter(raw["reason"].is_valid()).combine_chunks()


def decoded_again(
    rows: Any, raw: Any, source: Input[Any], settings: Settings, canonical: bool = False
) -> tuple[Any, Any]:
    """The rows with those of `raw` decoded anew, and `raw` with its new reasons."""
    fresh, texts = [], [RAW_SCHEMA.empty_table()]
    for batch in raw.to_batches(CHUNK_RECORDS):
        offsets, received, lines = (batch[name].to_pylist for name in RAW_SCHEMA.names[:3])
        # Kafka's times are their producers', and so may lie ahead.
        read_at = np.minimum(received(), time.time()).tolist()
        first = min(read_at, default=None)
        chunk = Chunk(0, 0, lines(), offsets, received, readings=read_at.copy, first_read=first)
        decoded = source.decode(replace(chunk, canonical=canonical), settings)
        decoded.chunk = chunk
        fresh.append(to_table(source.record, decoded))
        texts.append(raw_table(decoded))
    raw = pa.concat_tables(texts)
    accepted = raw["offset"].filter(raw["reason"].is_null()).to_numpy()
    kept = rows.filter(~np.isin(rows["offset"].to_numpy(), accepted))
    has_rows = np.isin(raw["offset"].to_numpy(), kept["offset"].to_numpy())
    reasons = raw["reason"].take(pa.array(np.arange(len(raw)), mask=has_rows))
    rows = pa.concat_tables([*fresh, kept], promote_options="default").sort_by("offset")
    return rows, raw.set_column(3, "reason", reasons)
