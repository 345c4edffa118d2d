"""A ledger that 0.1.0 wrote. Its hashes here are those of the events as 0.1.0 read them."""

import sqlite3
from contextlib import closing

import msgspec
import pyarrow as pa

from recsys.events.records import Event
from recsys.importing.event_columns import SCHEMA
from recsys.importing.fingerprint import fingerprints
from recsys.importing.ledger_format import _FORMAT_1
from recsys.logs.own import OwnLog

LINES = """\
InvoiceNo,StockCode,Quantity,InvoiceDate,UnitPrice,CustomerID
1,A,2,2024-06-01 10:00,1.5,5
1,B,1,2024-06-01 10:00,2,5
2,A,1,2024-06-01 10:00,1.5,NA
3,A,1,2024-06-01 10:00,1.5,
"""
AS_CLICKS = [Event(user, item, 1717236000.0) for user, item in ("5A", "5B", ("NA", "A"))]


def import_as_0_1_0(folder):
    log = OwnLog(folder.settings.home, "events")
    log.append(map(msgspec.json.encode, [Event("posted", "A", 1.0), *AS_CLICKS]))
    rows = pa.RecordBatch.from_pylist(list(map(msgspec.structs.asdict, AS_CLICKS)), SCHEMA)
    hashes = fingerprints(rows)
    (folder.settings.home / "imports").mkdir()
    with closing(sqlite3.connect(folder.settings.home / "imports/ledger.sqlite")) as ledger, ledger:
        ledger.executescript(";".join([*_FORMAT_1, "PRAGMA user_version = 1"]))
        row = [f"file://{folder.path}/events.csv", *hashes[[0, 0, -1]].tolist()]
        ledger.execute("INSERT INTO imports VALUES (1, ?, ?, ?, ?)", row)
        ledger.execute("INSERT INTO chunks VALUES (1, 1, ?)", [hashes.tobytes()])


def test_rows_that_are_now_understood_better_are_not_added_again(folder):
    import_as_0_1_0(folder)
    assert [folder.import_events(LINES).added for _ in range(2)] == [1, 0]
    assert folder.events("user", "action")[3:] == [("NA", "click"), ("order:3", "purchase")]

    folder.undo(1)
    assert folder.import_events(LINES).added == 3
    bought = [(user, "purchase") for user in ("order:3", "5", "5", "order:2")]
    assert folder.events("user", "action") == [("posted", "click"), *bought]
