"""Generated logs with long-tailed users and items."""

import numpy as np


def _long_tail(random, size, count):
    shares = 1 / (np.arange(size) + size / 500)
    return random.choice(size, count, p=shares / shares.sum())


def ratings(users, items, count):
    """Distinct (user, item, rating): half stars from a noisy rank-8 model."""
    random = np.random.default_rng(0)
    pairs = np.unique(_long_tail(random, users, count) * items + _long_tail(random, items, count))
    user, item = np.divmod(random.permutation(pairs), items)
    tastes, traits = (random.normal(0, 0.5, (size, 8)) for size in (users, items))
    stars = 3.5 + (tastes[user] * traits[item]).sum(axis=1) + random.normal(0, 0.5, len(user))
    return user, item, np.clip(np.round(stars * 2) / 2, 0.5, 5)


def clicks(users, items, each, topics=200):
    """(user, item), with every user and item in it. A user clicks mostly in three topics."""
    random = np.random.default_rng(0)
    user = np.repeat(np.arange(users), each)
    favourites = random.integers(topics, size=(users, 3))
    topic = favourites[user, random.integers(3, size=len(user))]
    item = _long_tail(random, items // topics, len(user)) * topics + topic
    item[: items * each : each] = np.arange(items)
    return user, item
