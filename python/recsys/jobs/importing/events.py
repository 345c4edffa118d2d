"""Importing events."""

import time
from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.events.records import Event
from recsys.jobs.importing.ledger import Hashes, open_ledger
from recsys.jobs.importing.new_rows import Spool, connect
from recsys.jobs.importing.report import Progress, Report, each_source, quiet
from recsys.settings import Settings
from recsys.tables.cells import listed
from recsys.tables.events import SCHEMA, event_batches
from recsys.tables.sources import Source
from recsys.tables.table import Account, Hints


def import_events(
    settings: Settings, sources: Sequence[Source], hints: Hints, progress: Progress = quiet
) -> Report:
    """Append to the events log the rows that are new. A source that fails adds nothing."""
    with open_ledger(settings.home) as ledger, connect(ledger.scratch) as sql:

        def take(source: Source, account: Account) -> tuple[int, int]:
            spool, added = Spool(ledger, sql), 0
            for rows in spool.fill(event_batches(source, settings, hints, account)):
                progress(f"Reading {source.name}", rows, account.done)
            if spool.rows:
                chunks = _chunks(spool.new_rows(source.place), time.time())
                for count in ledger.append(source.place, spool.opening, chunks):
                    added += count
                    progress(f"Saving {source.name}", added, added / spool.rows)
            return spool.rows, added

        return each_source(sources, take)


def _chunks(
    batches: Iterable[pa.RecordBatch], now: float
) -> Iterator[tuple[bytes, Hashes, NDArray[np.float64]]]:
    encoder = msgspec.json.Encoder()
    for batch in filter(len, batches):
        times = batch["time"].fill_null(now)
        columns = [listed(times if name == "time" else batch[name]) for name in SCHEMA.names]
        yield encoder.encode_lines(map(Event, *columns)), batch["hash"].to_numpy(), times.to_numpy()
