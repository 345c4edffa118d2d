"""What a job declares. Rebuild, erase, verify, status and readiness know jobs only through this."""

import hashlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from recsys.declarations.checkpoint import Checkpoint, NotCheckedError
from recsys.settings import Settings
from recsys.store import Store, clearing
from recsys.store.jobs import JobRecord

#: A job's results by key, in a form that can be compared with a recount.
Values = Mapping[tuple[Any, ...], object]


class Erasure(NamedTuple):
    """A user whose tombstone is logged, so that readers of the logs see `token` as their id."""

    settings: Settings
    store: Store
    user: str
    token: str


class Job(JobRecord, frozen=True):
    """A job's declaration. The defaults are right for any job; subclasses do better."""

    def forget(self, erasure: Erasure) -> None:
        """Remove a user's id from the state. Called only if `holds_users`.

        By default the job starts over, and so reads the user's events under their token.
        """
        if self.keys:
            clearing.clear(erasure.store, [self], preempt=True)

    def discard_files(self, settings: Settings) -> None:
        """Before a rebuild, delete the files that the job will write again."""

    def stored(self, settings: Settings, store: Store) -> Values:
        """The results in Redis. Writes are paused during this call."""
        raise NotCheckedError("it declares no recount")

    def recount(self, checkpoint: Checkpoint) -> Values:
        """What `stored` should be, worked out from the logs without the job's operators."""
        raise NotImplementedError


def fingerprint(*facts: object) -> str:
    """A digest of what shapes a job's state. Include a number to raise when its logic changes."""
    text = msgspec.json.encode(facts, enc_hook=repr, order="deterministic")
    return hashlib.blake2b(text, digest_size=8).hexdigest()
