"""`--workers`: several processes on one port that behave as one server."""

import re

import httpx
import psutil

from tests.support.processes import wait_until
from tests.support.site import RECSYS
from tests.support.up import gone

SETTINGS = """
[api]
public_key = "public"
origins = ["https://shop.example"]
public_rate = 30
[placements.home]
public = true
"""
LISTS = (
    'recsys_request_seconds_count{method="GET",route="/v1/users/{id}/recommendations",status="200"}'
)


def test_workers_count_and_limit_together_and_a_dead_one_is_replaced(site, start, own_redis):
    def workers():
        found = (re.search(r'cpu_seconds_total{pid="(\d+)"', name) for name in api.metrics())
        return {int(each[1]) for each in found if each}

    site.use(own_redis)
    site.append("recsys.toml", [SETTINGS])
    api = start(flows=False, command=[RECSYS, "serve", "--workers", 2, "--port"], api_key="admin")
    api.headers["connection"] = "close"  # Each request may reach another worker.
    api.add("a", title="A")
    wait_until(lambda: len(workers()) == 2 and all(map(listens, workers())))
    assert all(api.recommended(f"u{number}") == ["a"] for number in range(40))
    found = api.metrics()
    assert (found["recsys_lists_total"], found[LISTS], found["recsys_workers"]) == (40, 40, 2)

    browser = {"authorization": "Bearer public"}
    browser["recsys-user"] = api.post("/v1/guests", headers=browser).json()["token"]
    statuses = [api.get("/v1/placements/home", headers=browser).status_code for _ in range(40)]
    assert statuses == [200] * 30 + [429] * 10

    before = workers()
    psutil.Process(dead := min(before)).kill()
    wait_until(lambda: len(workers() - {dead}) == 2, ignoring=httpx.TransportError)
    assert before & workers() == before - {dead}
    assert api.metrics()["recsys_lists_total"] == 70
    family = psutil.Process(api.server.pid).children(recursive=True)
    api.server.stop()
    gone(family)


def listens(pid):
    return any(each.status == "LISTEN" for each in psutil.Process(pid).net_connections())
