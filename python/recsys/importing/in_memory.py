"""Events and items read into memory without being imported, for `recsys evaluate`."""

from collections.abc import Sequence

import pyarrow as pa

from recsys.errors import InputError
from recsys.events.items import Item
from recsys.importing.event_columns import SCHEMA, event_batches
from recsys.importing.item_columns import item_batches
from recsys.settings import Settings
from recsys.tables.table import ReadOptions
from recsys.tables.whole import read_all

_NO_OPTIONS = ReadOptions()


def read_events(
    sources: Sequence[str], settings: Settings, hints: ReadOptions = _NO_OPTIONS
) -> pa.Table:
    """`Event`'s columns, in the sources' order; `time` is null where they give none."""
    batches = read_all(sources, lambda source, stats: event_batches(source, settings, hints, stats))
    events = pa.Table.from_batches(batches, SCHEMA)
    if not len(events):
        raise InputError("the sources hold no events")
    return events


def read_items(
    sources: Sequence[str], settings: Settings, hints: ReadOptions = _NO_OPTIONS
) -> list[Item]:
    """One item for each row. A folder without a catalogue gives none."""
    batches = read_all(sources, lambda source, stats: item_batches(source, settings, hints, stats))
    return [item for batch in batches for item in batch]
