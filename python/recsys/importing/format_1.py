"""Finding the rows that 0.1.0 imported. Its ledger has their hashes as it understood them."""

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
from recsys.importing import event_columns
from recsys.importing.fingerprint import fingerprints
from recsys.importing.ledger import ImportLedger
from recsys.importing.spool import Spool
from recsys.importing.versions import known_rows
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
