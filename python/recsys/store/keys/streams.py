"""Keys of the lists, and of the jobs' own bookkeeping."""

from recsys.store.keys import Key, key

#: The version of the key layout.
FORMAT = key("recsys:format")
#: The installation that this database belongs to, as JSON.
OWNER = key("recsys:owner")
#: While dataflows run on one machine: what tells their data folder from any copy of it.
RUNNING = key("recsys:owner:running")
#: A hash of every job that has run here: name -> JSON.
JOBS = key("recsys:jobs")
#: In every shard, while jobs must not write: the reason.
PAUSED = key("recsys:paused")
#: In every shard, for a second: a write whose durability can be waited for.
FLUSH = key("recsys:flush")
#: The channels that have a hot or a new list: a set in every shard.
CHANNELS = key("recsys:channels")
#: A hash in every shard: item -> what decides its place in the new lists.
NEW_ITEMS = key("recsys:new:items")


def hot(channel: str) -> Key:
    return key("ch:{}:hot", channel, route=channel)


def new(channel: str) -> Key:
    return key("ch:{}:new", channel, route=channel)


def job(name: str, part: str) -> Key:
    """In every shard: a job's `cursor`, `clock`, `state`, `ids`, `id-expiry` and `rejects`."""
    return key("recsys:job:{}:{}", name, part)


def alive(name: str) -> Key:
    """Exists while a job follows its logs."""
    return key("recsys:alive:{}", name)
