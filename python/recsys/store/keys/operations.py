"""Keys of the schedule, of what several machines share, and of the experiments' figures."""

from recsys.store.keys import Key, key


def run(task: str) -> Key:
    """A task's latest run, as JSON. No log holds it, so it stands outside `recsys:*`."""
    return key("recsys-schedule:{}", task)


def lock(name: str) -> Key:
    """While a process holds the lock: its random token."""
    return key("recsys:lock:{}", name)


def revision(name: str) -> Key:
    """Changes with what the lock of this name guards."""
    return key("recsys:revision:{}", name)


def site_state(name: str) -> Key:
    """See `store.site_state`."""
    return key("recsys:site:{}", name)


#: In every shard, a sorted set: "EXPERIMENT,ARM" -> items shown.
ARMS = key("recsys:arms")


def arm_sums(experiment: str, arm: str) -> Key:
    """In every shard, a hash: `users`, and `sBUCKET` and `cBUCKET` for items shown and clicked."""
    return key("recsys:arm:{}:{}", experiment, arm)


def arm_users(experiment: str, arm: str) -> Key:
    """In every shard, a set of the digests of the arm's users."""
    return key("recsys:arm:{}:{}:users", experiment, arm)
