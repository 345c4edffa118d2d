"""Importing items, and following a table of hidden ones."""

import logging
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter

import msgspec
from msgspec.structs import asdict, replace

from recsys.events.items import CLEARED, MAX_LABELS, Item
from recsys.importing.changes import append_changes, known_keys
from recsys.importing.item_columns import item_batches
from recsys.importing.ledger import ImportLedger, open_ledger
from recsys.importing.report import ImportReport, Progress, each_source, quiet
from recsys.settings import Settings
from recsys.tables.names import plain
from recsys.tables.reading import naming
from recsys.tables.sources import Source, expand
from recsys.tables.table import ImportStats, ReadOptions

log = logging.getLogger(__name__)

_ITEM = msgspec.json.Decoder(Item)


def import_items(
    settings: Settings, sources: Sequence[Source], hints: ReadOptions, progress: Progress = quiet
) -> ImportReport:
    """Append to the articles log the items that are new or changed."""
    with open_ledger(settings.home) as ledger:

        def take(source: Source, stats: ImportStats) -> tuple[int, int]:
            # Rows are sorted on disk, in a database that SQLite deletes however the process ends.
            with closing(sqlite3.connect("")) as staged:
                staged.execute("CREATE TABLE rows (id TEXT, item BLOB)")
                read = 0
                for batch in item_batches(source, settings, hints, stats):
                    rows = [(item.id, msgspec.json.encode(item)) for item in batch]
                    staged.executemany("INSERT INTO rows VALUES (?, ?)", rows)
                    read += len(batch)
                    progress(f"Reading {source.name}", read, stats.done)
                items = _merged(staged.execute("SELECT * FROM rows ORDER BY id, rowid"), stats)
                fields = [] if stats.partial else list(stats.columns)
                return read, append_items(ledger, items, fields)

        return each_source(sources, take)


def follow_hidden(settings: Settings, source: str) -> int:
    """Hide the items that a table lists, and show again those that it has stopped listing.

    If it has a `hidden` column, only the rows where that is true count. Returns the number of
    edits, which running dataflows then apply.
    """
    hints = ReadOptions(dict.fromkeys(("title", "channels", "tags", "published", "expires"), ""))
    hidden: set[str] = set()
    whole = True
    for each in expand(source):
        stats = ImportStats()
        with naming(each):
            for batch in item_batches(replace(each, named=True), settings, hints, stats):
                flagged = "hidden" in stats.columns
                hidden.update(item.id for item in batch if item.hidden or not flagged)
        for fault in stats.rejected if stats.columns else ["it is empty, without a header"]:
            log.warning("%s: %s; no item is shown again until that is mended", each.name, fault)
            whole = False
    with open_ledger(settings.home) as ledger:
        ids, now = sorted(hidden.union(known_keys(ledger, "hidden") if whole else ())), time.time()
        edits = append_changes(
            ledger,
            ledger.articles,
            "hidden",
            ((id, id in hidden) for id in ids),
            lambda id, flag, _: Item(id, now, hidden=flag),
        )
        return sum(edits)


def append_items(
    ledger: ImportLedger, items: Iterable[Item], fields: list[str], scope: str = "items"
) -> int:
    """`fields` are the source's columns: one of them that has been emptied is cleared."""
    rows = ((item.id, item) for item in items)
    edit = partial(_edit, fields=fields, now=time.time())
    return sum(append_changes(ledger, ledger.articles, " ".join([scope, *fields]), rows, edit))


def _edit(id: str, item: Item, last: bytes | None, fields: list[str], now: float) -> Item:
    if last is None:
        return replace(item, time=now)
    new, old = asdict(item), asdict(_ITEM.decode(last)) if last else {}
    changed = {name: value for name, value in new.items() if name not in old or old[name] != value}
    cleared = {name: CLEARED.get(name) for name in fields if changed.get(name, 0) is None}
    return replace(Item(id, now), **(changed | cleared | {"time": now}))


def _merged(rows: Iterable[tuple[str, bytes]], stats: ImportStats) -> Iterator[Item]:
    """One item for each id. Later rows win, but a `tag` or `channel` column collects its rows."""
    labels = {"tags", "channels"} & stats.columns.keys()
    collected = [field for field in labels if not plain(stats.columns[field]).endswith("s")]

    def merge(earlier: Item, later: Item) -> Item:
        kept = asdict(earlier)
        new = {name: v for name, v in asdict(later).items() if v is not None or not stats.partial}
        for field in collected:
            both = dict.fromkeys([*(kept[field] or ()), *(new.get(field) or ())])
            new[field] = tuple(both)[:MAX_LABELS] or None
        return replace(earlier, **new)

    for _, group in groupby(rows, itemgetter(0)):
        yield reduce(merge, (_ITEM.decode(item) for _, item in group))
