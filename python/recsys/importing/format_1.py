"""Finding the rows that 0.1.0 imported, in a source and in the log.

Its ledger has their hashes as it understood them, and nothing else.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from recsys.errors import InputError
from recsys.importing import event_columns, ranges
from recsys.importing.fingerprint import Hashes, fingerprints
from recsys.importing.ledger import ImportLedger
from recsys.importing.spool import Spool
from recsys.importing.versions import known_rows
from recsys.logs import partitions
from recsys.logs.feed import replay
from recsys.logs.inputs import EVENTS
from recsys.settings import Settings
from recsys.tables import names
from recsys.tables.cells import replaced, scan
from recsys.tables.dates import TimeColumn
from recsys.tables.reading import open_for
from recsys.tables.sources import Source
from recsys.tables.table import ImportStats, ReadOptions

_HASHED_COLUMNS = 9
#: The names that 0.1.0 knew. They are part of the format, and must not change.
_EVENTS = names.Schema(
    {
        "user": "user userid customerid visitorid readerid memberid reviewerid clientid accountid "
        "buyerid shopperid profileid uid username customer visitor reader sessionid session",
        "item": "item itemid articleid clickarticleid movieid productid newsid videoid bookid "
        "filmid trackid songid contentid postid storyid animeid gameid businessid iid stockcode "
        "sku parentasin asin isbn article movie product",
        "time": "time timestamp ts eventtime eventtimestamp actiontime clicktimestamp clicktime "
        "datetime unixtime unixreviewtime ratingtimestamp invoicedate orderdate eventdate "
        "createdat created ratedat clickedat occurredat date tdat",
        "action": "action eventtype event eventname actiontype behaviortype behavior interaction",
        "channel": "channel channelid section",
        "rating": "rating ratings stars overall bookrating starrating score",
        "value": "value eventvalue",
        "id": "eventid id",
        "request_id": "request_id",
        "variant": "variant algorithmcombine",
    },
    {"user": "user", "item": "item"},
)


def known_lines(
    ledger: ImportLedger, source: Source, settings: Settings, hints: ReadOptions
) -> NDArray[np.bool_]:
    """For each line of the source, up to the last such one, whether 0.1.0 imported it."""
    found = np.zeros(0, bool)
    if all(each.time is not None for each in ledger.imports()):
        return found
    mapping = {field: name for field, name in hints.mapping.items() if field in _EVENTS.fields}
    rows = _rows(source, settings, replace(hints, mapping=mapping, action=None))
    # What cannot be read as 0.1.0 read it, it did not import.
    with TemporaryDirectory(dir=ledger.scratch) as folder, suppress(InputError):
        spool = Spool(Path(folder))
        if list(spool.fill(replaced(each, hash=_hashes(each)) for each in rows)):
            known = known_rows(ledger, spool, source.place, format_1=True).rows
            for batch in spool.in_order(without=~known):
                lines = batch["line"].to_numpy()
                found = np.pad(found, (0, max(lines.max(initial=0) + 1 - len(found), 0)))
                found[lines] = True
    return found


def locate(ledger: ImportLedger, settings: Settings, id: int) -> None:
    """Give an import's chunks their offsets: those at which the log has most of their hashes.

    Some hashes are gone, since erasure rewrites users.
    """
    run = ledger.database.execute
    query = "SELECT chunks.id, hashes FROM chunks JOIN sources s ON s.id = source WHERE import = ?"
    samples: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    sizes = {}
    for chunk, stored in run(f"{query} AND offsets IS NULL AND length(hashes)", [id]):
        hashes = np.frombuffer(stored, "<i8")
        sizes[chunk] = len(hashes)
        for row in range(0, len(hashes), _stride(len(hashes))):
            samples[int(hashes[row])].append((chunk, row))
    votes: Counter[tuple[int, str, int]] = Counter()
    wanted = np.array(list(samples), np.int64)
    for partition, offsets, hashes in _logged(settings) if sizes else ():
        found = np.isin(hashes, wanted)
        for offset, hashed in zip(offsets[found].tolist(), hashes[found].tolist(), strict=True):
            votes.update((chunk, partition, offset - row) for chunk, row in samples[hashed])
    for (chunk, partition, start), count in votes.most_common():
        if chunk in sizes and 2 * count > sizes[chunk] / _stride(sizes[chunk]):
            offsets = np.arange(start, start + sizes.pop(chunk))
            update = "UPDATE chunks SET partition = ?, offsets = ? WHERE id = ?"
            run(update, [partition, ranges.pack(offsets), chunk])
    if sizes:
        raise InputError(f"import {id} cannot be undone: not all of it is found in the history")


def _stride(rows: int) -> int:
    return rows // 200 + 1


def _logged(settings: Settings) -> Iterator[tuple[str, NDArray[np.int64], Hashes]]:
    """Our own log's offsets and hashes, with and without times: a row may have had none."""
    for partition, _, decoded in replay(EVENTS, settings):
        if partitions.is_of("own", partition) and len(decoded.rows):
            schema = event_columns.SCHEMA
            rows = pa.record_batch([getattr(decoded.rows, n) for n in schema.names], schema=schema)
            for each in (rows, replaced(rows, time=pa.nulls(len(rows), pa.float64()))):
                yield partition, np.asarray(decoded.offsets(), np.int64), _hashes(each).to_numpy()


def _hashes(rows: pa.RecordBatch) -> pa.Array:
    return pa.array(fingerprints(rows.select(range(_HASHED_COLUMNS))))


def _rows(source: Source, settings: Settings, hints: ReadOptions) -> Iterator[pa.RecordBatch]:
    table, stats = open_for(source, _EVENTS, hints), ImportStats()
    if event_columns.is_log(table, _EVENTS, settings, hints):
        yield from event_columns.from_log(source, settings, hints, stats)
    elif table.names:
        found = names.match(table.names, _EVENTS, hints.mapping)
        times = TimeColumn(table, "time", found.get("time"), settings.zone, hints)
        for cells in scan(table, event_columns.with_rating(table, found), stats):
            columns = event_columns.written(cells, table, found, times, hints)
            named = pc.and_(columns["user"].is_valid(), columns["item"].is_valid())
            rows = event_columns.as_rows(event_columns.with_usual_action(columns), cells.lines)
            yield rows.filter(cells.keep & np.asarray(named))
