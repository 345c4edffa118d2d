"""The jobs whose state ranking reads: `profiles`, `trends` and `catalogue`."""

from recsys.declarations.job import Erasure, Job, fingerprint
from recsys.events import actions
from recsys.settings import Settings
from recsys.store import profiles, trends
from recsys.store.keys import ranking as keys


class ProfilesJob(Job, frozen=True):
    def forget(self, erasure: Erasure) -> None:
        profiles.forget(erasure.store, erasure.user)


class TrendsJob(Job, frozen=True):
    def forget(self, erasure: Erasure) -> None:
        trends.forget(erasure.store, erasure.user)


def profiles_job(settings: Settings) -> Job:
    digest = fingerprint(actions.vocabulary(settings).exposures)
    return ProfilesJob(
        "profiles", (keys.profile_name("") + "*",), digest, built_in=True, required=True
    )


def trends_job(settings: Settings) -> Job:
    vocabulary = actions.vocabulary(settings)
    digest = fingerprint({name: weight > 0 for name, weight in vocabulary.weights.items()})
    return TrendsJob("trends", ("recsys:trends:*",), digest, built_in=True)


#: Keys that are named in full are deleted in one step, so the epoch cannot outlive the items.
CATALOGUE = Job(
    "catalogue", tuple(key.name for key in keys.CATALOGUE), built_in=True, holds_users=False
)


def jobs(settings: Settings) -> list[Job]:
    return [profiles_job(settings), trends_job(settings), CATALOGUE]
