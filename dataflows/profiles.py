"""Each user's recent history and imported tag interests. Other interests follow from history."""

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.events.actions import vocabulary
from recsys.store import profiles as stored
from recsys.stream.process import settings_or_exit


def profiles(events: Stream[stream.Batch[stream.Events]]) -> None:
    exposures = vocabulary(settings_or_exit()).exposures
    actions = stream.transform("profile_actions", events, lambda rows: rows.without(exposures))
    rows = stream.fold("profile_rows", actions, stored.Additions, stored.add, stored.writes)
    stream.write("profiles", rows, job="profiles")


flow = Dataflow("recsys_profiles")
profiles(stream.read("events", flow, stream.EVENTS))
