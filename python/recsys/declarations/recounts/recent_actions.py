"""Profiles and trends. Both keep actions, and are compared by the latest time of each.

A time that was in the future when the job read it was cut back, by FUTURE_SECONDS at most.
"""

import math
import time
from collections.abc import Iterator
from typing import Any

from recsys.declarations.checkpoint import Checkpoint, NotCheckedError, Rows
from recsys.events.actions import vocabulary
from recsys.events.columns import Events
from recsys.events.records import ERASED
from recsys.events.times import FUTURE_SECONDS
from recsys.store import Store, inspection, trends
from recsys.store.constants import PROFILE_ITEMS, PROFILE_SECONDS

#: Of a profile that has been cut to size, only so many of the newest actions must be there.
_NEWEST = 100


def stored_profiles(store: Store) -> Rows:
    rows = (
        (user, each.item, each.action, each.value, each.time)
        for user, actions in inspection.all_profiles(store)
        for each in actions
    )
    return Rows("user TEXT, item TEXT, action TEXT, rating DOUBLE, value DOUBLE", rows)


def recount_profiles(checkpoint: Checkpoint) -> str:
    """The job has gone on writing, so a profile may also hold events past the cursor."""
    exposures = vocabulary(checkpoint.settings).exposures
    columns = ["user", "item", "action", "value", "time"]
    checkpoint.load_events(columns, lambda events: events.without(exposures), later=True)
    merged = Rows("user TEXT, owner TEXT", checkpoint.control.merges().users.items())
    checkpoint.load_rows("merged", merged)
    expired = time.time() - PROFILE_SECONDS + 86400
    kept_since = -math.inf if checkpoint.progress.started > expired else expired
    # Cutting a profile may keep just one row of an item and action, and writes 14 digits.
    rating = "printf('%.14g', {})::DOUBLE".format
    checkpoint.database.execute(f"UPDATE stored SET rating = {rating('rating')}")
    return f"""SELECT user, item, action, rating, most,
        if(NOT erased AND applied > '{kept_since}'::DOUBLE
            AND count(*) OVER (PARTITION BY user, item, action) = 1
            AND (count(*) OVER (PARTITION BY user) <= {PROFILE_ITEMS}
                OR row_number() OVER (PARTITION BY user ORDER BY most DESC) <= {_NEWEST}),
            applied - {FUTURE_SECONDS}, NULL) AS least
        FROM (
            SELECT coalesce(owner, user) AS user, item, action, {rating("value")} AS rating,
                max(time) + 0.001 AS most, max(time) FILTER (applied) AS applied,
                bool_or(erased) AS erased
            FROM events LEFT JOIN merged USING (user) WHERE NOT starts_with(user, '{ERASED}')
            GROUP BY ALL)"""


def stored_trends(store: Store) -> Rows:
    """The window, and with no user the time up to which actions may have left it."""

    def rows() -> Iterator[tuple[Any, ...]]:
        actions, end = trends.window(store)
        ages, sealed = inspection.trend_ages(store)
        whole = len(ages) == sealed == min(end.segment, trends.SEGMENTS)
        if not whole or len(actions.users) > end.total:
            raise NotCheckedError("its segments do not add up")
        yield None, None, None, ages[0] if end.segment > sealed else -math.inf
        yield from zip(actions.users, actions.items, actions.channels, actions.times, strict=True)

    return Rows("user TEXT, item TEXT, channel TEXT, value DOUBLE", rows())


def recount_trends(checkpoint: Checkpoint) -> str:
    """A span adds only the first of a user's actions on an item, so any of their times will do."""
    words = vocabulary(checkpoint.settings)

    def likes(events: Events) -> Events:
        return trends.likes_and_ratings(words, events.without(words.passive))

    checkpoint.load_events(["user", "item", "channel", "time"], likes)
    return f"""SELECT user, item, channel, max(time) AS most, min(time) - {FUTURE_SECONDS} AS since,
            if(NOT bool_or(erased) AND since > (SELECT value FROM stored WHERE user IS NULL),
                since, NULL) AS least
        FROM events WHERE NOT starts_with(user, '{ERASED}') GROUP BY user, item, channel
        UNION ALL BY NAME SELECT NULL::TEXT AS user"""
