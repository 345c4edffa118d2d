"""`dataflows.all`, which `recsys up` runs, beside `dataflows.hot` alone on the same generated log.

The log is what the API writes on a site that serves lists: ten exposures, then a click on one of
them. RECSYS_TEST_LISTS sets its size.
"""

import os

import numpy as np
import pytest

from bench.support.inputs import into_memory, log_files
from bench.support.meter import metered
from bench.test_hot import recount
from recsys.demo.generate.news import START
from tests.faults.lists import stored_lists

pytestmark = pytest.mark.timeout(1800)

LISTS = int(os.environ.get("RECSYS_TEST_LISTS", 400_000))
USERS, ITEMS, CHANNELS = 150_000, 100_000, 20
LENGTH, LISTS_A_SECOND = 10, 10
EVENTS = LISTS * (LENGTH + 1)


def lines():
    rng = np.random.default_rng(0)
    # An item's chance of being shown falls as 1 / rank. Adding its place keeps a list distinct.
    ranks = ((ITEMS - LENGTH) ** rng.random((LISTS, LENGTH))).astype(int)
    lists = (np.sort(ranks) + np.arange(LENGTH)).tolist()
    users, places = (rng.integers(most, size=LISTS).tolist() for most in (USERS, LENGTH))
    for number, (user, items, place) in enumerate(zip(users, lists, places, strict=True)):
        time, clicked = START + number / LISTS_A_SECOND, items[place]
        shared = f'{{"user":"{user}","request_id":"{number:024x}","variant":"a","item":'
        for item in items:
            yield f'{shared}"{item}","time":{time},"action":"exposure"}}'.encode()
        channel = clicked % CHANNELS
        yield f'{shared}"{clicked}","time":{time},"action":"click","channel":"{channel}"}}'.encode()


def served_lists():
    return log_files(f"served-lists-{LISTS}", lines, partitions=1)


def test_the_whole_pipeline_beside_hot(benchmark, site, own_redis, figures):
    folder = served_lists()
    expected = recount(folder, "channel", "item", "action")
    site.use(own_redis)

    def run(flow):
        own_redis.client.flushall()
        site.set(home=site.folder / flow, events=folder / "*.log")
        into_memory(folder)
        with metered(own_redis.process.pid) as usage:
            site.run_flow(flow)
        assert stored_lists(own_redis.client, "hot") == expected
        return usage

    usages = {"hot": run("hot"), "all": benchmark.pedantic(run, args=["all"], rounds=1)}
    [report] = site.json("experiments")
    [arm] = report["arms"]
    assert (arm["impressions"], arm["clicks"]) == (LISTS * LENGTH, LISTS)
    table = figures[f"{LISTS:,} lists of ten, each with a click; one process"] = {
        f"dataflows.{flow}": {
            "seconds": usage.wall,
            "events/s": EVENTS / usage.wall,
            "lists/s": LISTS / usage.wall,
            "events/CPU s": EVENTS / usage.cpu,
            "times as long as hot": usage.wall / usages["hot"].wall,
        }
        for flow, usage in usages.items()
    }
    benchmark.extra_info.update(table)
