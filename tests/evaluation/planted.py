"""Generated logs in which one known thing decides what users do."""

import numpy as np
import pyarrow as pa

from recsys.events.records import Event
from tests.support.shop import LONG_AGO


def tastes(count, seed=0, start=0, shift=0):
    """Each user sticks to one of ten groups of items. `shift` deals the items out differently."""
    random = np.random.default_rng(seed)
    users, within = random.integers(count // 15, size=count), random.integers(40, size=count)
    items = (users + shift * (within % 10)) % 10 * 40 + within
    return _events(users + 10**6 * shift, items, start + np.arange(count) * 300)


def chains(count):
    """Visits of three items, where the first fixes the others."""
    first = np.random.default_rng(0).integers(300, size=count // 3).repeat(3)
    places = np.arange(len(first))
    return _events(places // 3, (first + places % 3 * 7) % 300, places * 300)


def fashions(count):
    """Everyone reads one of the eight newest items, and a new one appears every ten minutes."""
    places = np.arange(count)
    items = places // 60 + np.random.default_rng(0).integers(8, size=count)
    return _events(places, items, places * 10)


def shop(orders):
    """Each order is four items of one of 30 ranges, mostly the range that its customer favours."""
    random, events = np.random.default_rng(0), []
    for order in range(orders):
        user = random.integers(80)
        group = user % 30 if random.random() < 0.7 else random.integers(30)
        items = [f"i{group * 8 + each}" for each in random.choice(8, 4, replace=False)]
        time = float(LONG_AGO + order * 7200)
        events += [Event(f"u{user}", item, time, "purchase", order_id=str(order)) for item in items]
    return events


def table(events):
    types = {"user": pa.string(), "item": pa.string(), "time": pa.float64()}
    types |= {"action": pa.string(), "value": pa.float64(), "order_id": pa.string()}
    return pa.table(
        {name: pa.array([getattr(e, name) for e in events], t) for name, t in types.items()}
    )


def _events(users, items, times):
    rows = zip(users.tolist(), items.tolist(), times.tolist(), strict=True)
    return [Event(f"u{user}", f"i{item}", float(LONG_AGO + time)) for user, item, time in rows]
