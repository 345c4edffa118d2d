"""What imports have said about each item, and the edits that follow from it.

A row is compared with what imports said before, not with the catalogue, so that importing it again
never undoes a later edit, such as a takedown. Each value is kept with the time since which imports
have said it. That is the time of its edit in the log, where the latest edit of a field wins.

| Table | Holds |
| --- | --- |
| `item_rows` | Each distinct row. An import lists the ids of its rows |
| `items` | The rows of all imports merged, over the `base` that 0.1.0 imported |
| `aliases` | An index of the other names in `items` |
| `outbox` | Batches of edits that are yet to be appended to the log |

So `items` can be worked out again without any one import, and logged in place of all the edits.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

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
#: Items in one query or row of the outbox, and such rows in one append to the log.
_BATCH, _APPENDED = 500, 40
_T = TypeVar("_T")

#: Each field's value, and the time since which it has had it.
Dated = dict[str, tuple[Any, float]]
_decode = msgspec.json.Decoder(Dated).decode
_encode = msgspec.json.Encoder(order="sorted").encode
_encode_lines = msgspec.json.Encoder().encode_lines
_CLEARED = msgspec.json.decode(_encode(CLEARED))


class Change(NamedTuple):
    """What a row says of an item, and what imports had said before."""

    id: str
    new: Dated
    old: Dated


def batches(items: Iterable[_T]) -> Iterator[list[_T]]:
    """In the size that `known` and `record` take."""
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _BATCH)), [])


def known(ledger: ImportLedger, ids: Sequence[str]) -> list[Dated]:
    query = f"SELECT id, fields FROM items WHERE id IN ({','.join('?' * len(ids))})"
    found = dict(ledger.database.execute(query, ids))
    return [_decode(found[id]) if id in found else {} for id in ids]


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


def record(ledger: ImportLedger, changes: Sequence[Change]) -> tuple[list[int], set[str]]:
    """Take in the rows of distinct items. Returns the rows' ids, and the items that need edits."""
    ids, stored = [change.id for change in changes], [_encode(change.new) for change in changes]
    digests = [hashlib.blake2b(fields, digest_size=16).digest() for fields in stored]
    ledger.database.executemany(
        "INSERT OR IGNORE INTO item_rows (item, digest, fields) VALUES (?, ?, ?)",
        zip(ids, digests, stored, strict=True),
    )
    query = f"""SELECT id FROM (VALUES {",".join(["(?, ?)"] * len(ids))})
        CROSS JOIN item_rows ON item = column1 AND digest = column2"""
    keys = [*chain.from_iterable(zip(ids, digests, strict=True))]
    rows = [row for (row,) in ledger.database.execute(query, keys)]
    return rows, _queue(ledger, _store(ledger, changes))


def recompute(ledger: ImportLedger, imports: Iterable[bytes]) -> None:
    """Start again from these imports' rows, oldest first, and queue every item's edits."""
    run = ledger.database.execute
    for table in ("items WHERE base IS NULL", "aliases", "outbox"):
        run(f"DELETE FROM {table}")
    run("UPDATE items SET fields = base")
    query = "SELECT item, fields FROM item_rows WHERE id >= ? AND id < ?"
    for packed in imports:
        rows = chain.from_iterable(run(query, pair) for pair in ranges.pairs(packed).tolist())
        for batch in batches(rows):
            ids, stored = zip(*batch, strict=True)
            _store(ledger, list(map(Change, ids, map(_decode, stored), known(ledger, ids))))
    for batch in batches(run("SELECT * FROM items")):
        _queue(ledger, [Change(id, _decode(new), _decode(base or "{}")) for id, new, base in batch])


def flush(ledger: ImportLedger) -> None:
    """Append the queued edits. After a kill some are appended twice, which changes nothing."""
    run = ledger.database.execute
    while rows := run("SELECT * FROM outbox ORDER BY id LIMIT ?", [_APPENDED]).fetchall():
        ids, times, lines = zip(*rows, strict=True)
        ledger.append(None, b"".join(lines), np.frombuffer(b"".join(times), "<f8"), None)
        with ledger.database:
            run("DELETE FROM outbox WHERE id <= ?", [ids[-1]])


def _store(ledger: ImportLedger, changes: Sequence[Change]) -> list[Change]:
    """Merge rows into `items`. Returns those that made a difference."""
    made = [change for change in changes if not change.new.items() <= change.old.items()]
    merged = {id: old | new for id, new, old in made}
    ledger.database.executemany(
        "INSERT INTO items VALUES (?, ?, NULL) ON CONFLICT DO UPDATE SET fields = excluded.fields",
        zip(merged, map(msgspec.json.encode, merged.values()), strict=True),
    )
    Aliases(ledger.database).add(
        (kind, name, id)
        for id, fields in merged.items()
        for kind, name in fields.get(ALIASES, [()])[0]
    )
    return made


def _queue(ledger: ImportLedger, changes: Sequence[Change]) -> set[str]:
    """Put an edit in the outbox for each time at which fields changed. Returns their items."""
    edits = []
    for id, new, old in changes:
        by_time: defaultdict[float, Row] = defaultdict(dict)
        for name, stated in new.items():
            if name != ALIASES and old.get(name) != stated:
                by_time[stated[1]][name] = stated[0]
        edits += [as_edit(by_time[time] | {"id": id}, time) for time in sorted(by_time)]
    if edits:
        row = np.array([edit.time for edit in edits], "<f8").tobytes(), _encode_lines(edits)
        ledger.database.execute("INSERT INTO outbox VALUES (NULL, ?, ?)", row)
    return {edit.id for edit in edits}
