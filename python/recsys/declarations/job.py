"""What a job declares. Rebuild, erase, verify, status and readiness know jobs only through this."""

import hashlib
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import msgspec

from recsys.declarations.checkpoint import Checkpoint, NoRecountError, Rows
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

    #: Whether writes must be paused while `stored` is read. If not, `recount` allows for them.
    read_at_rest: ClassVar[bool] = True

    def stored(self, settings: Settings, store: Store) -> Values | Rows:
        """The results in Redis. The last column of Rows is `value`, and the others are its key."""
        raise NoRecountError("it declares no recount")

    def recount(self, checkpoint: Checkpoint) -> Values | str:
        """What `stored` should be, worked out from the logs without the job's operators.

        For Rows, which are in the checkpoint's table `stored`, this is a query of the key, `least`
        and `most`. A missing value counts as 0; a bound that is null does not apply.
        """
        raise NotImplementedError


def fingerprint(*facts: object) -> str:
    """A digest of what shapes a job's state. Include a number to raise when its logic changes."""
    text = msgspec.json.encode(facts, enc_hook=repr, order="deterministic")
    return hashlib.blake2b(text, digest_size=8).hexdigest()
