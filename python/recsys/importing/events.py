"""Importing events."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.events.actions import vocabulary
from recsys.events.records import Event
from recsys.importing.event_columns import SCHEMA, event_batches
from recsys.importing.fingerprint import Hashes
from recsys.importing.ledger import open_ledger
from recsys.importing.report import ImportReport, Progress, each_source, quiet
from recsys.importing.spool import Spool
from recsys.importing.versions import known_rows
from recsys.settings import Settings
from recsys.tables.cells import listed
from recsys.tables.sources import Source
from recsys.tables.table import BATCH_ROWS, ImportStats, ReadOptions

_USUAL = ("action", "channel")


def import_events(
    settings: Settings, sources: Sequence[Source], hints: ReadOptions, progress: Progress = quiet
) -> ImportReport:
    """Append to the events log the rows that are new. A source that fails adds nothing."""
    actions = vocabulary(settings)

    def read(source: Source, stats: ImportStats) -> Iterator[pa.RecordBatch]:
        for batch in event_batches(source, settings, hints, stats):
            if not all(map(actions.knows, listed(batch["action"].unique()))):
                actions.count_unknown(stats.unknown_actions, listed(batch["action"]))
            yield batch

    with open_ledger(settings.home) as ledger:

        def take(source: Source, stats: ImportStats) -> tuple[int, int]:
            with TemporaryDirectory(dir=ledger.scratch) as folder:
                spool, added = Spool(Path(folder)), 0
                for rows in spool.fill(read(source, stats)):
                    progress(f"Reading {source.name}", rows, stats.done)
                if spool.rows:
                    ledger.settle()
                    known = known_rows(ledger, spool, source.place)
                    chunks = _chunks(spool.in_order(without=known), time.time())
                    new = spool.rows - int(known.sum())
                    for count in ledger.append(source.place, spool.opening, chunks):
                        added += count
                        progress(f"Saving {source.name}", added, added / new)
                return spool.rows, added

        return each_source(sources, take)


def _chunks(
    batches: Iterable[pa.RecordBatch], now: float
) -> Iterator[tuple[bytes, Hashes, NDArray[np.float64]]]:
    encoder = msgspec.json.Encoder()
    for batch in batches:
        for start in range(0, len(batch), BATCH_ROWS):
            rows = batch.slice(start, BATCH_ROWS)
            times = rows["time"].fill_null(now)
            columns = {name: rows[name] for name in SCHEMA.names} | {"time": times}
            values = [(_interned if n in _USUAL else listed)(c) for n, c in columns.items()]
            lines = encoder.encode_lines(map(Event, *values))
            yield lines, rows["hash"].to_numpy(), times.to_numpy()


def _interned(values: pa.Array) -> list[str]:
    """msgspec leaves a default out of the line only if it is the very same object."""
    encoded = values.dictionary_encode()
    names = np.array([sys.intern(name) for name in listed(encoded.dictionary)], object)
    return [*names[encoded.indices.to_numpy()].tolist()]
