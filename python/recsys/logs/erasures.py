"""Erased users. The control log holds a tombstone for each, which every reader of events obeys."""

import dataclasses
import hashlib
from pathlib import Path

import msgspec
from msgspec import Struct

from recsys.events.chunks import Decoded, Reject, possible_ids
from recsys.events.columns import Events
from recsys.logs.log import NO_STOP
from recsys.logs.own import OwnLog


class Tombstone(Struct, frozen=True, tag="erase"):
    """Covers a user's events up to `time`, and all that the logs held then, whatever their time."""

    #: A digest, since the id itself must not stay in our files.
    user: str
    #: The random id that replaces the user's.
    token: str
    time: float
    #: Each partition's end offset at the time of the erasure.
    ends: dict[str, int]

    def covers(self, partition: str, offset: int, time: float) -> bool:
        return time <= self.time or offset < self.ends.get(partition, 0)


def user_digest(user: str) -> str:
    return hashlib.blake2b(user.encode(), digest_size=16).hexdigest()


class Erasures:
    """The tombstones of the control log. Each call first reads any new ones."""

    def __init__(self, home: Path) -> None:
        self._reader = OwnLog(home, "control").open("", 0)
        self._tombstones: dict[str, list[Tombstone]] = {}
        self._count = 0

    def count(self) -> int:
        while chunk := self._reader.read(NO_STOP):
            for record in map(msgspec.json.decode, chunk.lines):
                if record.get("type") == "erase":
                    tombstone = msgspec.convert(record, Tombstone)
                    self._tombstones.setdefault(tombstone.user, []).append(tombstone)
                    self._count += 1
        return self._count

    def among(self, users: set[str]) -> dict[str, list[Tombstone]]:
        if not self.count():
            return {}
        return {u: found for u in users if (found := self._tombstones.get(user_digest(u)))}

    def apply(self, partition: str, decoded: Decoded[Events]) -> Decoded[Events]:
        """The same events, with tokens for erased users."""
        if not self.count():
            return decoded
        decoded.rejects = [
            Reject(each.offset, "it may name an erased user", "")
            if self.among(possible_ids(each.text))
            else each
            for each in decoded.rejects
        ]
        erased = self.among(set(decoded.rows.user))
        if not erased:
            return decoded
        events = list(decoded.rows)
        for row, (event, offset) in enumerate(zip(events, decoded.offsets(), strict=True)):
            for tombstone in erased.get(event.user, ()):
                if tombstone.covers(partition, offset, event.time):
                    events[row] = msgspec.structs.replace(event, user=tombstone.token)
                    break
        return dataclasses.replace(decoded, rows=Events(events))
