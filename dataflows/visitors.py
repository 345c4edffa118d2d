"""Distinct users who acted: on the whole site, by channel and by item, for each hour and day."""

from recsys import stream
from recsys.analytics.summaries import built_in
from recsys.declarations.summaries import visitors_job
from recsys.events.actions import vocabulary


def add_jobs(wiring: stream.Wiring) -> None:
    settings, passive = wiring.settings, vocabulary(wiring.settings).passive
    actions = stream.transform(
        "visits", wiring.read(stream.EVENTS), lambda rows: rows.without(passive)
    )
    rows = stream.table("visit_rows", actions, ["user", "channel", "item"])
    stream.summarise("visitors", rows, built_in.visitors(settings), visitors_job(settings))


flow = stream.dataflow("visitors", add_jobs)
