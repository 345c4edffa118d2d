"""The sums of the experiments' arms, from the log `attributions`."""

import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from recsys.analytics.joins.joined_logs import ATTRIBUTIONS
from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.experiments.assignment import arms_of
from recsys.experiments.sums import BUCKETS, place
from recsys.store import Store, arms, inspection
from recsys.store.constants import ARM_USERS_SECONDS


def stored(store: Store) -> Rows:
    def rows() -> Iterator[tuple[Any, ...]]:
        for experiment, found in arms.sums(store).items():
            for arm, sums in found.items():
                digests, score = inspection.arm_members(store, experiment, arm)
                totals = {"users": sums.users, "digests": digests, "score": int(score)}
                for name, buckets in (("shown", sums.shown), ("clicked", sums.clicked)):
                    totals[name] = int(buckets.sum())
                    for bucket in np.flatnonzero(buckets).tolist():
                        yield experiment, arm, name, bucket, int(buckets[bucket])
                yield from ((experiment, arm, name, None, n) for name, n in totals.items() if n)

    return Rows("experiment TEXT, arm TEXT, measure TEXT, bucket INTEGER, value BIGINT", rows())


def recount(checkpoint: Checkpoint) -> str:
    """The totals are exact. An erased user's part stays in the bucket of an id that is gone."""
    checkpoint.load_applied("log", ATTRIBUTIONS)
    by_user = checkpoint.stream(
        """SELECT variant, user, sum(weight), sum(weight * clicked::INT), count(*) FROM log
        WHERE variant <> '' GROUP BY ALL"""
    )
    erased = checkpoint.erased if checkpoint.control.revision() else lambda users: set()
    rows = (
        (*arm, user, place(user).bucket, bool(erased([user])), *sums)
        for variant, user, *sums in by_user
        for arm in arms_of(variant).items()
    )
    columns = "experiment TEXT, arm TEXT, user TEXT, bucket INTEGER, erased BOOLEAN"
    checkpoint.load_rows("users", Rows(f"{columns}, shown INT, clicked INT, rows INT", rows))
    # An idle arm forgets its users, and so may count them again.
    young = checkpoint.progress.started > time.time() - ARM_USERS_SECONDS + 86400
    return f"""WITH arms AS (
            SELECT experiment, arm, sum(shown) AS shown, sum(clicked) AS clicked,
                count(DISTINCT user) FILTER (shown > 0 AND NOT erased) AS sure,
                count(DISTINCT user) + count(DISTINCT user) FILTER (erased) AS possible,
                coalesce(sum(rows) FILTER (erased), 0) AS slack
            FROM users GROUP BY experiment, arm
            -- Past that many arms, only the busiest are read.
            QUALIFY count(*) OVER () <= {arms.MOST_ARMS}
                OR (experiment, arm) IN (SELECT (experiment, arm) FROM stored)),
        buckets AS (
            SELECT experiment, arm, bucket, sum(shown) AS shown, sum(clicked) AS clicked
            FROM users WHERE NOT erased GROUP BY ALL)
        SELECT experiment, arm, NULL AS bucket,
            unnest(['shown', 'score', 'clicked', 'users', 'digests']) AS measure,
            unnest([shown, shown, clicked, sure, if({young}, sure, 0)]) AS least,
            unnest([shown, shown, clicked, if({young}, possible, NULL), possible]) AS most
        FROM arms
        UNION ALL
        SELECT experiment, arm, bucket, measure, total - slack, total + slack FROM (
            SELECT experiment, arm, bucket, slack, unnest(['shown', 'clicked']) AS measure,
                unnest([coalesce(b.shown, 0), coalesce(b.clicked, 0)]) AS total
            FROM (FROM arms, range({BUCKETS}) numbers(bucket))
                LEFT JOIN buckets b USING (experiment, arm, bucket))
        WHERE total <> 0 OR slack > 0"""
