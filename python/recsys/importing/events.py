"""Importing events."""

import hashlib
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from recsys import progress
from recsys.events.actions import PURCHASES, vocabulary
from recsys.events.records import Event
from recsys.importing import format_1
from recsys.importing.aliases import Aliases
from recsys.importing.event_columns import SCHEMA, event_rows
from recsys.importing.fingerprint import Hashes
from recsys.importing.ledger import ImportLedger, open_ledger
from recsys.importing.report import ImportReport, each_source, source_name
from recsys.importing.spool import Spool
from recsys.importing.tally import Tally
from recsys.importing.versions import Known, known_rows
from recsys.logs.control import ControlLog
from recsys.logs.import_records import is_synced
from recsys.settings import Settings
from recsys.tables.cells import listed
from recsys.tables.sources import Source
from recsys.tables.table import BATCH_ROWS, ImportStats, ReadOptions

_USUAL = ("action", "channel")


def import_events(
    settings: Settings,
    sources: Sequence[Source],
    hints: ReadOptions,
    *,
    dry_run: bool = False,
) -> ImportReport:
    """Append to the events log the rows that are new. A source that fails adds nothing."""
    actions, total, digest = vocabulary(settings), Tally(), hashlib.blake2b(digest_size=16)
    control = ControlLog(settings)
    with open_ledger(settings, copy=dry_run) as ledger:
        id, aliases = ledger.begin("events", source_name(sources)), Aliases(ledger.database)

        def read(source: Source, stats: ImportStats, tally: Tally) -> Iterator[pa.RecordBatch]:
            old = np.append(format_1.known_lines(ledger, source, settings, hints), False)
            for rows in event_rows(source, settings, hints, stats, aliases):
                tally.add(rows)
                yield rows.filter(~old.take(rows["line"], mode="clip")) if old.any() else rows

        def take(source: Source, stats: ImportStats) -> tuple[int, int]:
            with TemporaryDirectory(dir=ledger.scratch) as folder:
                spool, tally, new = Spool(Path(folder)), Tally(), 0
                for rows in spool.fill(read(source, stats, tally)):
                    progress.report(f"Reading {source.name}: {rows:,} rows", stats.done)
                if spool.rows:
                    known = known_rows(ledger, spool, source.place)
                    new = spool.rows - int(known.rows.sum())
                    digest.update(f"{source.place} {spool.digest} ".encode())
                    for added in (
                        () if dry_run else _save(ledger, id, source, spool, known, control)
                    ):
                        progress.report(f"Saving {source.name}", added / new)
            total.merge(tally)
            stats.unknown_actions = tally.unknown(actions)
            return tally.rows, new

        report = each_source(sources, take)
        items = total.items.hashes()
        update = "UPDATE imports SET items = ? WHERE id = ?"
        ledger.database.execute(update, [items.astype("<i8").tobytes(), id])
        kept = ledger.finish(
            id, report.read if digest.digest() != _EMPTY else 0, digest.hexdigest()
        )
        strangers = len(np.setdiff1d(items, aliases.ids())) if aliases else 0
    unknown = f"{strangers:,} of the {len(items):,} items are in no catalogue that was imported"
    unknown += ", so after --sync they are on no list" * is_synced(control)
    warnings, counted = [unknown] * bool(strangers), total.actions(actions)
    if any(each.action in PURCHASES and each.revenue is None for each in counted):
        warnings.append("purchases have no revenue; if a column holds it, add --map revenue=COLUMN")
    return replace(
        report,
        id=None if dry_run else kept,
        dry_run=dry_run,
        users=total.users.count(),
        items=total.items.count(),
        period=(total.first, total.last) if total.first <= total.last else None,
        actions=counted,
        sample=total.sample if dry_run else [],
        warnings=warnings,
    )


_EMPTY = hashlib.blake2b(digest_size=16).digest()


def _save(
    ledger: ImportLedger, id: int, source: Source, spool: Spool, known: Known, control: ControlLog
) -> Iterator[int]:
    """Record the source, and append its new rows. Gives the number appended so far."""
    run, added = ledger.database.execute, 0
    insert = "INSERT INTO sources (import, place, opening) VALUES (?, ?, ?)"
    number = run(insert, [id, source.place, spool.opening]).lastrowid
    for partition, offsets in known.places:
        run("INSERT INTO shared VALUES (?, ?, ?)", [number, partition, offsets])
    for lines, hashes, times in _chunks(spool.in_order(without=known.rows), time.time(), control):
        ends = [int(hashes[0]), int(hashes[-1]), number]
        run("UPDATE sources SET first = coalesce(first, ?), last = ? WHERE id = ?", ends)
        ledger.append(number, lines, times, hashes)
        yield (added := added + len(hashes))


def _chunks(
    batches: Iterable[pa.RecordBatch], now: float, control: ControlLog
) -> Iterator[tuple[bytes, Hashes, NDArray[np.float64]]]:
    encoder = msgspec.json.Encoder()
    for batch in batches:
        for start in range(0, len(batch), BATCH_ROWS):
            rows = batch.slice(start, BATCH_ROWS)
            times = rows["time"].fill_null(now)
            columns = {name: rows[name] for name in SCHEMA.names} | {"time": times}
            # Fields have defaults, so the empty columns at the end need not be passed.
            while (last := next(reversed(columns.values()))).null_count == len(last):
                columns.popitem()
            values = [(_interned if n in _USUAL else listed)(c) for n, c in columns.items()]
            lines = encoder.encode_lines(control.before_logging(map(Event, *values)))
            yield lines, rows["hash"].to_numpy(), times.to_numpy()


def _interned(values: pa.Array) -> list[str]:
    """msgspec leaves a default out of the line only if it is the very same object."""
    if not pc.not_equal(values, values[0]).true_count:
        return [sys.intern(values[0].as_py())] * len(values)
    encoded = values.dictionary_encode()
    names = np.array([sys.intern(name) for name in listed(encoded.dictionary)], object)
    return [*names[encoded.indices.to_numpy()].tolist()]
