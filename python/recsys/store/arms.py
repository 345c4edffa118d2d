"""The sums of each arm of each experiment. Reading them costs the same for any traffic."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np

from recsys.experiments.assignment import arms_of
from recsys.experiments.sums import BUCKETS, Sums, place
from recsys.store import full
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import operations
from recsys.store.writes import Write

#: A log whose `variant` holds something else, such as request ids, must not swamp the report.
MOST_ARMS = 200
#: An erasure asks each arm about its users. With more arms than this, the job starts over.
_MOST_SEARCHED = 1000


def adding(rows: Iterable[tuple[str, str, int, int]]) -> list[Write]:
    """Rows of variant, user, and the changes in items shown and items clicked."""
    buckets: dict[str, dict[int, list[Any]]] = defaultdict(dict)
    for variant, user, shown, clicked in rows:
        bucket, digest = place(user)
        sums = buckets[variant].setdefault(bucket, [0, 0, []])
        sums[0] += shown
        sums[1] += clicked
        # A row that only corrects an earlier one must not bring back an erased user's digest.
        if shown > 0:
            sums[2].append(str(digest))
    writes = []
    for variant, found in buckets.items():
        for experiment, arm in arms_of(variant).items():
            name, routes = f"{experiment},{arm}", list(map(str, found))
            numbered = zip(routes, found.values(), strict=True)
            args = [arg for bucket, sums in numbered for arg in (name, bucket, *sums)]
            keys = operations.arm_sums(experiment, arm), operations.arm_users(experiment, arm)
            writes.append(Write("arm", [operations.ARMS, *keys], args, routes))
    return writes


def sums(store: Store) -> dict[str, dict[str, Sums]]:
    """Experiment -> arm -> its sums, for the MOST_ARMS busiest arms."""
    found: dict[str, dict[str, Sums]] = defaultdict(dict)
    with translate_errors():
        for experiment, arm in _arms(store, MOST_ARMS):
            pipeline = store.client.pipeline(transaction=False)
            for name in store.names(operations.arm_sums(experiment, arm)):
                pipeline.hgetall(name)
            users, arrays = 0, {kind: np.zeros(BUCKETS, np.int64) for kind in b"sc"}
            for fields in pipeline.execute():
                users += int(fields.pop(b"users", 0))
                for field, value in fields.items():
                    arrays[field[0]][int(field[1:])] = int(value)
            found[experiment][arm] = Sums(users, *arrays.values())
    return found


@translate_errors()
def forget(store: Store, tokens: Mapping[str, str]) -> bool:
    """Put each token's digest in place of its user's. Sums stay. False if the arms are too many."""
    if len(found := _arms(store, _MOST_SEARCHED + 1)) > _MOST_SEARCHED:
        return False
    places = [(place(user), place(token)) for user, token in tokens.items()]
    shards = [store.shard(str(old.bucket)) for old, _ in places]
    for experiment, arm in found:
        key = operations.arm_users(experiment, arm)
        for shard, name in enumerate(store.names(key)):
            mine = [pair for pair, at in zip(places, shards, strict=True) if at == shard]
            held = store.client.smismember(name, [old.digest for old, _ in mine]) if mine else []
            for old, new in compress(mine, held):
                target = store.name(key._replace(route=str(new.bucket)))
                full.write(store, "SADD", target, new.digest)
                store.client.srem(name, old.digest)
    return True


def _arms(store: Store, most: int) -> list[tuple[str, str]]:
    shown = Counter[bytes]()
    for name in store.names(operations.ARMS):
        shown.update(dict(store.client.zrevrange(name, 0, most, withscores=True)))
    parts = (name.decode().partition(",") for name, _ in shown.most_common(most))
    return [(experiment, arm) for experiment, _, arm in parts]
