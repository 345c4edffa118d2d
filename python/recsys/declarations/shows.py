"""The job `shows`: what placements with `max_shows` have shown each user lately."""

from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.declarations.job import Erasure, Job, fingerprint
from recsys.declarations.recounts.placements import recount_shows, stored_shows
from recsys.settings import Settings
from recsys.store import Store, shows


class ShowsJob(Job, frozen=True):
    def forget(self, erasure: Erasure) -> None:
        shows.forget(erasure.store, erasure.tokens)

    def stored(self, settings: Settings, store: Store) -> Rows:
        return stored_shows(store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return recount_shows(checkpoint, capped_placements(checkpoint.settings))


#: The placements are not in the fingerprint: to fill the job anew, the dataflow would read all
#: history for the sake of one day. A placement's count starts when it is given `max_shows`.
SHOWS = ShowsJob("shows", ("recsys:shows:*",), fingerprint(1), built_in=True)


def capped_placements(settings: Settings) -> set[str]:
    """Those with `max_shows`, in their own settings or in an arm's."""
    arms = [arm for experiment in settings.experiments.values() for arm in experiment.values()]
    return {
        name
        for name, placement in settings.placements.items()
        if placement.max_shows or any(arm.placements.get(name, {}).get("max_shows") for arm in arms)
    }


def jobs(settings: Settings) -> list[Job]:
    return [SHOWS]
