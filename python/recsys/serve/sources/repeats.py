"""The user's own items, by how often and how lately. Only for requests that allow seen items."""

from itertools import compress

import numpy as np

from recsys.events.actions import PURCHASES
from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates, Signal, from_table
from recsys.serve.state.item_rows import Numbers
from recsys.serve.state.popularity import HALF_LIVES

SIGNALS = {
    "bought_often": Signal(during=2.5, arriving=2.5, cart=0.5, floor=0.1),
    "bought_lately": Signal(during=1.0, arriving=1.0, cart=0.1, floor=0.1),
    # Any other like, such as playing or viewing.
    "used_often": Signal(during=0.2, arriving=0.2),
    "used_lately": Signal(during=0.2, arriving=0.2),
    # For an item that they bought: 1, and how well it has sold in the last week or so.
    "bought_before": Signal(during=0.2, arriving=0.2, cart=0),
    "bought_and_selling": Signal(during=0.3, arriving=0.3, cart=0),
}
#: "Often" halves after a year, in seconds. "Lately" keeps this share for each later order or use.
_HALF_LIFE, _FADE = 365 * 86400, 0.8
_RECALLED = 100
_WEEK = HALF_LIVES.index("7d")


def recall(context: RequestContext, weights: Numbers) -> Candidates | None:
    user = context.user
    if context.request.seen_rule == "hide":
        return None
    names, values = [a.action for a in user.actions], [a.value for a in user.actions]
    scales = model.info.scales if (model := context.state.model) else None
    likes = compress(user.actions, user.vocabulary.are_likes(names, values, scales))
    # Two lines of one order with the same item count once.
    if not (events := dict.fromkeys((a.item, a.time, a.action in PURCHASES) for a in likes)):
        return None
    ids, when, bought = zip(*events, strict=True)
    rows, places = np.unique(context.state.items.find(ids), return_inverse=True)
    times, table = np.array(when), np.zeros((len(rows), len(SIGNALS)))
    for column, chosen in ((0, np.array(bought)), (2, ~np.array(bought))):
        ages = user.last_time - times[chosen]
        _, later = np.unique(ages, return_inverse=True)
        table[:, column] = np.bincount(places[chosen], np.exp2(-ages / _HALF_LIFE), len(rows))
        table[:, column + 1] = np.bincount(places[chosen], _FADE**later, len(rows))
    table[:, 5] = np.exp2(context.state.baskets.orders.logs(rows)[:, _WEEK]) * (table[:, 0] > 0)
    np.log1p(table, out=table)
    table[:, 4] = table[:, 0] > 0
    return from_table(context, rows, table, weights, _RECALLED)
