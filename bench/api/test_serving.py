"""The API on a large site. Redis, the dataflows, the server and the load share the machine."""

import http.client
import itertools
import json
import random
import re
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median

import httpx
import numpy as np
import psutil
import pytest

from bench.api.large_site import HEAVY_USERS, ITEMS, USERS, running
from bench.operations.replay import replay
from bench.support.targets import at_least, at_most
from recsys.store.keys import ranking as keys
from tests.support.api import Api
from tests.support.maven import require
from tests.support.processes import HOST, free_port
from tests.support.site import RECSYS

pytestmark = pytest.mark.timeout(3600)

HERE = Path(__file__).parent
RATE = 500
LIST = "/v1/users/%d/recommendations"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with running(tmp_path_factory.mktemp("large")) as api:
        assert api.read(LIST % 0)["model"]
        bare = api.site.spawn([sys.executable, HERE / "bare_server.py", port := free_port()])
        api.bare_url = f"http://{HOST}:{port}"
        bare.wait_until(lambda: api.get(f"{api.bare_url}/0").content, ignoring=httpx.ConnectError)
        yield api


def wrk(api, path, users=USERS, seconds=2, url=None, dataflows=True):
    """Requests a second, over 16 connections. Without `dataflows`, they are frozen meanwhile."""
    require("wrk")
    settle(api)
    command = ["wrk", "-t1", "-c16", f"-d{seconds}s", "-s", HERE / "users.lua", url or api.url]
    command += ["--", path, str(random.randrange(users)), str(users)]
    api.flow.send_signal(signal.SIGCONT if dataflows else signal.SIGSTOP)
    try:
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    finally:
        api.flow.send_signal(signal.SIGCONT)
    assert not re.search("Non-2xx|Socket errors", output), output
    return float(re.search(r"Requests/sec:\s+(\S+)", output)[1])


def settle(api):
    """Let the dataflows finish the last run's exposures, and Redis any rewrite of its AOF."""
    time.sleep(0.1)
    api.apply({"user": "settler", "item": "none", "action": "exposure"})
    api.server.wait_until(lambda: not api.site.redis.info()["aof_rewrite_in_progress"])


def under_load(api, work):
    """What `work()` returns, and the seconds of the lists that were served meanwhile."""
    settle(api)
    users = itertools.count(random.randrange(USERS), 7919)
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        replies = replay(api.url, (LIST % (user % USERS) for user in users), RATE, working.done)
    assert (replies.outcomes.keys(), replies.degraded) == ({200}, 0)
    return working.result(), replies.seconds


def spread(seconds):
    p50, p99, worst = 1000 * np.quantile(seconds, [0.5, 0.99, 1])
    return {"count": len(seconds), "p50 ms": p50, "p99 ms": p99, "worst ms": worst}


def caller(api):
    """A light client: it shares a process with the load."""
    connection = http.client.HTTPConnection(HOST, api.port)

    def call(method, path, body=None):
        connection.request(method, path, body and json.dumps(body).encode())
        reply = connection.getresponse()
        assert reply.status < 300
        return [item["id"] for item in json.load(reply).get("items", ())]

    return call


def cpu_seconds(api):
    parts = {"server": api.server.pid, "dataflows": api.flow.processes[0].pid}
    parts["Redis"] = api.site.redis.info("server")["process_id"]
    return {name: sum(psutil.Process(pid).cpu_times()[:2]) for name, pid in parts.items()}


def beside_bare(api, benchmark, figures, name, reached, **options):
    rounds, spent = [], Counter()

    def one_round():
        bare = wrk(api, "/%d", url=api.bare_url)
        spent.subtract(cpu_seconds(api))
        rounds.append((bare, wrk(api, LIST, **options)))
        settle(api)
        spent.update(cpu_seconds(api))

    served = -api.metrics()["recsys_lists_total"]
    benchmark.pedantic(one_round, rounds=3)
    served += api.metrics()["recsys_lists_total"]
    bare, lists = map(median, zip(*rounds, strict=True))
    assert api.metrics()["recsys_exposures_dropped_total"] == 0
    figures["API throughput"][name] = {"requests/s": lists, "bare": bare, "ratio": lists / bare}
    figures["CPU a list, µs"][name] = {part: 1e6 * s / served for part, s in spent.items()}
    at_least(f"{name} over a bare function", lists / bare, 1 / 3, reached=reached)


def test_throughput_beside_a_bare_function(api, benchmark, figures):
    beside_bare(api, benchmark, figures, "recommendations", reached=0.22)


def test_throughput_with_the_dataflows_elsewhere(api, benchmark, figures):
    beside_bare(api, benchmark, figures, "recommendations, no dataflows", 0.26, dataflows=False)


def test_two_workers(api, benchmark, figures):
    command = [RECSYS, "serve", "--workers", "2", "--port"]
    with closing(Api(api.site, flows=False, command=command)) as two:
        two.server.wait_until(lambda: two.metrics()["recsys_workers"] == 2)
        rounds = benchmark.pedantic(
            lambda: [
                [wrk(api, LIST, url=each.url, dataflows=False) for each in (api, two)]
                for _ in range(3)
            ]
        )
        one, both = map(median, zip(*rounds, strict=True))
        # Two seconds a round. Neither worker alone would come near this.
        assert two.metrics()["recsys_lists_total"] > 0.9 * sum(2 * rate for _, rate in rounds)
        memory = [each.memory_full_info() for each in psutil.Process(two.server.pid).children()]
        two.server.terminate()
        two.server.wait()
    figures["API throughput"]["two workers, no dataflows"] = {
        "requests/s": both,
        "over one": both / one,
    }
    figures["Memory"]["each of two workers"] = {
        "MB": median(each.rss for each in memory) / 1e6,
        "its own MB": median(each.uss for each in memory) / 1e6,
    }


def test_throughput_of_the_other_routes(api, benchmark, figures):
    routes = {
        "recommendations, 200 clicks each": (LIST, HEAVY_USERS),
        "recommendations, one channel": (LIST + "?channel=sport", USERS),
        "recommendations, n=100": (LIST + "?n=100", USERS),
        "similar": ("/v1/items/1%04d/similar", 10_000),
        "hot": ("/v1/channels/sport/hot?exclude=%d", USERS),
        "trending": ("/v1/channels/sport/trending?exclude=%d", USERS),
        "new": ("/v1/channels/sport/new?exclude=%d", USERS),
    }

    def run():
        for name, route in routes.items():
            bare, rate = wrk(api, "/%d", seconds=1, url=api.bare_url), wrk(api, *route, seconds=1)
            figures["API throughput"][name] = {
                "requests/s": rate,
                "bare": bare,
                "ratio": rate / bare,
            }

    benchmark.pedantic(run)


def test_latency(api, benchmark, figures):
    _, seconds = benchmark.pedantic(under_load, (api, lambda: time.sleep(10)))
    figures[f"API at {RATE} requests/s"]["a list"] = spread(seconds)
    at_most("the p99 of a list, s", np.quantile(seconds, 0.99), 0.01)


def test_lists_go_on_while_the_first_popular_list_reads_its_days(api, benchmark, figures):
    def popular():
        began = time.perf_counter()
        assert caller(api)("GET", "/v1/popular?days=7")
        return [time.perf_counter() - began]

    first, seconds = benchmark.pedantic(under_load, (api, popular))
    figures[f"API at {RATE} requests/s"]["the first popular list"] = spread(first)
    figures[f"API at {RATE} requests/s"]["a list meanwhile"] = spread(seconds)
    at_most("the slowest list meanwhile, s", max(seconds), 0.25)


def test_from_a_click_to_a_changed_list(api, benchmark, figures):
    def clicks():
        call, seconds = caller(api), []
        for user in random.sample(range(USERS), 300):
            item = call("GET", LIST % user)[0]
            began = time.perf_counter()
            call("POST", "/v1/events", {"user": user, "item": item})
            while item in call("GET", LIST % user):
                time.sleep(0.001)
            seconds.append(time.perf_counter() - began)
            time.sleep(random.uniform(0, 0.02))
        return seconds

    seconds, _ = benchmark.pedantic(under_load, (api, clicks))
    figures[f"API at {RATE} requests/s"]["click to changed list"] = spread(seconds)
    at_most("the p99 from a click to its list, s", np.quantile(seconds, 0.99), 0.05)


def test_from_a_new_item_to_its_first_list(api, benchmark, figures):
    def put():
        call, seconds = caller(api), []
        for number in range(20):
            began, item = time.perf_counter(), f"new-{number}"
            call("PUT", f"/v1/items/{item}", {"channels": ["sport"], "tags": ["football"]})
            while item not in call("GET", LIST % random.randrange(USERS)):
                assert time.perf_counter() - began < 10
            seconds.append(time.perf_counter() - began)
        return seconds

    seconds, _ = benchmark.pedantic(under_load, (api, put))
    figures[f"API at {RATE} requests/s"]["new item to a user's list"] = spread(seconds)
    at_most("the p99 from a new item to its list, s", np.quantile(seconds, 0.99), 1)


def test_posting(api, benchmark, figures):
    def post(size):
        call, count, until = caller(api), 0, time.monotonic() + 1.5
        events = [{"user": n, "item": "none", "action": "exposure"} for n in range(size)]
        while time.monotonic() < until:
            call("POST", "/v1/events", events)
            count += size
        return count / 1.5

    def run():
        for clients, size in ((1, 1), (16, 1), (2, 1000)):
            settle(api)
            with ThreadPoolExecutor(clients) as pool:
                rate = sum(pool.map(post, [size] * clients))
            figures["Durable posts"][f"{clients} clients, {size} a request"] = {"events/s": rate}

    benchmark.pedantic(run)


def test_memory(api, figures):
    redis, users = api.site.redis, random.sample(range(USERS), 5000)

    def size(names):
        return sum(redis.memory_usage(name, samples=0) for name in names)

    info = redis.info()
    figures["Memory"]["Redis"] = {
        "profile B/user": size(keys.profile_name(str(user)) for user in users) / len(users),
        "vector B/user": size(redis.scan_iter("recsys-model:*:users:*", 10_000)) / USERS,
        "vector B/item": size(redis.scan_iter("recsys-model:*:items", 10_000)) / ITEMS,
        "catalogue B/item": size(redis.scan_iter("recsys:catalogue:*", 10_000)) / ITEMS,
        "lists B/item": size(redis.scan_iter("ch:*", 10_000)) / ITEMS,
        "MB": info["used_memory"] / 1e6,
    }
    figures["Memory"]["server"] = {"MB": psutil.Process(api.server.pid).memory_info().rss / 1e6}


def publish(api, model):
    """In a process of its own, as training would. Returns once the server has the model."""
    old = api.read(LIST % 0)["model"]
    assert api.site.spawn([sys.executable, HERE / "publish.py", model]).wait() == 0
    api.server.wait_until(lambda: api.read(LIST % 0)["model"] != old)


def test_a_model_swap_under_load(api, benchmark, figures):
    _, seconds = benchmark.pedantic(under_load, (api, lambda: publish(api, "same")))
    figures[f"API at {RATE} requests/s"]["a list, while a model is published"] = spread(seconds)


def test_throughput_with_vectors_that_the_scorer_cannot_prune(api, benchmark, figures):
    publish(api, "random")
    beside_bare(api, benchmark, figures, "recommendations, random vectors", reached=0.2)
