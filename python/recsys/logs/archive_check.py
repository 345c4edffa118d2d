"""Comparing the archive with the logs and the present settings, and mending its decoding."""

from contextlib import closing
from typing import Any

import pyarrow as pa

from recsys.errors import LogError
from recsys.events.chunks import Decoded
from recsys.logs import partitions
from recsys.logs.archive import DECODING, EXPIRED, Part
from recsys.logs.archive_tables import RAW_SCHEMA, decoding_digest, raw_table, without_erased
from recsys.logs.feed import Feed
from recsys.logs.inputs import Input
from recsys.logs.redecoding import decoded_again
from recsys.settings import Settings


def decode_again(source: Input[Any], settings: Settings) -> None:
    """Rewrite the files that were decoded under other settings."""
    with closing(Feed(source, settings)) as feed:
        feed.scan()
        archive, digest = feed.archive, decoding_digest(settings)
        for partition in filter(partitions.is_external, archive.parts()):
            for part in archive.locked_parts(partition):
                if (notes := archive.notes(part)).get(DECODING) == digest:
                    continue
                if damage := archive.damage(part):
                    raise LogError(f"{damage}; put it back from a backup")
                if raw := archive.load_raw(part) or _live_text(feed, partition, part):
                    rows, raw = decoded_again(archive.load(part), raw, source, settings)
                    rows = feed.control.rewrite_table(partition, rows)
                    raw = without_erased(raw, rows, feed.control)
                    notes = {name: notes[name] for name in EXPIRED if name in notes}
                    archive.replace(partition, *part[:2], rows, raw, notes | {DECODING: digest})


def _live_text(feed: Feed[Any], partition: str, part: Part) -> Any:
    """The raw table of what the live log still holds of a file's range."""
    tables = [RAW_SCHEMA.empty_table()]
    for chunk in feed.live_chunks(partition, part.start, part.end):
        tables.append(raw_table(Decoded(None, list, chunk=chunk)))
    return pa.concat_tables(tables)
