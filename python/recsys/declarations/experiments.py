"""The job `experiments`: the sums of each arm of each experiment."""

from recsys.declarations.job import Erasure, Job
from recsys.settings import Settings
from recsys.store import arms
from recsys.store.keys import operations


class ExperimentsJob(Job, frozen=True):
    def forget(self, erasure: Erasure) -> None:
        arms.forget(erasure.store, erasure.user)


EXPERIMENTS = ExperimentsJob("experiments", (operations.ARMS.name, "recsys:arm:*"), built_in=True)


def jobs(settings: Settings) -> list[Job]:
    return [EXPERIMENTS]
