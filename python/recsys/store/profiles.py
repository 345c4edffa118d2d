"""Each user's actions, in one string that a request reads with one GET.

The job only appends. Readers sort by time and keep one entry for each item, so the order of
arrival and repeats change nothing. Every 32 KB the string is cut to its newest `PROFILE_ITEMS`.
It expires 400 days after the user's last action was applied.
"""

import msgspec
from msgspec import Struct

from recsys.events.actions import CLICK
from recsys.events.clock import clamp_future
from recsys.events.columns import Events
from recsys.events.records import ERASED
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import ranking as keys
from recsys.store.writes import Write


class Action(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    item: str
    time: float
    action: str = CLICK
    value: float | None = None


class Additions(dict[str, list[str]]):
    """For each user, their new rows as JSON."""


_encode = msgspec.json.Encoder().encode_lines
_decode = msgspec.json.Decoder(list[Action]).decode


def add(additions: Additions, events: Events) -> None:
    actions = map(
        Action, events.item, clamp_future(events.time).tolist(), events.action, events.value
    )
    for user, row in zip(events.user, _encode(actions).decode().split("\n"), strict=False):
        additions.setdefault(user, []).append(row)


def writes(additions: Additions) -> list[Write]:
    users = [user for user in additions if not user.startswith(ERASED)]
    args = users * 2
    args[::2] = map(keys.profile_name, users)
    args[1::2] = [",".join(additions[user]) + "," for user in users]
    return [Write("profile", (), args, routes=users)]


def decode(profile: bytes | None) -> list[Action]:
    """A profile's actions, in the order of arrival."""
    return _decode(b"[%b]" % profile.rstrip(b" ,")) if profile else []


def forget(store: Store, user: str) -> None:
    with translate_errors():
        store.client.delete(store.name(keys.profile(user)))
