"""Taking an import out of the logs. `maintenance.undo` then makes Redis and the model follow.

1. One transaction marks the import as `undoing`, and notes the offsets to drop. Events that a
   surviving import holds too pass to that import. All imported item edits are dropped, and those
   of the surviving imports are queued anew.
2. The queued edits are appended, so that no item is ever without its takedown.
3. The control log gets the offsets, which every reader of history then skips.

Steps 2 and 3 can be repeated, which is how an undo that was killed is finished.
"""

from collections import defaultdict

import numpy as np

from recsys.importing import format_1, item_state, items, ranges
from recsys.importing.ledger import Import, ImportLedger
from recsys.logs.control import ControlLog, Undo
from recsys.settings import Settings


def retract(settings: Settings, ledger: ImportLedger, undone: Import) -> int:
    """Returns how many of its events stay, because other imports hold them too."""
    run, kept = ledger.database.execute, 0
    if undone.state != "undoing":
        with ledger.database:
            run("UPDATE imports SET state = 'undoing', items = NULL WHERE id = ?", [undone.id])
            if undone.kind == "events":
                format_1.locate(ledger, settings, undone.id)
                kept = _drop_events(ledger, undone.id)
            else:
                _drop_items(ledger)
    items.flush(settings, ledger)
    dropped: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for partition, offsets in run("SELECT * FROM dropped"):
        dropped[partition] += ranges.pairs(offsets).tolist()
    if records := [Undo(partition, pairs) for partition, pairs in dropped.items() if pairs]:
        ControlLog(settings).append(*records)
    with ledger.database:
        run("DELETE FROM dropped")
    return kept


def mark_undone(ledger: ImportLedger, id: int) -> None:
    with ledger.database:
        ledger.database.execute("UPDATE imports SET state = 'undone' WHERE id = ?", [id])


def _drop_items(ledger: ImportLedger) -> None:
    run = ledger.database.execute
    run("INSERT INTO dropped SELECT partition, offsets FROM chunks WHERE source IS NULL")
    run("DELETE FROM chunks WHERE source IS NULL")
    query = "SELECT items FROM imports WHERE kind = 'items' AND state = 'done' ORDER BY id"
    item_state.recompute(ledger, [rows for (rows,) in run(query).fetchall()])


def _drop_events(ledger: ImportLedger, id: int) -> int:
    run, mine = ledger.database.execute, "IN (SELECT id FROM sources WHERE import = ?)"
    run(f"DELETE FROM shared WHERE source {mine}", [id])
    heirs = [
        (source, partition, ranges.pairs(offsets))
        for source, partition, offsets in run("SELECT * FROM shared ORDER BY source")
    ]
    kept = 0
    for (chunk,) in run(
        f"SELECT id FROM chunks WHERE length(hashes) AND source {mine}", [id]
    ).fetchall():
        query = "DELETE FROM chunks WHERE id = ? RETURNING hashes, partition, offsets"
        [(stored, partition, packed)] = run(query, [chunk]).fetchall()
        hashes, offsets = np.frombuffer(stored, "<i8"), ranges.unpack(packed)
        for source, place, pairs in heirs:
            if place != partition or not len(offsets):
                continue
            if pairs[-1, 1] <= offsets[0] or pairs[0, 0] > offsets[-1]:
                continue
            if (held := np.searchsorted(pairs.ravel(), offsets, "right") % 2 == 1).any():
                row = [source, hashes[held].tobytes(), partition, ranges.pack(offsets[held])]
                run("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)", row)
                ends = [int(hashes[held][0]), int(hashes[held][-1]), source]
                run("UPDATE sources SET first = ?, last = coalesce(last, ?) WHERE id = ?", ends)
                hashes, offsets, kept = hashes[~held], offsets[~held], kept + int(held.sum())
        run("INSERT INTO dropped VALUES (?, ?)", [partition, ranges.pack(offsets)])
    run("DELETE FROM sources WHERE import = ?", [id])
    return kept
