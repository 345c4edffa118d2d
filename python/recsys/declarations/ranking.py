"""The jobs whose state ranking reads: `profiles`, `trends` and `catalogue`."""

from collections.abc import Mapping
from typing import ClassVar

from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.declarations.job import Erasure, Job, fingerprint
from recsys.declarations.recounts import items, recent_actions
from recsys.events import actions
from recsys.settings import Settings
from recsys.store import Store, profiles, trends
from recsys.store.keys import ranking as keys


class ProfilesJob(Job, frozen=True):
    #: Reading millions of profiles takes too long for a pause.
    read_at_rest: ClassVar[bool] = False

    def stored(self, settings: Settings, store: Store) -> Rows:
        return recent_actions.stored_profiles(store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return recent_actions.recount_profiles(checkpoint)

    def forget(self, erasure: Erasure) -> None:
        profiles.forget(erasure.store, erasure.tokens)

    follows_merges: ClassVar[bool] = True

    def merge(self, store: Store, users: Mapping[str, str]) -> None:
        profiles.merge(store, users)


class TrendsJob(Job, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Rows:
        return recent_actions.stored_trends(store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return recent_actions.recount_trends(checkpoint)

    def forget(self, erasure: Erasure) -> None:
        trends.forget(erasure.store, erasure.tokens.keys())


class CatalogueJob(Job, frozen=True):
    read_at_rest: ClassVar[bool] = False

    def stored(self, settings: Settings, store: Store) -> Rows:
        return items.stored_catalogue(store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return items.recount_catalogue(checkpoint)


def profiles_job(settings: Settings) -> Job:
    digest = fingerprint(actions.vocabulary(settings).exposures)
    return ProfilesJob(
        "profiles", (keys.profile_name("") + "*",), digest, built_in=True, required=True
    )


def trends_job(settings: Settings) -> Job:
    vocabulary = actions.vocabulary(settings)
    likes = {name: weight > 0 for name, weight in vocabulary.weights.items()}
    digest = fingerprint(likes, actions.PURCHASES, vocabulary.ratings)
    return TrendsJob("trends", ("recsys:trends:*",), digest, built_in=True)


#: Keys that are named in full are deleted in one step, so the epoch cannot outlive the items.
CATALOGUE = CatalogueJob(
    "catalogue", tuple(key.name for key in keys.CATALOGUE), built_in=True, holds_users=False
)


def jobs(settings: Settings) -> list[Job]:
    return [profiles_job(settings), trends_job(settings), CATALOGUE]
