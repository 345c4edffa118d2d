"""Keys of what ranking reads: profiles, the window of recent actions, and the catalogue."""

from recsys.store.keys import Key, escape, key

TRENDS_HEAD = key("recsys:trends:head", route="trends")
TRENDS_OPEN = key("recsys:trends:open", route="trends")
TRENDS_SEALED = key("recsys:trends:sealed", route="trends")
TRENDS_AGES = key("recsys:trends:ages", route="trends")
TRENDS_UNKNOWN = key("recsys:trends:unknown", route="trends")
#: Rises when an erasure has taken actions out, which tells servers to read the window again.
TRENDS_ERASURES = key("recsys:trends:erasures", route="trends")

CATALOGUE_HEAD = key("recsys:catalogue:head", route="catalogue")
CATALOGUE_ITEMS = key("recsys:catalogue:items", route="catalogue")
CATALOGUE_CHANGES = key("recsys:catalogue:changes", route="catalogue")
#: A random value that is lost with the catalogue, which tells servers to restore the takedowns.
CATALOGUE_EPOCH = key("recsys:catalogue:epoch", route="catalogue")
CATALOGUE = (CATALOGUE_HEAD, CATALOGUE_ITEMS, CATALOGUE_CHANGES, CATALOGUE_EPOCH)

ENCODER_VECTORS = key("recsys:encodings:vectors", route="encodings")


def profile(user: str) -> Key:
    return Key(profile_name(user), user)


def profile_name(user: str) -> str:
    """Apart from `profile`, because the job needs one for nearly every event."""
    return "recsys:u:" + escape(user)
