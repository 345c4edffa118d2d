"""Keys of joins, summaries and views. Each shard has its own copy."""

from recsys.store.keys import Key, key


def join(name: str, part: str) -> Key:
    """A join's `pending` records, when they are `due`, the times that are `closed`, and the
    `outbox` of changes with its `head`."""
    return key("recsys:join:{}:{}", name, part)


def summary(name: str) -> Key:
    """A summary's periods. Its other keys start with this name; see lua/ops/summary.lua."""
    return key("recsys:summary:{}", name)


#: On several machines, a set of the names of the dimensions' histories.
HISTORIES = key("recsys:dimensions")


def history(name: str) -> Key:
    """A hash; see `store.dimensions`."""
    return key("recsys:dimension:{}", name)
