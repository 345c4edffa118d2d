"""Importing items, and following a table of hidden ones."""

import hashlib
import logging
import time
from array import array
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from functools import cached_property
from itertools import count, islice

import numpy as np
from msgspec import to_builtins
from msgspec.structs import replace

from recsys import progress
from recsys.errors import InputError
from recsys.events.items import Item, merge_edits
from recsys.importing import item_state, ranges
from recsys.importing.aliases import Aliases
from recsys.importing.changes import append_changes, known_keys
from recsys.importing.item_columns import Row, as_edit, item_batches, item_rows
from recsys.importing.item_merging import StagedItems
from recsys.importing.item_state import Change, Dated
from recsys.importing.ledger import ImportLedger, open_ledger
from recsys.importing.report import (
    SAMPLE_ROWS,
    ImportReport,
    each_source,
    source_name,
)
from recsys.logs.control import ControlLog
from recsys.logs.feed import replay
from recsys.logs.import_records import Synced, is_synced
from recsys.logs.inputs import ARTICLES
from recsys.settings import Settings
from recsys.tables import names
from recsys.tables.reading import naming
from recsys.tables.sources import Source, expand
from recsys.tables.table import ImportStats, ReadOptions

log = logging.getLogger(__name__)

#: A sync takes an item off the lists with this `expires`, which leaves `hidden` to takedowns.
_REMOVED = 0.0


def import_items(
    settings: Settings,
    sources: Sequence[Source],
    hints: ReadOptions,
    *,
    dry_run: bool = False,
    sync: bool = False,
    force: bool = False,
) -> ImportReport:
    """Append to the articles log what is new or changed.

    With `sync`, the sources are the whole catalogue, and the items that they lack are taken off
    the lists. That needs `force` if those are over half, or if a row was rejected.
    """
    with open_ledger(settings, copy=dry_run) as ledger, closing(StagedItems()) as staged:
        numbers = count()

        def take(source: Source, stats: ImportStats) -> tuple[int, int]:
            read, number = 0, next(numbers)
            try:
                for rules, rows in item_rows(source, settings, hints, stats):
                    staged.add(number, rules, rows)
                    read += len(rows)
                    progress.report(f"Reading {source.name}: {read:,} rows", stats.done)
            except InputError:
                staged.discard(number)
                raise
            return read, 0

        report = each_source(sources, take)
        if not dry_run:
            item_state.flush(ledger)
        faulty = report.failed or (report.rejected > 0 and not force)
        run = _Run(settings, ledger, source_name(sources), sync and not faulty)
        run.record(staged)
        removed = run.remove_others(force) if run.sync else None
        id = run.finish(report.read)
        if not dry_run:
            flush(settings, ledger)
        warnings = _hidden_charges(staged.charges) + _unmet_events(ledger)
    return replace(
        report,
        added=run.added.total(),
        sources=[replace(each, added=run.added[n]) for n, each in enumerate(report.sources)],
        id=None if dry_run else id,
        dry_run=dry_run,
        items=run.items,
        removed=removed,
        sample=run.sample if dry_run else [],
        warnings=warnings,
        error="--sync took nothing off the lists, since it could not read every row; mend them"
        + " or add --force" * (not report.failed)
        if sync and faulty
        else None,
    )


def flush(settings: Settings, ledger: ImportLedger) -> None:
    """Bring the logs in line with what the ledger says of items."""
    query = "SELECT count(*) > 0 FROM imports WHERE sync AND state = 'done'"
    [(synced,)], control = ledger.database.execute(query), ControlLog(settings)
    if synced != is_synced(control):
        control.append(Synced(bool(synced)))
    item_state.flush(ledger)


class _Run:
    """One import of items, as one transaction of the ledger."""

    def __init__(self, settings: Settings, ledger: ImportLedger, source: str, sync: bool) -> None:
        self._settings, self._ledger, self._source, self.sync = settings, ledger, source, sync
        self._id, self._now = ledger.begin("items", source), time.time()
        self._rows = array("q")
        self._held: set[str] = set()
        #: How many items changed, by the number of their source.
        self.added: Counter[int] = Counter()
        self.items = self._removed = 0
        self.sample: list[dict[str, object]] = []

    @cached_property
    def _catalogue(self) -> dict[str, Item]:
        """Every item from every log, with only what decides whether it is listed."""
        edits = (
            edit for _, _, decoded in replay(ARTICLES, self._settings) for edit in decoded.rows
        )
        bare = (Item(e.id, e.time, expires=e.expires, hidden=e.hidden) for e in edits)
        return merge_edits(sorted(bare, key=lambda edit: edit.time))

    def record(self, staged: StagedItems) -> None:
        for batch in item_state.batches(staged.merged()):
            rows = [row for _, row in batch]
            olds = item_state.known(self._ledger, [row["id"] for row in rows])
            edited = self._record(list(map(self._change, rows, olds)))
            self.added.update(source for source, row in batch if row["id"] in edited)
            self.items += len(rows)
            for row in rows[: SAMPLE_ROWS - len(self.sample)]:
                edit = as_edit({name: v for name, v in row.items() if v is not None}, 0)
                self.sample.append({"id": edit.id} | to_builtins(edit.stated))

    def _change(self, row: Row, old: Dated) -> Change:
        id = row["id"]
        if self.sync:
            self._held.add(id)
            if old.get("expires", [None])[0] == _REMOVED:
                row.setdefault("expires", None)
        since = self._now if old or id in self._catalogue else item_state.LONG_AGO
        return Change(id, item_state.dated(row, old, since), old)

    def _removal(self, id: str, old: Dated) -> Change:
        new = item_state.dated({"id": id, "expires": _REMOVED}, old, self._now)
        if self._catalogue[id].expires != _REMOVED:  # An edit has brought it back since a sync.
            new["expires"] = (_REMOVED, self._now)
        return Change(id, new, old)

    def _record(self, changes: Sequence[Change]) -> set[str]:
        rows, edited = item_state.record(self._ledger, changes)
        self._rows.extend(rows)
        return edited

    def remove_others(self, force: bool) -> int:
        """Returns how many items this takes off the lists."""
        listed = {
            id for id, item in self._catalogue.items() if item.visible_period()[1] > self._now
        }
        self._removed = len(listed - self._held)
        if 2 * self._removed > len(listed) and not force:
            raise InputError(
                f"--sync would take {self._removed:,} of the catalogue's {len(listed):,} items off "
                "the lists, so nothing was imported; if that is right, add --force"
            )
        others = (
            id for id, item in self._catalogue.items() if id not in self._held and not item.deleted
        )
        for ids in item_state.batches(others):
            self._record(list(map(self._removal, ids, item_state.known(self._ledger, ids))))
        return self._removed

    def finish(self, read: int) -> int | None:
        rows = ranges.pack(np.sort(np.array(self._rows, np.int64)))
        update = "UPDATE imports SET items = ?, sync = ? WHERE id = ?"
        self._ledger.database.execute(update, [rows, self.sync, self._id])
        digest = hashlib.blake2b(f"{self._source} {self.sync} ".encode() + rows, digest_size=16)
        changed = bool(self.added.total() or self._removed)
        return self._ledger.finish(self._id, read, digest.hexdigest(), changed)


def _hidden_charges(titles: dict[str, str]) -> list[str]:
    named = ", ".join(f"{id:.40} ({title:.40})" for id, title in islice(titles.items(), 20))
    more = f" and {len(titles) - 20:,} more" * (len(titles) > 20)
    remedy = "if one is a product, unhide it in the console"
    return [f"hidden as postage or fees: {named}{more}; {remedy}"] if titles else []


def _unmet_events(ledger: ImportLedger) -> list[str]:
    """Notes on imported events whose items the catalogue knows by other ids, or not at all."""
    query = (
        "SELECT id, items FROM imports WHERE kind = 'events' AND state = 'done' AND length(items)"
    )
    aliases, warnings = Aliases(ledger.database), []
    if imports := ledger.database.execute(f"{query} ORDER BY id DESC LIMIT 10").fetchall():
        ids, others = aliases.ids(), aliases.other_names()
    for id, stored in reversed(imports):
        items = np.frombuffer(stored, "<i8")
        unmet = np.setdiff1d(items, ids)
        of = f"{len(unmet):,} of the {len(items):,} items in the events of import {id}"
        again = f"run `recsys import undo {id}` and import them again, to match them to it"
        if np.isin(unmet, others).any():
            warnings.append(f"{of} have other ids in this catalogue, or none; {again}")
        elif 2 * len(unmet) > len(items) and aliases:
            warnings.append(f"{of} are not in the catalogue; if they are named by titles, {again}")
    return warnings


def follow_hidden(settings: Settings, source: str) -> int:
    """Hide the items that a table lists, and show again those that it has stopped listing.

    If it has a `hidden` column, only the rows where that is true count. Returns the number of
    edits, which running dataflows then apply.
    """
    hints = ReadOptions(dict.fromkeys(names.ITEMS.fields.keys() - {"id", "hidden"}, ""))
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
    with open_ledger(settings) as ledger:
        ids, now = sorted(hidden.union(known_keys(ledger, "hidden") if whole else ())), time.time()
        edits = append_changes(
            ledger,
            ledger.destination("articles"),
            "hidden",
            ((id, id in hidden) for id in ids),
            lambda id, flag, _: Item(id, now, hidden=flag),
        )
        return sum(edits)
