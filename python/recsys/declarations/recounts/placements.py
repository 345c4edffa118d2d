"""The jobs `conversions` and `shows`."""

import time
from collections.abc import Collection, Iterator
from typing import Any

from recsys.analytics.joins.joined_logs import ATTRIBUTIONS, CREDITED_PURCHASES
from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.events.actions import vocabulary
from recsys.experiments.assignment import arms_of
from recsys.experiments.sums import REVENUE_UNITS, place
from recsys.logs.inputs import EVENTS
from recsys.store import Store, conversions, shows
from recsys.store.constants import CONVERSION_BASKETS, CONVERSION_DAYS

_DAY = 86400


def stored_conversions(store: Store) -> Rows:
    """The arms' totals, and each user's state. An erasure moves a user to another bucket."""

    def rows() -> Iterator[tuple[Any, ...]]:
        for arm in conversions.arms(store):
            yield "listed", None, ",".join(arm), 1.0
            for part, sums in conversions.sums(store, *arm)._asdict().items():
                yield part, None, ",".join(arm), float(sums.sum())
        for user, periods, baskets in conversions.users(store):
            for name, period in periods.items():
                for part, value in zip(("start", "end", "purchases"), period, strict=True):
                    yield part, user, name, float(value)
            yield "spent", user, None, float(sum(amount for _, _, amount in baskets))

    return Rows("part TEXT, digest BIGINT, arm TEXT, value DOUBLE", rows())


def recount_conversions(checkpoint: Checkpoint) -> str:
    """A user's own state is compared only if none of it can have expired."""
    database, kept = checkpoint.database, (CONVERSION_DAYS - 2) * _DAY
    checkpoint.load_applied("shown", ATTRIBUTIONS)
    checkpoint.load_applied("sold", CREDITED_PURCHASES)
    database.execute("DELETE FROM shown WHERE variant IS NULL OR weight < 0")
    variants = checkpoint.stream("SELECT DISTINCT variant FROM shown")
    arms = ((each, ",".join(arm)) for (each,) in variants for arm in arms_of(each).items())
    checkpoint.load_rows("arms", Rows("variant TEXT, arm TEXT", arms))
    users = checkpoint.stream(
        f"""SELECT user, min(time), max(time), sum(sale) > {CONVERSION_BASKETS} FROM (
        SELECT user, time, 0 AS sale FROM shown UNION ALL SELECT user, time, 1 FROM sold)
        GROUP BY user"""
    )
    since = time.time() - kept
    facts = (
        (user, place(user).digest, first > since and not many, many or last - first > kept)
        for user, first, last, many in users
    )
    checkpoint.load_rows("people", Rows("user TEXT, digest BIGINT, whole BOOL, cut BOOL", facts))
    if database.execute("FROM people SEMI JOIN shown USING (user) WHERE cut LIMIT 1").fetchall():
        checkpoint.excuses.append("the state of some users may have expired before they came back")
    spent = f"coalesce(sum(weight * round_even(amount * {REVENUE_UNITS}, 0)), 0)::DOUBLE"
    database.execute(
        f"""CREATE TABLE members AS
        SELECT p.*, coalesce(sum(weight), 0)::DOUBLE AS purchases, {spent} AS revenue
        FROM (
            SELECT user, arm, min(time) AS start, (floor(max(time) / {_DAY}) + 8) * {_DAY} AS "end"
            FROM shown JOIN arms USING (variant) GROUP BY ALL
        ) p LEFT JOIN sold s ON p.user = s.user AND s.time >= start AND s.time < "end"
        GROUP BY ALL"""
    )
    return f"""SELECT part, arm, digest, if(whole, n, NULL) AS least, if(whole, n, NULL) AS most
        FROM (UNPIVOT (
            SELECT arm, true AS whole, 1::DOUBLE AS listed, count(*)::DOUBLE AS users,
                (count(*) FILTER (purchases > 0))::DOUBLE AS buyers, sum(revenue) AS revenue
            FROM members GROUP BY arm
            UNION ALL BY NAME
            SELECT arm, digest, whole, start, "end", purchases FROM members JOIN people USING (user)
            UNION ALL BY NAME
            SELECT digest, whole, {spent} AS spent
            FROM people LEFT JOIN sold USING (user) GROUP BY digest, whole
        ) ON COLUMNS(* EXCLUDE (arm, digest, whole)) INTO NAME part VALUE n)"""


def stored_shows(store: Store) -> Rows:
    return Rows("user TEXT, member TEXT, value INT", ((*each, 1) for each in shows.every(store)))


def recount_shows(checkpoint: Checkpoint, capped: Collection[str]) -> str:
    """Each show must be in the log, and each of the last 23 hours must be kept."""
    now, exposures = time.time(), vocabulary(checkpoint.settings).exposures

    def rows() -> Iterator[tuple[Any, ...]]:
        for events in checkpoint.applied(EVENTS):
            shown = events.only(exposures)
            shown = shown.where(shown.time > now - 2 * shows.SECONDS)
            shown = shown.where(shown.placement)
            erased = checkpoint.erased(shown.user)
            for each in shown:
                recent = each.time > now - shows.SECONDS + 3600
                due = recent and each.placement in capped and each.user not in erased
                yield each.user, shows.member(each), each.placement, each.time, due

    columns = "user TEXT, member TEXT, placement TEXT, time DOUBLE, due BOOL"
    checkpoint.load_rows("shown", Rows(columns, rows()))
    if checkpoint.database.execute(
        """SELECT 1 FROM shown LEFT JOIN stored USING (user, member) WHERE due GROUP BY placement
        HAVING min(time) < coalesce(min(time) FILTER (value = 1), 'inf'::DOUBLE)"""
    ).fetchall():
        checkpoint.excuses.append("a placement may have been given max_shows within the last day")
    return f"""SELECT user, member, 1 AS most,
        (bool_or(due) AND count(*) OVER (PARTITION BY user) <= {shows.MOST})::INT AS least
        FROM shown GROUP BY user, member"""
