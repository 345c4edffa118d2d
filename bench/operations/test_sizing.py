"""What a large site's traffic costs, and which of those costs more machines cannot share.

The traffic is generated: 100,000 lists of ten a second, and a billion clicks a day.
"""

import time
from collections import Counter

import msgspec
import numpy as np

from bench.support.meter import metered
from recsys.analytics.joins import joined_logs
from recsys.analytics.joins.built_in import CLICK_JOIN
from recsys.demo.generate.news import START
from recsys.events.records import Event, ShownList
from recsys.logs.archiving import ArchiveWriter
from recsys.serve.state.ranking_state import RankingState
from recsys.store.trends import WINDOW, Actions
from tests.analytics import flows

LISTS_A_SECOND, CLICKS_A_SECOND = 100_000, 1e9 / 86400
USERS, ITEMS, LENGTH = 10_000_000, 100_000, 10
LISTS = 300_000


def popular_items(rng, shape):
    """An item's chance falls as 1 / rank."""
    return ((ITEMS - LENGTH) ** rng.random(shape)).astype(int)


def lines():
    rng = np.random.default_rng(0)
    lists = np.sort(popular_items(rng, (LISTS, LENGTH))) + np.arange(LENGTH)
    users, clicked = rng.integers(USERS, size=LISTS), rng.random(LISTS) * LISTS_A_SECOND
    for number, items in enumerate(lists.astype(str).tolist()):
        at = START + number / LISTS_A_SECOND
        facts = {"user": str(users[number]), "time": at, "request_id": rng.bytes(12).hex()}
        yield msgspec.json.encode(ShownList(**facts, action="exposure", variant="a", items=items))
        if clicked[number] < CLICKS_A_SECOND:
            yield msgspec.json.encode(Event(**facts, item=items[number % LENGTH]))


def test_the_dataflows(site, own_redis, figures, monkeypatch):
    site.use(own_redis)
    flows.add(site, events=lines())
    seconds = Counter()

    def time_calls(owner, name, row, counts):
        function = getattr(owner, name)

        def timed(*arguments):
            began = time.thread_time()
            function(*arguments)
            seconds[row] += (time.thread_time() - began) * counts(*arguments)

        monkeypatch.setattr(owner, name, timed)

    # Each of these holds a lock that the whole site shares.
    time_calls(joined_logs, "relay", "writing attributions", lambda join, *_: join is CLICK_JOIN)
    time_calls(ArchiveWriter, "_write", "writing events", lambda _, name, __: "events" in name)
    began = time.process_time()
    with metered(own_redis.process.pid) as redis:
        flows.run(site, "all")
    seconds.update({"dataflows.all": time.process_time() - began, "Redis": redis.cpu})
    [report] = site.json("experiments")
    assert report["arms"][0]["impressions"] == LISTS * LENGTH

    table = figures[f"{LISTS:,} lists and their clicks"]
    for name, spent in seconds.items():
        table[name] = {
            "CPU µs a list": spent / LISTS * 1e6,
            "cores": spent / LISTS * LISTS_A_SECOND,
        }
    pending = own_redis.client.keys("recsys:join:attribution:*")
    stored = {
        "pending in Redis": sum(own_redis.client.memory_usage(key, samples=0) for key in pending),
        "archived": sum(path.stat().st_size for path in site.home.glob("archive/**/*.parquet")),
        "in the log": site.settings["events"].stat().st_size,
    }
    figures["Bytes a list"] = {name: {"bytes": size / LISTS} for name, size in stored.items()}


def test_a_server_following_every_action(figures):
    """Each worker takes in every action twice: as it comes, and when it reloads its window."""
    rng, step = np.random.default_rng(0), int(CLICKS_A_SECOND / 2)

    def encoded(first, count):
        users, items = rng.integers(USERS, size=count), popular_items(rng, count)
        times = START + np.arange(first, first + count) / CLICKS_A_SECOND
        columns = (users.astype(str).tolist(), items.astype(str).tolist(), ["default"] * count)
        return msgspec.json.encode(Actions(*columns, times.tolist()))

    def take_in(batches):
        began = time.process_time()
        for batch in batches:
            actions = msgspec.json.decode(batch, type=Actions)
            state.observe(actions.plausible(state.popularity.now))
        return time.process_time() - began

    state = RankingState()
    reloading = take_in([encoded(0, WINDOW)])
    following = take_in([encoded(first, step) for first in range(WINDOW, 2 * WINDOW, step)])
    assert state.held > 1.9 * WINDOW
    figures["An API worker, with no request"] = {
        name: {"CPU µs an action": spent / WINDOW * 1e6, "cores": spent / WINDOW * CLICKS_A_SECOND}
        for name, spent in {"following": following, "reloading": reloading}.items()
    }
