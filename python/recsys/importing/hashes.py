"""Importing a site's own Redis hashes: `item:1` with `tag:action`, `user:1` with `activity:movie`.

An item's tags go to the articles log and a user's interests to the events log, so both survive
a rebuild. A field's value is its weight.
"""

import hashlib
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from recsys import progress
from recsys.errors import InputError
from recsys.events.actions import INTEREST
from recsys.events.forms import MAX_ID_LENGTH, MAX_NUMBER
from recsys.events.items import MAX_LABELS, MAX_TITLE_LENGTH, Item
from recsys.events.records import Event
from recsys.importing.changes import append_changes
from recsys.importing.item_columns import split_labels
from recsys.importing.ledger import open_ledger
from recsys.importing.report import ImportReport, each_source
from recsys.settings import Settings
from recsys.store import foreign
from recsys.tables.sources import Source
from recsys.tables.table import ImportStats

Weights = dict[str, float]


def import_hashes(settings: Settings, sources: Sequence[Source]) -> ImportReport:
    """Append the items and interests that are new or changed. A row is an item, or an interest."""
    with open_ledger(settings) as ledger:

        def take(source: Source, stats: ImportStats) -> tuple[int, int]:
            if not source.is_redis:
                raise InputError("hashes are read from a URL such as redis://HOST:PORT/DB")
            read = added = 0
            for batch in _weighted(settings, source, "item:", "tag", stats):
                items = [
                    Item(id, 0.0, title, tags=tuple(sorted(t for t in tags if tags[t] > 0)))
                    for id, title, tags in batch
                ]
                rows = ((item.id, item) for item in items)
                changes = append_changes(
                    ledger, ledger.destination("articles"), "hashes", rows, _edit
                )
                read, added = read + len(items), added + sum(changes)
                progress.report(f"Reading {source.name}: {read:,} rows")
            for batch in _weighted(settings, source, "user:", "activity", stats):
                events = {
                    _key(id, tag): Event(id, tag, time.time(), INTEREST, value=weight)
                    for id, _, tags in batch
                    for tag, weight in tags.items()
                }
                weights = ((key, event.value) for key, event in events.items())
                changes = append_changes(
                    ledger,
                    ledger.destination("events"),
                    "interests",
                    weights,
                    lambda key, *_, new=events: new[key],
                )
                read, added = read + len(events), added + sum(changes)
                progress.report(f"Reading {source.name}: {read:,} rows")
            if not read and not stats.rejected:
                raise InputError("no item:ID hash has a tag:NAME, and no user:ID an activity:NAME")
            return read, added

        return each_source(sources, take)


def _edit(id: str, item: Item, last: bytes | None) -> Item:
    """Only what has changed, so as not to undo later edits."""
    old = msgspec.json.decode(last, type=Item).stated if last else {}
    return Item(id, time.time(), **{n: v for n, v in item.stated.items() if old.get(n) != v})


def _key(user: str, tag: str) -> str:
    """The ledger holds no user's id, so that erasure need not visit it."""
    return hashlib.blake2b(f"{len(user)} {user}{tag}".encode(), digest_size=12).hexdigest()


def _weighted(
    settings: Settings, source: Source, prefix: str, label: str, stats: ImportStats
) -> Iterator[list[tuple[str, str | None, Weights]]]:
    """Batches of (id, title, weights), for the hashes that have such fields."""
    number = 0
    for batch in foreign.scan(settings, source.path, prefix, "hash"):
        rows = []
        for key, fields in batch:
            number += 1
            try:
                if weights := _weights(fields, label):
                    title = fields.get(b"title", fields.get(b"name", b"")).decode()
                    if not 0 < len(id := key.decode()) <= MAX_ID_LENGTH:
                        raise InputError(f"the id is empty or over {MAX_ID_LENGTH} characters")
                    rows.append((id, title[:MAX_TITLE_LENGTH] or None, weights))
            except (InputError, UnicodeError) as error:
                reason = "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)
                stats.reject(reason, number, prefix + key.decode(errors="replace"))
        yield rows


def _weights(fields: dict[bytes, bytes], label: str) -> Weights:
    """From fields such as `tag:action` = 0.5, or `tag` = action."""
    weights = {}
    for field, value in fields.items():
        kind, _, name = field.partition(b":")
        if kind == label.encode() and name:
            weights[name.decode()] = _weight(value)
        elif kind in (label.encode(), f"{label}s".encode()) and value:
            weights |= dict.fromkeys(split_labels(value.decode()), 1.0)
    if len(weights) > MAX_LABELS or any(len(name) > MAX_ID_LENGTH for name in weights):
        raise InputError(
            f"it has over {MAX_LABELS:,} tags, or one of over {MAX_ID_LENGTH} characters"
        )
    return weights


def _weight(value: bytes) -> float:
    with suppress(ValueError):
        weight = float({b"": 1, b"true": 1, b"false": 0}.get(value.lower(), value))
        if math.fabs(weight) <= MAX_NUMBER:
            return weight
    raise InputError("a weight is not a number")
