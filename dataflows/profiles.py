"""Each user's recent history and imported tag interests. Other interests follow from history."""

from recsys import stream
from recsys.declarations.ranking import profiles_job
from recsys.events.actions import vocabulary
from recsys.logs.control import ControlLog
from recsys.store import profiles


def add_jobs(wiring: stream.Wiring) -> None:
    events, exposures = wiring.read(stream.EVENTS), vocabulary(wiring.settings).exposures
    actions = stream.transform("profile_actions", events, lambda rows: rows.without(exposures))
    control = ControlLog(wiring.settings)
    rows = stream.fold(
        "profile_rows",
        actions,
        profiles.Additions,
        profiles.add,
        lambda additions: profiles.writes(additions, control.merges().users),
    )
    stream.write("profiles", rows, profiles_job(wiring.settings))


flow = stream.dataflow("profiles", add_jobs)
