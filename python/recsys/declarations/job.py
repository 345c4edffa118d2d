"""What a job declares. Rebuild, erase, verify, status and readiness know jobs only through this."""

import hashlib
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import msgspec

from recsys.declarations.checkpoint import Checkpoint, NoRecountError, Rows
from recsys.settings import Settings
from recsys.store import Store, clearing, fence, locks
from recsys.store.jobs import JobRecord

#: A job's results by key, in a form that can be compared with a recount.
Values = Mapping[tuple[Any, ...], object]


class Erasure(NamedTuple):
    """Users whose tombstone is logged, so that readers of the logs see tokens for their ids."""

    settings: Settings
    store: Store
    #: Each user's token.
    tokens: Mapping[str, str]


class Job(JobRecord, frozen=True):
    """A job's declaration. The defaults are right for any job; subclasses do better."""

    def forget(self, erasure: Erasure) -> None:
        """Remove the users' ids from the state. Called only if `holds_users`.

        The job writes nothing meanwhile, and has read nothing under the tokens yet. This may be
        called again after a crash, and must work on a full Redis (see `store.full`).
        """
        self.start_over(erasure)

    def start_over(self, erasure: Erasure) -> None:
        """Delete the state, so that the job reads the users' events again under their tokens."""
        if self.keys and fence.fingerprints(erasure.store, self.name):
            with locks.exclusive(erasure.settings, "erasures/clearing"):
                clearing.clear(erasure.store, [self], preempt=True)

    #: Whether it keeps personal history, which a merge moves. Figures count ids as logged.
    follows_merges: ClassVar[bool] = False

    def merge(self, store: Store, users: Mapping[str, str]) -> None:
        """Move each guest's state to their user. The job may write meanwhile."""

    def upgrade(self, store: Store) -> None:
        """Convert state of 0.1.0 that is kept, as it cannot be filled anew. It may be repeated."""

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
