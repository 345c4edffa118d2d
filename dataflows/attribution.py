"""The joined log `attributions`: each item shown, and whether it was clicked."""

from functools import partial

from dataflows import experiments
from recsys import stream
from recsys.analytics.joins.built_in import CLICK_JOIN, CLICK_JOIN_COLUMNS, exposures_and_clicks
from recsys.events.actions import vocabulary


def add_jobs(wiring: stream.Wiring) -> None:
    events = stream.deduplicate("shown_once", wiring.read(stream.EVENTS))
    shown = stream.transform("shown", events, lambda rows: rows.folded().lists(CLICK_JOIN_COLUMNS))
    sides = partial(exposures_and_clicks, vocabulary=vocabulary(wiring.settings))
    rows = stream.transform("clicks", stream.whole("attribution_rows", shown), sides)
    stream.join("attribution", rows, CLICK_JOIN)


flow = stream.dataflow("attribution", add_jobs, experiments.add_jobs)
