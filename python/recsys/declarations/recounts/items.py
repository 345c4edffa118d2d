"""The catalogue and the new lists, from the edits of items."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from recsys.declarations.checkpoint import Checkpoint, NotCheckedError, Rows
from recsys.events.items import Item, merge_edits
from recsys.logs.inputs import ARTICLES
from recsys.store import Store, catalogue, inspection, lists
from recsys.store.keys import ranking, streams

_CATALOGUE = "id TEXT, item TEXT, value INTEGER"
_NEW = "channel TEXT, item TEXT, value DOUBLE"
_EXACTLY = "SELECT * EXCLUDE value, value AS least, value AS most FROM recounted"


def stored_catalogue(store: Store) -> Rows:
    """Each item as servers get it, through the feed of changes, and each id of the hash."""

    def rows() -> Iterator[tuple[Any, ...]]:
        for items, last in catalogue.changes(store, 0):
            if last > inspection.catalogue_head(store):
                raise NotCheckedError("its head is behind its changes")
            yield from ((item.id, _text(item), 1) for item in items)
        yield from ((id, None, 1) for id, _ in inspection.fields(store, ranking.CATALOGUE_ITEMS))

    return Rows(_CATALOGUE, rows())


def recount_catalogue(checkpoint: Checkpoint) -> str:
    """The API writes edits ahead of the job, so items with edits past the cursor are left out."""
    items = _merged(checkpoint, (edit for edits in checkpoint.applied(ARTICLES) for edit in edits))
    rows = ((item.id, text, 1) for item in items for text in (_text(item), None))
    checkpoint.load_rows("recounted", Rows(_CATALOGUE, rows))
    later = ([edit.id] for edits in checkpoint.later(ARTICLES) for edit in edits)
    checkpoint.load_rows("later", Rows("id TEXT", later))
    for table in ("stored", "recounted"):
        checkpoint.database.execute(f"DELETE FROM {table} WHERE id IN (FROM later)")
    return _EXACTLY


def stored_new(store: Store) -> Rows:
    """The lists, and under no channel each item whose edits the job remembers."""

    def rows() -> Iterator[tuple[Any, ...]]:
        yield from lists.scores(store, streams.new)
        for id, value in inspection.fields(store, streams.NEW_ITEMS):
            yield None, id, msgspec.msgpack.decode(value)["first"]

    return Rows(_NEW, rows())


def recount_new(checkpoint: Checkpoint) -> str:
    def rows() -> Iterator[tuple[Any, ...]]:
        edits = (edit for edits in checkpoint.applied(ARTICLES) for edit in edits)
        for item in _merged(checkpoint, (edit for edit in edits if not edit.only_visibility)):
            yield None, item.id, item.time
            for channel in item.listed_in:
                yield channel, item.id, item.time if item.published is None else item.published

    checkpoint.load_rows("recounted", Rows(_NEW, rows()))
    return _EXACTLY


def _merged(checkpoint: Checkpoint, edits: Iterable[Item]) -> Iterator[Item]:
    rows = ((e.id, e.time, place, msgspec.msgpack.encode(e)) for place, e in enumerate(edits))
    checkpoint.load_rows("edits", Rows("id TEXT, time DOUBLE, place BIGINT, edit BLOB", rows))
    ordered = checkpoint.stream("SELECT id, edit FROM edits ORDER BY id, time, place")
    for id, group in groupby(ordered, itemgetter(0)):
        yield merge_edits(msgspec.msgpack.decode(edit, type=Item) for _, edit in group)[id]


def _text(item: Item) -> str:
    """Lua does not tell 2 from 2.0."""
    properties = {n: float(v) if type(v) is int else v for n, v in (item.properties or {}).items()}
    fields = item.stated | {"time": item.time, "properties": properties}
    return msgspec.json.encode(fields, order="sorted").decode()
