"""Importing in this process, without Redis, and reading back what every reader of history sees."""

from recsys.events.items import merge_edits
from recsys.importing.events import import_events
from recsys.importing.items import import_items
from recsys.importing.ledger import open_ledger
from recsys.importing.summary import describe
from recsys.importing.undo import mark_undone, retract
from recsys.logs.inputs import ARTICLES, EVENTS
from recsys.settings import Settings
from recsys.tables.sources import expand
from recsys.tables.table import ReadOptions
from tests.support.history import replayed
from tests.tables.reading import saved


class Folder:
    def __init__(self, path, **settings):
        self.path, self.settings = path, Settings(home=path / "home", **settings)

    def _sources(self, text, name):
        return expand(str(self.path / name if text is None else saved(self.path, text, name)))

    def import_events(self, text, name="events.csv", dry_run=False, **hints):
        sources = self._sources(text, name)
        return import_events(self.settings, sources, ReadOptions(**hints), dry_run=dry_run)

    def import_items(self, text, name="items.csv", mapping=None, **options):
        sources = self._sources(text, name)
        return import_items(self.settings, sources, ReadOptions(mapping or {}), **options)

    def undo(self, id):
        with open_ledger(self.settings) as ledger:
            [undone] = [each for each in ledger.imports() if each.id == id]
            retract(self.settings, ledger, undone)
            mark_undone(ledger, id)

    def events(self, *fields):
        rows = replayed(EVENTS, self.settings)
        return [tuple(getattr(row, name) for name in fields) for row in rows]

    def items(self):
        edits = replayed(ARTICLES, self.settings)
        return merge_edits(sorted(edits, key=lambda edit: edit.time))

    def said(self, report, kind="events"):
        return "\n".join(describe(report, kind, self.settings.zone))
