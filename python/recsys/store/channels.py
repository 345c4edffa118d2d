"""Which channels Redis knows."""

from urllib.parse import unquote

from recsys.store.connection import Store, translate_errors


@translate_errors()
def with_hot_lists(store: Store) -> list[str]:
    """Every channel that ever had an action. It scans all keys, so do not call it often."""
    return [unquote(name.decode().split(":")[-2]) for name in store.scan("ch:*:hot")]
