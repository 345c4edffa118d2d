"""Each user's recent history and imported tag interests. Other interests follow from history."""

from bytewax.dataflow import Dataflow, Stream

from recsys import stream
from recsys.store import profiles as stored


def profiles(events: Stream[stream.Batch[stream.Events]]) -> None:
    actions = stream.transform("profile_actions", events, lambda rows: rows.without({"exposure"}))
    rows = stream.fold("profile_rows", actions, stored.Additions, stored.add, stored.writes)
    stream.write("profiles", rows, job="profiles")


flow = Dataflow("recsys_profiles")
profiles(stream.read("events", flow, stream.EVENTS))
