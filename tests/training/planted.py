"""Generated logs with a known answer: each user likes the items of one topic."""

import numpy as np

from recsys.algorithms.interactions import from_columns
from recsys.events.actions import BUILT_IN
from recsys.events.items import Item

TOPICS, ITEMS_A_TOPIC, USERS = 4, 20, 160


def topic(id):
    return int(id[1:]) % TOPICS


def catalogue():
    ids = [f"i{number}" for number in range(TOPICS * ITEMS_A_TOPIC)]
    return [Item(id, 0, tags=("all", f"topic {topic(id)}", f"about {id}")) for id in ids]


def rows(top=5, bad=20):
    """(user, item, time, action, value). Each user rates more of the other topics, but badly."""
    random, ids = np.random.default_rng(0), [item.id for item in catalogue()]
    rated = []
    for user in (f"u{number}" for number in range(USERS)):
        own = [id for id in ids if topic(id) == topic(user)]
        others = [id for id in ids if id not in own]
        rated += [(user, str(id), top) for id in random.choice(own, 10, replace=False)]
        rated += [(user, str(id), top / 5) for id in random.choice(others, bad, replace=False)]
    times = (1_700_000_000 + random.permutation(len(rated))).tolist()
    return [(u, i, time, "rate", value) for (u, i, value), time in zip(rated, times, strict=True)]


def interactions(events):
    return from_columns(*map(list, zip(*events, strict=True)))


def strength(model, action, value):
    """What `Model.fold_in` takes for an event."""
    if model.info.kind == "als-explicit":
        return model.rating(action, value)
    return BUILT_IN.weight(action, value, model.info.scales)
