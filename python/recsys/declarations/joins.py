"""Jobs that join: pending records in Redis, and a joined log in the archive."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import ClassVar

from recsys.analytics.joins import format_1, joined_logs
from recsys.analytics.joins.built_in import CLICK_JOIN
from recsys.analytics.joins.definition import Join, shard_of_key
from recsys.analytics.joins.purchases import PURCHASE_JOIN
from recsys.declarations import guest_clicks
from recsys.declarations.checkpoint import Checkpoint, NoRecountError, Rows
from recsys.declarations.job import Erasure, Job, fingerprint
from recsys.declarations.recounts.joins import RECOUNTS, stored
from recsys.errors import UnavailableError
from recsys.events import actions
from recsys.settings import Settings
from recsys.store import Store, joins
from recsys.store.fence import Commit, Fence


class JoinJob(Job, frozen=True):
    def forget(self, erasure: Erasure) -> None:
        """Rename the pending records, so that the users' events still to be read find partners."""
        settings, store, tokens = erasure
        by_user = {join.name: join for join in joined_logs.JOINS if join.key[0] == "user"}
        if self.name in by_user:
            joins.rename(store, self.name, tokens, partial(shard_of_key, shards=len(store.tags)))
            with suppress(UnavailableError):  # The eraser relays too, and waits for the archive.
                joined_logs.relay(by_user[self.name], settings, store)
        else:
            self.start_over(erasure)

    def upgrade(self, store: Store) -> None:
        if self.name == CLICK_JOIN.name:
            format_1.upgrade_pending(CLICK_JOIN, store)

    def discard_files(self, settings: Settings) -> None:
        joined_logs.discard(self.name, settings)

    def stored(self, settings: Settings, store: Store) -> Rows:
        if self.name not in RECOUNTS:
            raise NoRecountError("it declares no recount")
        return stored(RECOUNTS[self.name][0], settings, store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return RECOUNTS[self.name][1](checkpoint)


class PurchasesJoinJob(JoinJob, frozen=True):
    follows_merges: ClassVar[bool] = True

    def merge(self, store: Store, users: Mapping[str, str]) -> None:
        if writes := guest_clicks.copy_writes(store, users):
            Fence(store, self.name, 0, fingerprint=self.fingerprint).apply(Commit(writes=writes))


def declare(join: Join, settings: Settings) -> JoinJob:
    columns = [(field.name, str(field.type)) for field in join.schema]
    shape = join.key, join.kept, join.from_right, join.flag, join.strict, join.listed, columns
    exposures = join is CLICK_JOIN and actions.vocabulary(settings).exposures
    return (PurchasesJoinJob if join is PURCHASE_JOIN else JoinJob)(
        join.name,
        keys=tuple(key.name for key in joins.keys(join.name)),
        fingerprint=fingerprint(shape, join.window(settings), join.lateness, exposures),
        built_in=any(join is each for each in joined_logs.JOINS),
        holds_users="user" in (*join.key, *join.kept),
    )


def jobs(settings: Settings) -> list[Job]:
    return [declare(join, settings) for join in joined_logs.JOINS]
