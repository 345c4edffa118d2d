"""Appending only what differs from the last import.

The comparison is with what the source said last time, not with the catalogue, so that importing
the same rows again never undoes a later edit, such as a takedown.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

import msgspec

from recsys.importing.destinations import Destination
from recsys.importing.ledger import ImportLedger

Value = TypeVar("Value")
_CHUNK = 20_000


def append_changes(
    ledger: ImportLedger,
    log: Destination,
    scope: str,
    rows: Iterable[tuple[str, Value]],
    change: Callable[[str, Value, bytes | None], object],
) -> Iterator[int]:
    """Append `change(key, value, its last JSON)` for each value that differs, and count them."""
    database, remaining = ledger.database, iter(rows)
    recall = (
        "SELECT key, value FROM known WHERE scope = ? AND key IN (SELECT value FROM json_each(?))"
    )
    while values := dict(islice(remaining, _CHUNK)):
        known = dict(database.execute(recall, [scope, msgspec.json.encode(list(values)).decode()]))
        stored = {key: msgspec.json.encode(value) for key, value in values.items()}
        changed = [key for key in values if known.get(key) != stored[key]]
        if changed:
            # After a kill, the log may hold either value: an empty one equals neither.
            with database:
                doubt = "UPDATE known SET value = x'' WHERE scope = ? AND key = ?"
                database.executemany(doubt, [(scope, key) for key in changed if key in known])
            records = [change(key, values[key], known.get(key)) for key in changed]
            log.append(msgspec.json.Encoder().encode_lines(records))
            with database:
                remember = "INSERT OR REPLACE INTO known VALUES (?, ?, ?)"
                database.executemany(remember, [(scope, key, stored[key]) for key in changed])
        yield len(changed)


def known_keys(ledger: ImportLedger, scope: str) -> list[str]:
    return [
        key for (key,) in ledger.database.execute("SELECT key FROM known WHERE scope = ?", [scope])
    ]
