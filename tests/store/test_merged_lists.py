"""The top of all channels' lists together."""

from random import Random

from recsys.settings import load
from recsys.store import connect
from recsys.store.keys import streams
from recsys.store.serving import Reader


def test_the_merged_top_equals_a_sort_of_everything(site):
    random, entries = Random(0), []
    with connect(load()) as store:
        # Lists of unlike lengths and scales, with many ties.
        for channel, (size, scale) in enumerate([(3, 900), (400, 500), *[(90, 20)] * 8]):
            scores = {f"i{n}": random.randrange(scale) for n in range(size)}
            store.client.zadd(store.name(streams.hot(str(channel))), scores)
            store.client.sadd(store.name(streams.CHANNELS), channel)
            entries += [(score, id, str(channel)) for id, score in scores.items()]
        entries.sort(reverse=True)
        for count in (1, 11, 30, 200, 390, 450, 700, 5000):
            assert Reader(store).read_list("hot", None, count) == entries[:count]
