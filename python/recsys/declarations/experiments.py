"""The job `experiments`: the sums of each arm of each experiment."""

from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.declarations.job import Erasure, Job
from recsys.declarations.recounts import experiments
from recsys.settings import Settings
from recsys.store import Store, arms
from recsys.store.keys import operations


class ExperimentsJob(Job, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Rows:
        return experiments.stored(store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return experiments.recount(checkpoint)

    def forget(self, erasure: Erasure) -> None:
        if not arms.forget(erasure.store, erasure.tokens):
            self.start_over(erasure)


EXPERIMENTS = ExperimentsJob("experiments", (operations.ARMS.name, "recsys:arm:*"), built_in=True)


def jobs(settings: Settings) -> list[Job]:
    return [EXPERIMENTS]
