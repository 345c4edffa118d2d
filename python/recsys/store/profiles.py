"""Each user's actions, in one string that a request reads with one GET.

The job only appends. Readers sort by time, so the order of arrival changes nothing. Every 32 KB
the string is cut to its newest `PROFILE_ITEMS` items and 2,000 repeats, at most 20 of each action
on an item. It expires 400 days after the user's last action was applied.
"""

from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any
from zlib import crc32

import msgspec
from msgspec import Struct

from recsys.events.actions import CLICK
from recsys.events.clock import clamp_future
from recsys.events.columns import Events
from recsys.events.records import ERASED
from recsys.events.repeats import Repeats
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import ranking as keys
from recsys.store.scripts import lua
from recsys.store.writes import Write


class Action(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    item: str
    time: float
    action: str = CLICK
    value: float | None = None
    #: A checksum of the event's id, by which a reader knows a retry.
    id: int | None = None


class Additions(dict[str, list[str]]):
    """For each user, their new rows as JSON."""


_encode = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(list[Action]).decode


def add(additions: Additions, events: Events) -> None:
    columns: list[Any] = [
        events.item,
        clamp_future(events.time).tolist(),
        events.action,
        events.value,
    ]
    if events.has_ids:
        columns.append([crc32(id.encode()) if id else None for id in events.id])
    actions = zip(*columns, strict=True)  # The rows of `Action`.
    for user, row in zip(events.user, _encode(actions).decode().split("\n"), strict=False):
        additions.setdefault(user, []).append(row)


def writes(additions: Additions, merged: Mapping[str, str] | None = None) -> list[Write]:
    """`merged` gives each guest's user."""
    if merged:
        for guest, user in [(id, user) for id in additions if (user := merged.get(id))]:
            additions.setdefault(user, []).extend(additions.pop(guest))
    users = [user for user in additions if not user.startswith(ERASED)]
    args = users * 2
    args[::2] = map(keys.profile_name, users)
    args[1::2] = [",".join(additions[user]) + "," for user in users]
    return [Write("profile", (), args, routes=users)]


def decode(profile: bytes | None) -> list[Action]:
    """A profile's actions, in the order of arrival."""
    return _decode(b"[%b]" % profile.rstrip(b" ,")) if profile else []


def without_repeats(actions: list[Action], retention: float) -> list[Action]:
    keys = [(action.id, action.item) for action in actions if action.id]
    if len(set(keys)) == len(keys):
        return actions
    counts = Repeats(retention).counts
    return [each for each in actions if counts(each.id and (each.id, each.item), each.time)]


@translate_errors()
def forget(store: Store, users: Iterable[str]) -> None:
    store.unlink(store.name(keys.profile(user)).encode() for user in users)


@translate_errors()
def merge(store: Store, users: Mapping[str, str]) -> None:
    """Move each guest's rows to their user. A row that a crash leaves twice is read once."""
    pipeline, script = (
        store.client.pipeline(transaction=False),
        lua("prelude", "ops/profiles", "move_profile"),
    )
    for guest in users:
        pipeline.exists(store.name(keys.profile(guest)))
    for guest in compress(users, pipeline.execute()):
        source, target = store.name(keys.profile(guest)), store.name(keys.profile(users[guest]))
        while rows := store.client.get(source):
            store.client.eval(script, 1, target, "add", rows)
            store.client.eval(script, 1, source, "remove", rows)
