"""The joined log `attributions`: each item shown, and whether it was clicked."""

from functools import partial

from bytewax.dataflow import Dataflow, Stream

from dataflows.experiments import experiments
from recsys import stream
from recsys.analytics.joins.built_in import CLICK_JOIN, CLICK_JOIN_COLUMNS, exposures_and_clicks
from recsys.events.actions import vocabulary
from recsys.stream.process import settings_or_exit


def attribution(events: Stream[stream.Batch[stream.Events]]) -> None:
    rows = stream.whole("attribution_rows", stream.table("shown", events, CLICK_JOIN_COLUMNS))
    sides = partial(exposures_and_clicks, vocabulary=vocabulary(settings_or_exit()))
    stream.join("attribution", stream.transform("clicks", rows, sides), CLICK_JOIN)


flow = Dataflow("recsys_attribution")
attribution(stream.read("events", flow, stream.EVENTS))
experiments(stream.read("attributions", flow, stream.ATTRIBUTIONS))
