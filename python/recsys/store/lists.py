"""Which hot and new lists there are, and reading them whole."""

from collections.abc import Callable, Iterator
from itertools import compress
from urllib.parse import unquote

from recsys.store.connection import Store, translate_errors
from recsys.store.keys import Key, streams


@translate_errors()
def channels(store: Store) -> list[str]:
    """Every channel that has had a hot or a new list."""
    shards = map(store.client.smembers, store.names(streams.CHANNELS))
    return [channel.decode() for shard in shards for channel in shard]


@translate_errors()
def hot_channels(store: Store) -> list[str]:
    names, pipeline = channels(store), store.client.pipeline(transaction=False)
    for name in names:
        pipeline.exists(store.name(streams.hot(name)))
    return list(compress(names, pipeline.execute()))


def scores(store: Store, list_of: Callable[[str], Key]) -> Iterator[tuple[str, str, float]]:
    """Channel, item and score, over every such key in Redis, whoever wrote it."""
    before, after = list_of("X").name.split("X")
    with translate_errors():
        for name in set(store.scan(f"{before}*{after}")):
            channel = unquote(name.decode().partition(before)[2].removesuffix(after))
            for item, score in store.client.zscan_iter(name, count=10_000):
                yield channel, item.decode(), score
