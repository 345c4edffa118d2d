"""Figures by day, of placements and of one item."""

import time
from datetime import date, timedelta
from typing import Any

from recsys.analytics.figures import view_rows
from recsys.analytics.placements import PLACEMENTS
from recsys.events.actions import vocabulary
from recsys.settings import Settings
from recsys.store import Store, popular, trends

#: The jobs that keep a placement's figures current.
PLACEMENT_JOBS = ("attribution", "credited_purchases", "placements")


def last_days(settings: Settings, count: int) -> dict[int, date]:
    """Local days by their numbers, up to today."""
    today = popular.day_of(time.time(), settings.zone)
    numbers = range(today - count + 1, today + 1)
    return {number: date(1970, 1, 1) + timedelta(number) for number in numbers}


def of_placements(settings: Settings, store: Store, days: int) -> dict[str, dict[str, list[Any]]]:
    """For each placement with figures in these days, each measure by day."""
    places = {day: place for place, day in enumerate(last_days(settings, days).values())}
    found: dict[str, dict[str, list[Any]]] = {}
    for row in view_rows(settings, store, PLACEMENTS.name).rows:
        if (place := places.get(row["period"].date())) is not None:
            series = found.setdefault(row["placement"], {})
            for name in PLACEMENTS.measures:
                series.setdefault(name, [0] * days)[place] = float(row[name])
    return found


def of_item(settings: Settings, store: Store, id: str, days: int) -> dict[str, list[int]]:
    """Each action that the item had in these days, and its count by day."""
    known = vocabulary(settings)
    actions = [*dict.fromkeys([*known.weights, *known.ratings])]
    actions += trends.unknown_actions(store, known)
    by_day = popular.item_counts(store, id, actions, last_days(settings, days))
    by_action = zip(actions, zip(*by_day, strict=True), strict=True)
    return {action: list(counts) for action, counts in by_action if any(counts)}
