"""The joined log `credited_purchases`, and from it the figures of placements and of arms."""

from functools import partial

import bytewax.operators as op

from recsys import stream
from recsys.analytics.joins import purchases
from recsys.analytics.joins.joined_logs import (
    ATTRIBUTED_LISTS,
    CREDITED_PURCHASES,
    PLACEMENT_CLICKS,
)
from recsys.analytics.placements import PLACEMENTS, PURCHASES, placement_rows
from recsys.declarations.placements import CONVERSIONS, figures_job
from recsys.logs.control import ControlLog
from recsys.stream import conversions


def add_jobs(wiring: stream.Wiring) -> None:
    settings, control = wiring.settings, ControlLog(wiring.settings)
    events, clicks = wiring.read(stream.EVENTS), wiring.read(PLACEMENT_CLICKS)
    sides = op.merge(
        "credit_sides",
        stream.transform("credit_events", events, partial(purchases.from_events, control)),
        stream.transform("credit_clicks", clicks, partial(purchases.from_clicks, control)),
    )
    stream.join("credit", sides, purchases.PURCHASE_JOIN)

    shown, sold = wiring.read(ATTRIBUTED_LISTS), wiring.read(CREDITED_PURCHASES)
    rows = stream.transform("placement_rows", op.merge("outcomes", shown, sold), placement_rows)
    stream.summarise("placements", rows, [PLACEMENTS], figures_job("placements", settings))
    stream.summarise("purchases", sold, [PURCHASES], figures_job("purchases", settings))

    writes = op.merge(
        "conversion_writes",
        stream.transform("exposed", stream.whole("exposed_rows", shown), conversions.exposed),
        stream.transform("bought", stream.whole("bought_rows", sold), conversions.bought),
    )
    stream.write("conversions", writes, CONVERSIONS)


flow = stream.dataflow("revenue", add_jobs)
