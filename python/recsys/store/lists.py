"""Reading the hot and new lists whole."""

from collections.abc import Callable, Iterator
from urllib.parse import unquote

from recsys.store.connection import Store, translate_errors
from recsys.store.keys import Key


def scores(store: Store, list_of: Callable[[str], Key]) -> Iterator[tuple[str, str, float]]:
    """Channel, item and score, over every such key in Redis, whoever wrote it."""
    before, after = list_of("X").name.split("X")
    with translate_errors():
        for name in set(store.scan(f"{before}*{after}")):
            channel = unquote(name.decode().partition(before)[2].removesuffix(after))
            for item, score in store.client.zscan_iter(name, count=10_000):
                yield channel, item.decode(), score
