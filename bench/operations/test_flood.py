"""A backlog released at once on `recsys up`, while the read URLs are replayed.

RECSYS_TEST_FLOOD sets the number of events.
"""

import hashlib
import itertools
import os
import random
import threading
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np
import pytest

from bench.operations.replay import replay
from bench.support.inputs import log_files
from bench.support.targets import at_most
from recsys.analytics.experiments import report
from recsys.demo import generate
from recsys.logs.feed import Feed
from recsys.logs.inputs import EVENTS
from recsys.logs.own import OwnLog
from recsys.maintenance.status import status
from recsys.runtime.catch_up import catch_up
from recsys.settings import load
from recsys.store import connect
from tests.support.traces import event_lines
from tests.support.up import Up

COUNT = int(os.environ.get("RECSYS_TEST_FLOOD", 10_000_000))
READERS, RATE = 200_000, 500
PARTS = ("dataflows", "api", "redis")


def site_and_backlog(count=COUNT):
    """A day of traffic in four files. Three events in four are exposures."""
    news = generate.News(readers=READERS, articles=5_000)
    return news, log_files(f"flood-{count}", lambda: event_lines(news, count))


def read_paths(news):
    rng = random.Random(0)
    channels = sorted({item.channels[0] for item in news.items})
    shares = {
        "/v1/users/{user}/recommendations": 60,
        "/v1/items/{item}/similar": 10,
        "/v1/items/{item}": 8,
        "/v1/channels/{channel}/hot": 5,
        "/v1/channels/{channel}/trending": 5,
        "/v1/channels/{channel}/new": 5,
        "/dashboard/overview": 5,
        "/dashboard/users/{user}": 1,
        "/": 0.5,
        "/metrics": 0.5,
    }
    while True:
        [path] = rng.choices(list(shares), list(shares.values()))
        user, item = rng.randrange(READERS), rng.choice(news.items).id
        yield path.format(user=user, item=item, channel=rng.choice(channels))


def prepare(site, news):
    """The catalogue, and a model trained on the hour before the backlog."""
    before = generate.events(news, 50_000, exposures=False, period=(news.start - 3600, news.start))
    OwnLog(site.home, "articles").append(map(msgspec.json.encode, news.items))
    OwnLog(site.home, "events").append(map(msgspec.json.encode, before))
    catch_up(load())
    site.recsys("train")


def drain(running, store, moving, samples):
    """Sample memory until each job has read the backlog."""
    processes = [running.part(name) for name in PARTS]
    with closing(Feed(EVENTS, load())) as feed:
        ends = {name: end for name, end in feed.scan().items() if ".file." in name}
    while True:
        jobs = status(store, ends, letters=0).jobs
        done = 1 - max(job.lag_bytes for job in jobs) / sum(ends.values())
        samples.append([done, *(process.memory_info().rss / 1e6 for process in processes)])
        if done > 0:
            moving.set()
        if done == 1:
            return time.perf_counter()
        time.sleep(0.25)


@pytest.mark.timeout(1800)
def test_flood(benchmark, figures, site):
    news, backlog = site_and_backlog()
    site.set(redis_url=None, events=site.folder / "*.log")
    (site.folder / "empty.log").touch()
    prepare(site, news)
    running, moving, samples = Up(site), threading.Event(), []

    def flood():
        for path in backlog.glob("*.log"):
            (site.folder / path.name).symlink_to(path)
        began = time.perf_counter()
        with connect(load(), timeout=60) as store, ThreadPoolExecutor(1) as pool:
            drained = pool.submit(drain, running, store, moving, samples)
            # An earlier exposure would move the watermark past the backlog, and spare the join.
            running.child.wait_until(moving.is_set, "the first batch")
            replies = replay(running.url, read_paths(news), RATE, drained.done)
            return replies, drained.result() - began

    cpu = {name: sum(running.part(name).cpu_times()[:4]) for name in PARTS}
    for path in backlog.glob("*.log"):  # The disk is not what is measured.
        with path.open("rb") as file:
            hashlib.file_digest(file, "sha1")
    replies, seconds = benchmark.pedantic(flood)
    p50, p99, worst = 1000 * np.quantile(replies.seconds, [0.5, 0.99, 1])
    errors = sum(count for outcome, count in replies.outcomes.items() if outcome != 200)
    for name, spent in cpu.items():
        figures["Flood: CPU"][name] = {"seconds": sum(running.part(name).cpu_times()[:4]) - spent}
    figures["Flood"][f"{COUNT:,} events"] = {
        "drain, s": seconds,
        "events/s": COUNT / seconds,
        "requests": len(replies.seconds),
        "errors": errors,
        "degraded": replies.degraded,
        "p50, ms": p50,
        "p99, ms": p99,
        "most, ms": worst,
    }
    quarters = itertools.groupby(samples, lambda sample: min(int(4 * sample[0]), 3))
    for quarter, rows in quarters:
        peaks = np.max(list(rows), axis=0)[1:]
        figures["Flood: peak memory, MB"][f"quarter {quarter + 1}"] = dict(
            zip(PARTS, peaks, strict=True)
        )
    with connect(load(), timeout=60) as store:
        shown = sum(path.read_bytes().count(b'"exposure"') for path in backlog.glob("*.log"))
        running.child.wait_until(
            lambda: sum(arm.impressions for arm in report(load(), store)[0].arms) == shown,
            "every exposure in the report",
        )
        reporting = min(timeit.repeat(lambda: report(load(), store), number=1, repeat=5))
        [experiment] = report(load(), store)
        figures["Flood: afterwards"][""] = {
            "Redis data, MB": store.client.info("memory")["used_memory"] / 1e6,
            "users": sum(arm.users for arm in experiment.arms),
            "impressions": sum(arm.impressions for arm in experiment.arms),
            "report, ms": 1000 * reporting,
            "archive, MB": sum(f.stat().st_size for f in site.home.rglob("*.parquet")) / 1e6,
        }
    verified = site.json("verify", check=False)
    figures["Flood: values verified"][""] = verified["checked"]
    at_most("the p99 of a request during the flood, ms", p99, 50, reached=37, noise=1)
    assert not errors, replies.outcomes
    assert "restarting" not in running.child.output
    assert verified["ok"] and verified["checked"]["hot"]
