"""Keys of the popular list, and of what placements remember."""

from recsys.store.keys import Key, key

#: A stream of the latest changes to the days' counts.
POPULAR_CHANGES = key("recsys:popular:changes", route="popular")


def popular_day(day: int) -> Key:
    """A hash of the counts of a local day, which is numbered from 1970-01-01."""
    return Key(f"recsys:popular:{day}", POPULAR_CHANGES.route)
