"""`dataflows.all`, which `recsys up` runs, beside `dataflows.hot` alone on the same generated log.

The traffic is lists of ten, each followed by a click on one of them. It is written in two forms:
with a line for each item shown, and with a line for each list, as the API logs it.
RECSYS_TEST_LISTS sets its size.
"""

import os

import numpy as np
import pytest
from msgspec.json import encode

from bench.support.inputs import into_memory, lines_of, log_files
from bench.support.meter import metered
from bench.support.targets import at_most
from bench.test_hot import recount
from recsys.demo.generate.news import START
from recsys.events.records import ShownList
from recsys.store.constants import RECORD, RIGHT
from tests.faults.lists import stored_lists

pytestmark = pytest.mark.timeout(1800)

LISTS = int(os.environ.get("RECSYS_TEST_LISTS", 400_000))
USERS, ITEMS, CHANNELS = 150_000, 100_000, 20
LENGTH, LISTS_A_SECOND = 10, 10
EVENTS = LISTS * (LENGTH + 1)


def lines(as_lists=False):
    rng = np.random.default_rng(0)
    # An item's chance of being shown falls as 1 / rank. Adding its place keeps a list distinct.
    ranks = ((ITEMS - LENGTH) ** rng.random((LISTS, LENGTH))).astype(int)
    lists = (np.sort(ranks) + np.arange(LENGTH)).tolist()
    users, places = (rng.integers(most, size=LISTS).tolist() for most in (USERS, LENGTH))
    for number, (user, items, place) in enumerate(zip(users, lists, places, strict=True)):
        time, clicked, request = START + number / LISTS_A_SECOND, items[place], f"{number:024x}"
        shared = f'{{"user":"{user}","request_id":"{request}","variant":"a","item":'
        if as_lists:
            facts = {"user": str(user), "time": time, "request_id": request, "variant": "a"}
            yield encode(ShownList(**facts, action="exposure", items=list(map(str, items))))
        for item in [] if as_lists else items:
            yield f'{shared}"{item}","time":{time},"action":"exposure"}}'.encode()
        channel = clicked % CHANNELS
        yield f'{shared}"{clicked}","time":{time},"action":"click","channel":"{channel}"}}'.encode()


def served_lists(as_lists=False):
    name = f"served-lists-{LISTS}" + "-as-lists" * as_lists
    return log_files(name, lambda: lines(as_lists), partitions=1)


def redis_bytes_a_list(client):
    """The join's keys, with their pending clicks, for each list that is pending."""
    keys = client.keys("recsys:join:attribution:*")
    records = b"".join(client.hvals("recsys:join:attribution:pending"))
    lists = records.count(RECORD) - records.count(RECORD + RIGHT) - records.startswith(RIGHT)
    return sum(client.memory_usage(key, samples=0) for key in keys) / lists


def test_the_whole_pipeline_beside_hot(benchmark, site, own_redis, figures):
    folders = {"a line an item": served_lists(), "a line a list": served_lists(as_lists=True)}
    expected = recount(served_lists(), "channel", "item", "action")
    site.use(own_redis)
    table = figures[f"{LISTS:,} lists of ten, each with a click; one process"]

    def run(flow, form):
        own_redis.client.flushall()
        site.set(home=site.folder / f"{flow} {form}", events=folders[form] / "*.log")
        into_memory(folders[form])
        with metered() as python, metered(own_redis.process.pid) as usage:
            site.run_flow(flow)
        assert stored_lists(own_redis.client, "hot") == expected
        row = table[f"dataflows.{flow}, {form}"] = {
            "seconds": usage.wall,
            "events/s": EVENTS / usage.wall,
            "lists/s": LISTS / usage.wall,
            "CPU s": python.cpu,
            "Redis CPU s": usage.cpu - python.cpu,
        }
        row["times as long as hot"] = usage.wall / table[f"dataflows.hot, {form}"]["seconds"]
        if flow == "all":
            [report] = site.json("experiments")
            [arm] = report["arms"]
            assert (arm["impressions"], arm["clicks"]) == (LISTS * LENGTH, LISTS)
            shown = (line for line in lines_of(folders[form] / "0.log") if b'"exposure"' in line)
            row["log bytes/list"] = sum(len(line) + 1 for line in shown) / LISTS
            row["Redis bytes/list"] = redis_bytes_a_list(own_redis.client)

    benchmark.pedantic(lambda: [run(f, form) for form in folders for f in ("hot", "all")], rounds=1)
    benchmark.extra_info.update(table)
    by_item, by_list = (table[f"dataflows.all, {form}"] for form in folders)
    at_most("all over hot, a line an item", by_item["times as long as hot"], 4, reached=7.1)
    at_most("all over hot, a line a list", by_list["times as long as hot"], 4, reached=12.3)
    at_most("bytes of log for a list", by_list["log bytes/list"], 400)
    for row in (by_item, by_list):
        at_most("bytes of Redis for a list", row["Redis bytes/list"], 400)
