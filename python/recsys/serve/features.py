"""Features that only the ranking network reads, for the few candidates that it ranks."""

from itertools import takewhile
from math import log1p

import numpy as np

from recsys.serve.context import RequestContext
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.next_items import RECENT_ITEMS, VISIT
from recsys.serve.state.popularity import HALF_LIVES

#: Each feature of an item, with the source that is credited with its part of a score.
ITEM_FEATURES = {
    "age": "trending",  # Since anyone first acted on it.
    "age_gap": "trending",  # How far that is from the mean of the user's recent items.
    "popularity_gap": "trending",  # Likewise for its count of users.
    "new_since_last_action": "trending",
    "orders_7d": "trending",  # Decayed counts of its orders, a customer's repeats included.
    "orders_60d": "trending",
    "like_last": "embedding",  # The cosine with the user's last item.
    "like_nearest": "embedding",  # The greatest with any of their last ten, and the mean.
    "like_recent": "embedding",
}
#: These are the same for all the items of a list. Only the hidden layer can use them.
USER_FEATURES = ("history", "time_away", "in_visit", "visit_length", "mean_age", "mean_popularity")
FEATURES = (*ITEM_FEATURES, *USER_FEATURES)
_ORDERS = [HALF_LIVES.index("7d"), HALF_LIVES.index("60d")]


def features(context: RequestContext, rows: Rows) -> Numbers:
    """Shape (rows, len(FEATURES)). Counts and times are on log scales."""
    state, user, count = context.state, context.user, len(rows)
    recent, now = context.recent.rows[:RECENT_ITEMS], state.popularity.now
    both, columns = np.concatenate([rows, recent]), np.zeros((len(FEATURES), count))
    firsts = state.popularity.firsts.take(both)
    scales = np.log1p([np.maximum(now - firsts, 0) / 600, state.popularity.totals(both)])
    columns[0], means = scales[0, :count], [0.0, 0.0]
    if len(recent):
        mean = scales[:, count:].sum(axis=1, keepdims=True) / len(recent)
        columns[1:3], means = np.abs(scales[:, :count] - mean), mean.ravel().tolist()
        if state.embedding:
            cosines = state.embedding.cosines(recent, rows)
            columns[6], columns[7] = cosines[0], cosines.max(axis=0)
            columns[8] = cosines.sum(axis=0) / len(recent)
    columns[3] = firsts[:count] > user.last_time
    if len(state.baskets):
        columns[4:6] = np.log1p(np.exp2(state.baskets.orders.logs(rows).T[_ORDERS]))
    away = min(max(now - user.last_time, 0), 1e8) if user.actions else 0
    visit = sum(1 for _ in takewhile(lambda each: now - each.time < VISIT, user.actions[:50]))
    about_user = log1p(len(user.seen)), log1p(away / 60), visit > 0, log1p(visit), *means
    table: Numbers = columns.T
    table[:, len(ITEM_FEATURES) :] = about_user
    return table
