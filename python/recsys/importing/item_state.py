"""What imports have said about each item, and the edits that follow from it.

A row is compared with what imports said before, not with the catalogue, so that importing it again
never undoes a later edit, such as a takedown. Each value is kept with the time since which imports
have said it. That is the time of its edit in the log, where the latest edit of a field wins.

| Table | Holds |
| --- | --- |
| `item_rows` | Each distinct row. An import lists the ids of its rows |
| `items` | The rows of all imports merged, over the `base` that 0.1.0 imported |
| `aliases` | An index of the other names in `items` |
| `outbox` | Edits that are yet to be appended to the log |

So `items` can be worked out again without any one import, and logged in place of all the edits.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np

from recsys.events.items import CLEARED
from recsys.importing import ranges
from recsys.importing.aliases import Aliases
from recsys.importing.item_columns import Row, as_edit
from recsys.importing.ledger import ImportLedger
from recsys.importing.property_columns import PREFIX

#: The field of a row that holds its (kind, name) pairs for `Aliases`. It is not logged.
ALIASES = "aliases"
#: An import is not a publication: the items that it brings have been there since this time.
LONG_AGO = 0.0
_CHUNK = 20_000

#: Each field's value, and the time since which it has had it.
Dated = dict[str, tuple[Any, float]]
_decode = msgspec.json.Decoder(Dated).decode
_encode = msgspec.json.Encoder(order="sorted").encode
_CLEARED = msgspec.json.decode(_encode(CLEARED))


def known(ledger: ImportLedger, id: str) -> Dated:
    row = ledger.database.execute("SELECT fields FROM items WHERE id = ?", [id]).fetchone()
    return _decode(row[0]) if row else {}


def dated(row: Row, old: Dated, now: float) -> Dated:
    """An empty cell clears what an import has set, and otherwise says nothing."""
    new: Dated = {}
    for name, value in row.items():
        if value is None:
            if name not in old or not (name in _CLEARED or name.startswith(PREFIX)):
                continue
            value = _CLEARED.get(name)
        new[name] = old[name] if name in old and old[name][0] == value else (value, now)
    return new


def record(ledger: ImportLedger, id: str, new: Dated, old: Dated) -> tuple[int, bool]:
    """Take in an item's row. Returns the row's id, and whether it needs an edit."""
    run, stored = ledger.database.execute, _encode(new)
    digest = hashlib.blake2b(stored, digest_size=16).digest()
    found = run("SELECT id FROM item_rows WHERE digest = ?", [digest]).fetchone()
    insert = "INSERT INTO item_rows VALUES (NULL, ?, ?, ?)"
    row = found[0] if found else run(insert, [digest, id, stored]).lastrowid or 0
    if old | new == old:
        return row, False
    _store(ledger, id, old | new)
    return row, _queue(ledger, id, new, old)


def recompute(ledger: ImportLedger, imports: Iterable[bytes]) -> None:
    """Start again from these imports' rows, oldest first, and queue every item's edits."""
    run = ledger.database.execute
    for table in ("items WHERE base IS NULL", "aliases", "outbox"):
        run(f"DELETE FROM {table}")
    run("UPDATE items SET fields = base")
    for packed in imports:
        for first, end in ranges.pairs(packed).tolist():
            query = "SELECT item, fields FROM item_rows WHERE id >= ? AND id < ?"
            for id, stored in run(query, [first, end]):
                old = known(ledger, id)
                if (merged := old | _decode(stored)) != old:
                    _store(ledger, id, merged)
    for id, stored, base in run("SELECT * FROM items"):
        _queue(ledger, id, _decode(stored), _decode(base) if base else {})


def flush(ledger: ImportLedger) -> None:
    """Append the queued edits. After a kill some are appended twice, which changes nothing."""
    run = ledger.database.execute
    while rows := run("SELECT * FROM outbox ORDER BY id LIMIT ?", [_CHUNK]).fetchall():
        ids, times, lines = zip(*rows, strict=True)
        ledger.append(None, b"".join(lines), np.array(times), None)
        with ledger.database:
            run("DELETE FROM outbox WHERE id <= ?", [ids[-1]])


def _store(ledger: ImportLedger, id: str, fields: Dated) -> None:
    upsert = (
        "INSERT INTO items VALUES (?, ?, NULL) ON CONFLICT DO UPDATE SET fields = excluded.fields"
    )
    ledger.database.execute(upsert, [id, _encode(fields)])
    Aliases(ledger.database).add(id, fields.get(ALIASES, [()])[0])


def _queue(ledger: ImportLedger, id: str, new: Dated, old: Dated) -> bool:
    edits: defaultdict[float, Row] = defaultdict(dict)
    for name, (value, since) in new.items():
        if name != ALIASES and old.get(name) != (value, since):
            edits[since][name] = value
    for time, fields in sorted(edits.items()):
        line = msgspec.json.encode(as_edit(fields | {"id": id}, time)) + b"\n"
        ledger.database.execute("INSERT INTO outbox VALUES (NULL, ?, ?)", [time, line])
    return bool(edits)
