"""From a command's start to its first list, at a million items."""

import http.client
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from bench.ranking import large_catalogue
from bench.support.targets import at_most
from recsys.events.items import Item
from tests.support.processes import HOST, free_port
from tests.support.shop import ids
from tests.support.site import Site

pytestmark = pytest.mark.timeout(1800)

FILTER = "in_stock AND price < 50"


@pytest.fixture(scope="module")
def site(tmp_path_factory, figures):
    """Its `hidden` item was the first of a list, and was taken down after the checkpoint."""
    folder = tmp_path_factory.mktemp("start")
    with (
        large_catalogue.opened(folder) as shop,
        Site(folder / "site", redis_url=shop.settings.redis_url) as site,
    ):
        shutil.rmtree(shop.settings.home / "cache")
        began = time.perf_counter()
        recommender = shop.recommender()
        figures["A million items: seconds to a list"]["with no cache"] = {
            "seconds": time.perf_counter() - began
        }
        site.hidden = ids(recommender.recommend("7", filter=FILTER))[0]
        recommender.close()
        shop.edit([Item(site.hidden, time.time(), hidden=True)])
        yield site


@pytest.mark.parametrize("options", [(), ("--filter", FILTER)], ids=["plain", "filter"])
def test_the_command(benchmark, figures, site, options):
    arguments = "recommend", "7", "--fields", "price", *options
    items = benchmark.pedantic(site.json, arguments, rounds=3)["items"]
    assert site.hidden not in [item["id"] for item in items]
    assert not options or all(item["properties"]["price"] < 50 for item in items)
    name, seconds = " ".join(["recommend", *options[:1]]), benchmark.stats["median"]
    figures["A million items: seconds to a list"][name] = {"seconds": seconds}
    at_most(f"{name} at a million items, s", seconds, 2, reached=1.7)


def get(port, path="/v1/users/7/recommendations"):
    with closing(http.client.HTTPConnection(HOST, port)) as connection:
        connection.request("GET", path)
        reply = connection.getresponse()
        assert reply.status == 200
        return reply.read()


def seconds_to_get(*arguments):
    began = time.perf_counter()
    get(*arguments)
    return time.perf_counter() - began


def test_a_server(benchmark, figures, site):
    servers = []

    def start():
        servers.append(site.start("serve", "--port", port := free_port()))
        return servers[-1].wait_until(lambda: get(port), ignoring=ConnectionError)

    assert f'"{site.hidden}"'.encode() not in benchmark.pedantic(start, rounds=3)
    seconds = benchmark.stats["median"]
    figures["A million items: seconds to a list"]["serve"] = {"seconds": seconds}
    memory = psutil.Process(servers[0].pid).memory_full_info()
    figures["A million items: one of three servers"]["MB"] = {
        "its own": memory.uss / 1e6,
        "shared": (memory.rss - memory.uss) / 1e6,
    }
    at_most("a server's start at a million items, s", seconds, 2, reached=1.73)


def test_lists_go_on_during_the_first_search(benchmark, figures, site):
    server, lists = site.start("serve", "--port", port := free_port()), []
    server.wait_until(lambda: get(port), ignoring=ConnectionError)

    def search():
        with ThreadPoolExecutor(1) as pool:
            first = pool.submit(seconds_to_get, port, "/dashboard/search?q=product")
            while not first.done():
                lists.append(seconds_to_get(port))
                time.sleep(0.005)
        return first.result()

    rows = figures["A million items: the console's first search"]
    rows["the search"] = {"seconds": benchmark.pedantic(search)}
    rows["the slowest list meanwhile"] = {"seconds": max(lists)}
    at_most("the slowest list during the first search, s", max(lists), 0.25)
