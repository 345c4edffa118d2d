"""Reading a source as the tests of this folder do."""

from recsys.events.records import Event
from recsys.importing.event_columns import event_batches
from recsys.importing.item_columns import item_batches
from recsys.settings import Settings
from recsys.tables.sources import expand
from recsys.tables.table import ImportStats, ReadOptions


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def events(path, timezone="UTC", **hints):
    """The events, and {line: reason} for each kind of rejected row."""
    batches, faults = _read(event_batches, path, timezone, hints)
    return [Event(**row) for batch in batches for row in batch.to_pylist()], faults


def items(path, timezone="UTC", **hints):
    batches, faults = _read(item_batches, path, timezone, hints)
    return [item for batch in batches for item in batch], faults


def _read(read, path, timezone, hints):
    account, settings = ImportStats(), Settings(timezone=timezone)
    batches = [
        batch
        for source in expand(str(path))
        for batch in read(source, settings, ReadOptions(**hints), account)
    ]
    return batches, {each.line: each.reason for each in account.rejected}
