"""The buyers and the revenue of each arm of each experiment, by buckets of users.

A purchase counts for every arm whose `period` holds it. Each user's periods and purchases are kept
together, under a digest of their id, so either may arrive first.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from recsys.experiments.assignment import arms_of
from recsys.experiments.sums import BUCKETS, REVENUE_UNITS, Purchases, place
from recsys.store import full
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import placements as keys
from recsys.store.writes import Write

_DAY = 86400


def period(first: float, last: float) -> tuple[float, float]:
    """From a user's first exposure in an arm, until a week after the UTC day of their last."""
    return first, (last // _DAY + 8) * _DAY


def in_units(amount: Decimal) -> int:
    return round(amount * REVENUE_UNITS)


def exposing(rows: Iterable[tuple[str, str, float, float]]) -> list[Write]:
    """Rows of user, variant, and the times of their first and last exposure to it."""
    return _writes(
        "in_arms", [(u, _names(variant), *period(*times)) for u, variant, *times in rows]
    )


def buying(rows: Iterable[tuple[str, float, int, Decimal]]) -> list[Write]:
    """Rows of user, time, weight and amount."""
    baskets: defaultdict[str, dict[float, list[float]]] = defaultdict(dict)
    for user, time, weight, amount in rows:
        basket = baskets[user].setdefault(time, [time, 0, 0.0])
        basket[1] += weight
        basket[2] += weight * in_units(amount)
    return _writes("bought", [(user, [*each.values()]) for user, each in baskets.items()])


@lru_cache(maxsize=1024)
def _names(variant: str) -> list[str]:
    return [f"{experiment},{arm}" for experiment, arm in arms_of(variant).items()]


def _writes(op: str, rows: list[tuple[Any, ...]]) -> list[Write]:
    args: list[Any] = []
    routes = []
    for user, *values in rows:
        bucket, digest = place(user)
        routes.append(str(bucket))
        args += (keys.conversions_of(digest), routes[-1], *values)
    return [Write(op, [keys.CONVERSIONS], args, routes)]


@translate_errors()
def arms(store: Store) -> set[tuple[str, str]]:
    names = (name for key in store.names(keys.CONVERSIONS) for name in store.client.smembers(key))
    return {name.decode().partition(",")[::2] for name in names}


@translate_errors()
def sums(store: Store, experiment: str, arm: str) -> Purchases:
    batch = store.client.pipeline(transaction=False)
    for name in store.names(keys.CONVERSIONS):
        batch.hgetall(f"{name}:{experiment},{arm}")
    arrays = {kind: np.zeros(BUCKETS) for kind in b"ubr"}
    for fields in batch.execute():
        for field, value in fields.items():
            arrays[field[0]][int(field[1:])] = float(value)
    return Purchases(*arrays.values())


def users(store: Store) -> Iterator[tuple[int, dict[str, list[float]], list[list[float]]]]:
    """Each user's digest, periods and baskets, as conversions.lua describes them."""
    with translate_errors():
        for key in store.scan("recsys:conversions:*"):
            if keys.CONVERSIONS.name.encode() not in key and (kept := store.client.get(key)):
                periods, baskets = msgspec.msgpack.decode(kept)
                yield int(key.rpartition(b":")[2], 16), dict(periods), baskets


@translate_errors()
def forget(store: Store, tokens: Mapping[str, str]) -> None:
    """Move each user's periods and purchases to their token. The sums stay."""
    for ids in tokens.items():
        old, new = (
            store.tags[store.shard(str(bucket))] + keys.conversions_of(digest)
            for bucket, digest in map(place, ids)
        )
        if kept := store.client.get(old):
            full.write(store, "SET", new, kept, "PX", max(store.client.pttl(old), 1))
            store.client.delete(old)
