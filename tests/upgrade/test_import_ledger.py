"""The ledger of 0.1.0 is migrated: what it imported is known, listed, and can be undone."""

import csv

import recsys
from recsys.analytics import history
from recsys.logs.inputs import EVENTS
from recsys.settings import load


def test_an_import_by_the_release_is_listed_and_undone(installation):
    with (installation.site.folder / "history.csv").open() as file:
        rows = len(list(csv.DictReader(file)))
    [listed] = recsys.imports()
    assert (listed.kind, listed.rows, listed.time) == ("events", rows, None)
    assert recsys.import_events("history.csv", dry_run=True).added == 0
    assert recsys.import_items("items.csv", dry_run=True).added == 0

    def logged():
        return len(history.records(EVENTS, load()))

    before, items = logged(), history.items(load())
    recsys.undo_import(listed.id)
    assert (logged(), history.items(load())) == (before - rows, items)
    assert recsys.import_events("history.csv", dry_run=True).added == rows
