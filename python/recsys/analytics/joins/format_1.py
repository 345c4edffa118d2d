"""Pending records and outbox entries as 0.1.0 stored them.

Its records lack the fields that were appended to `Join.kept` since. And it had no lists: the value
that a record now lists was the last part of its key.
"""

from collections import defaultdict

from msgspec.structs import replace

from recsys.analytics.joins.definition import Join, shard_of_key
from recsys.store import Store, joins
from recsys.store.constants import FIELD, GROUP, RECORD, STAMP_DIGITS
from recsys.store.joins import OutboxEntry


def widened(text: bytes, width: int, last: bytes | None = None) -> bytes:
    """Give records empty fields until they have `width`. `last` goes just before the stamp."""
    if last is None and text.count(FIELD) == text.count(RECORD) * (width - 1):
        return text
    *records, rest = text.split(RECORD)
    padded = []
    for head, _, stamp in (record.rpartition(FIELD) for record in records):
        missing = FIELD * (width - 2 - head.count(FIELD))
        padded.append(head + missing + (last or b"") + FIELD + stamp)
    return RECORD.join([*padded, rest])


def _is_old(join: Join, key: bytes) -> bool:
    return bool(join.listed) and key.count(FIELD) == len(join.key)


def _regrouped(join: Join, key: bytes, *records: bytes) -> tuple[bytes, ...]:
    """The key less its last part, and the records with it."""
    key, _, value = key.rpartition(FIELD)
    return key, *(widened(each, len(join.kept) + 3, value) for each in records)


def current_entry(join: Join, entry: OutboxEntry) -> OutboxEntry:
    if not _is_old(join, entry.keys.partition(GROUP)[0]):
        return entry
    keys, before = entry.keys.split(GROUP), entry.before.split(GROUP)
    added = [b""] * len(keys) if entry.expiry else entry.added.split(GROUP)
    rows = (_regrouped(join, *each) for each in zip(keys, before, added, strict=True))
    parts = map(GROUP.join, zip(*rows, strict=True))
    return replace(entry, **dict(zip(("keys", "before", "added"), parts, strict=True)))


def upgrade_pending(join: Join, store: Store) -> None:
    """Move old keys' records under today's keys. Safe to repeat, while the join writes nothing."""
    if not join.listed:
        return
    found, old = defaultdict[bytes, list[bytes]](list), []
    for key, records in dict(joins.scan(store, join.name)).items():
        if _is_old(join, key):
            old.append(key)
            key, records = _regrouped(join, key, records)
            found[key].append(records)
    for key, parts in found.items():
        records = b"".join(sorted(parts, key=lambda each: each[-1 - STAMP_DIGITS :]))
        joins.put(store, join.name, shard_of_key(key, len(store.tags)), key, records)
    joins.remove(store, join.name, old)
