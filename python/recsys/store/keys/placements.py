"""Keys of the popular list, and of what placements remember."""

from recsys.store.keys import Key, key

#: A stream of the latest changes to the days' counts.
POPULAR_CHANGES = key("recsys:popular:changes", route="popular")


def popular_day(day: int) -> Key:
    """A hash of the counts of a local day, which is numbered from 1970-01-01."""
    return Key(f"recsys:popular:{day}", POPULAR_CHANGES.route)


def shows(user: str) -> Key:
    """A sorted set of what placements with `max_shows` have shown the user in the last day."""
    return key("recsys:shows:{}", user, route=user)


#: In every shard, a set of "EXPERIMENT,ARM". This name, `:` and such a member make
#: the name of the hash of an arm's sums.
CONVERSIONS = key("recsys:conversions:arms")


def conversions_of(digest: int) -> str:
    """The name of a user's arms and purchases. It is in the shard of the user's bucket."""
    return f"recsys:conversions:{digest:x}"
