"""Checking the archive against its checksums and the logs, and mending it before a rebuild."""

from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.errors import LogError
from recsys.events.chunks import Chunk, Decoded
from recsys.logs import partitions
from recsys.logs.archive import DECODING, EXPIRED, Archive, Part, has_checksum
from recsys.logs.archive_tables import (
    RAW_SCHEMA,
    decoding_digest,
    raw_table,
    schema,
    to_table,
    without_erased,
)
from recsys.logs.feed import Feed
from recsys.logs.inputs import ARTICLES, INPUTS, Input
from recsys.logs.log import Extent, reach
from recsys.logs.own import OwnLog
from recsys.logs.redecoding import decoded_again
from recsys.logs.trimming import has_run
from recsys.settings import Settings


def problems(settings: Settings) -> tuple[int, list[tuple[str, str]]]:
    """The number of files that were checked, and (partition, what is wrong) for each fault."""
    count, found = 0, []
    for name in Archive("", settings).names() - {source.name for source in INPUTS}:
        archive = Archive(name, settings)  # A joined log, which no other log holds.
        for partition, parts in archive.parts().items():
            count += len(parts)
            found += [(f"{name}/{partition}", fault) for *_, fault in _faults(archive, partition)]
    for source in INPUTS:
        with closing(Feed(source, settings)) as feed:
            for partition, end in feed.scan().items():
                count += len(feed.archive.parts(partition).get(partition, ()))
                found += [(partition, fault) for fault in _input_faults(feed, partition, end)]
    return count, found


def _faults(archive: Archive, partition: str) -> Iterator[tuple[int, int, str]]:
    """The ranges whose files are missing or damaged, with a message for each."""
    end = 0
    for part in archive.locked_parts(partition):
        if part.start > end:
            yield end, part.start, f"the archive lacks offsets {end} to {part.start - 1}"
        if damage := archive.damage(part):
            yield part.start, part.end, damage
        end = part.end


def _input_faults(feed: Feed[Any], partition: str, end: int) -> Iterator[str]:
    if faults := [fault for *_, fault in _faults(feed.archive, partition)]:
        yield from faults
        return
    own = partitions.is_of("own", partition)
    if own and (reached := feed.replayable_end(partition)) < end:
        yield f"the records from offset {reached} are in no log and no archive"
    # Trimming gives a checksum to the files that take the log's place.
    _, extent = feed.live.get(partition, (None, Extent(0, 0)))
    trimmed = own and has_run(OwnLog(feed.settings.home, feed.source.name))
    for part in feed.archive.locked_parts(partition):
        needed = trimmed and max(part.start, partitions.start(partition)) < extent.first
        if not has_checksum(feed.archive.notes(part)) and (needed or feed.archive.load_raw(part)):
            yield f"the archive's file {part.path} was rewritten by another program"
        elif _differs(feed, partition, part):
            yield (
                f"the archive's file {part.path} differs from what its records give now; if"
                " `[fields]`, `item_url` or `timezone` has changed, run `recsys rebuild`"
            )


def _differs(feed: Feed[Any], partition: str, part: Part) -> bool:
    archive, external = feed.archive, partitions.is_external(partition)
    rows, notes, raw = archive.load(part), archive.notes(part), archive.load_raw(part)
    current = has_checksum(notes) and notes.get(DECODING) in (None, decoding_digest(feed.settings))
    text = raw if raw and not current else _live_text(feed, partition, part)
    if any(int(notes.get(name, 0)) for name in EXPIRED):
        text = text.filter(np.isin(text["offset"].to_numpy(), rows["offset"].to_numpy()))
    if raw and current:  # A record that was rejected as too far ahead may be accepted by now.
        rejected = raw["offset"].filter(raw["reason"].is_valid()).to_numpy()
        text = text.filter(~np.isin(text["offset"].to_numpy(), rejected))
    again, _ = decoded_again(rows, text, feed.source, feed.settings, canonical=not external)
    # A time may have been cut back to that of receipt. Our own logs keep none, and for an item's
    # edit each machine has its own.
    received = external and not (feed.settings.control and feed.source is ARTICLES)
    columns = [name for name in rows.column_names if received or name != "time" or not current]
    old, new = (feed.control.rewrite_table(partition, t).select(columns) for t in (rows, again))
    return not old.equals(new.cast(old.schema))


def mend(source: Input[Any], settings: Settings) -> None:
    """Rewrite the files that are missing or damaged, or were decoded under other settings."""
    with closing(Feed(source, settings)) as feed:
        feed.scan()
        for partition in feed.archive.parts():
            for start, end, fault in list(_faults(feed.archive, partition)):
                _write_from_log(feed, partition, start, end, fault)
            if partitions.is_external(partition):
                for part in feed.archive.locked_parts(partition):
                    _decode_again(feed, partition, part)


def _write_from_log(feed: Feed[Any], partition: str, start: int, end: int, fault: str) -> None:
    first = max(start, partitions.start(partition))
    chunks = list(feed.live_chunks(partition, first, end))
    whole = reach(((chunk.start, chunk.end) for chunk in chunks), first) >= end
    if not whole and not feed.settings.stream.skip_expired:
        raise LogError(
            f"{partition}: {fault}, and its log no longer has them all. Put the file back from a"
            " backup, or set RECSYS_STREAM_SKIP_EXPIRED=true to carry on without those records"
        )
    decoded = [feed.decode(partition, chunk) for chunk in chunks]
    tables = [to_table(feed.source.record, each) for each in decoded]
    rows = pa.concat_tables([schema(feed.source.record).empty_table(), *tables])
    raw = pa.concat_tables([RAW_SCHEMA.empty_table(), *map(raw_table, decoded)])
    with feed.archive.exclusive():
        _replace(feed, partition, Part(start, end, "", 0), rows, raw, {})


def _decode_again(feed: Feed[Any], partition: str, part: Part) -> None:
    archive = feed.archive
    if (notes := archive.notes(part)).get(DECODING) != decoding_digest(feed.settings):
        # A file of format 1 has no text, but its log may.
        raw = archive.load_raw(part)
        if raw := _live_text(feed, partition, part) if raw is None else raw:
            rows, raw = decoded_again(archive.load(part), raw, feed.source, feed.settings)
            _replace(feed, partition, part, rows, raw, {n: notes[n] for n in EXPIRED if n in notes})


def _replace(
    feed: Feed[Any], partition: str, part: Part, rows: Any, raw: Any, notes: dict[str, str]
) -> None:
    rows = feed.control.rewrite_table(partition, rows)
    if partitions.is_external(partition):
        notes = notes | {DECODING: decoding_digest(feed.settings)}
    raw = without_erased(raw, rows, feed.control)
    feed.archive.replace(partition, part.start, part.end, rows, raw, notes)


def _live_text(feed: Feed[Any], partition: str, part: Part) -> Any:
    """The raw table of what the live log still holds of a file's range."""
    tables = [RAW_SCHEMA.empty_table()]
    for chunk in feed.live_chunks(partition, part.start, part.end):
        foreign = Chunk(chunk.start, chunk.end, chunk.data, chunk.offsets, chunk.received)
        tables.append(raw_table(Decoded(None, list, chunk=foreign)))
    return pa.concat_tables(tables)
