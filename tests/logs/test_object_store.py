"""The archive on a real S3 server."""

import sys
import time
from collections import Counter

import httpx
import pytest

from tests.support.api import Api
from tests.support.processes import wait_until
from tests.support.up import Up

pytestmark = pytest.mark.slow
VIEW = "CREATE VIEW shown AS SELECT count(*) AS shown FROM attributions"


@pytest.fixture
def store(site, bucket):
    site.set(archive=bucket.archive)
    return bucket


def test_a_site_starts_and_works_without_the_store_and_then_catches_up(site, store):
    ann, bob, cy, di = (f"{name}@example.com" for name in ("ann", "bob", "cy", "di"))
    site.append("events.log", [{"user": user, "item": "a", "time": 1e9} for user in (ann, bob)])
    site.run_flow("archive", events="events.log")
    assert store.holding(ann)
    store.away = True
    api = Api(site)
    api.apply({"user": cy, "item": "b", "action": "exposure"}, {"user": cy, "item": "b"})
    assert api.delete(f"/v1/users/{ann}").status_code == 202
    api.apply({"user": di, "item": "c"})
    assert {"b", "c"} <= set(api.recommended("ed"))
    assert api.flow.running

    store.away = False
    wait_until(lambda: not list(site.home.glob("erasures/*.json")), "the erasure")
    wait_until(lambda: site.redis.zscore("ch:default:hot", "a") == 2, "the archived events")
    wait_until(lambda: store.holding(cy), "the joined log")
    api.flow.send_signal(15)
    api.flow.wait()
    assert store.holding(bob) and store.holding(di) and not store.holding(ann)


def test_up_starts_without_the_store(site, store):
    store.away = True
    with httpx.Client(base_url=Up(site).url, trust_env=False, timeout=60) as api:
        event = {"user": "ann", "item": "a"}
        assert api.post("/v1/events", json=event).is_success
        wait_until(lambda: site.redis.zscore("ch:default:hot", "a") == 1, "the event")


@pytest.mark.parametrize("fault", ["away", "hanging"])
def test_lists_and_jobs_go_on_when_the_store_fails_in_mid_run(site, store, fault):
    """More is logged meanwhile than the archive's buffer and a join's outbox may hold."""
    sizes = "from recsys.logs import archiving; archiving.FLUSH_ROWS = 300\n"
    sizes += "from recsys.stream import relay; relay._RELAY_RECORDS = 300\n"
    site.append("small.py", [sizes + "from dataflows.all import flow"])
    site.set(views=site.append("views.sql", [VIEW]))
    flow, api, clicks = site.start_flow("small:flow"), Api(site, flows=False), Counter()

    def post(round):
        item = f"item-{round % 3}"
        events = [{"user": f"user-{round}-{number}", "item": item} for number in range(100)]
        shown = [event | {"action": "exposure"} for event in events]
        assert api.post("/v1/events", json=shown + events).is_success
        clicks[item] += len(events)
        flow.wait_until(lambda: site.redis.zscore("ch:default:hot", item) == clicks[item])
        page = api.read("/v1/users/newcomer/recommendations", explain=True)
        assert page["items"] and not page.get("degraded")

    def shown():
        return sum(row["shown"] for row in api.get("/v1/views/shown").json())

    post(0)
    flow.wait_until(lambda: shown() == 100, "the view", ignoring=TypeError)
    setattr(store, fault, True)
    outbox = []
    for round in range(1, 12):
        post(round)
        outbox.append(site.redis.xlen("recsys:join:attribution:outbox"))
        time.sleep(0.2)
    assert shown() == 100
    assert 0 < outbox[-5] == outbox[-1], outbox
    setattr(store, fault, False)
    post(12)
    flow.wait_until(lambda: shown() == 1300, "the view to catch up")
    flow.send_signal(15)
    flow.wait()
    assert "Traceback" not in flow.output + api.server.output
    site.recsys("verify")

    # The archive alone gives every count back.
    api.server.stop()
    site.redis.flushdb()
    site.set(home=site.folder / "empty")
    site.recsys("rebuild")
    assert {item: site.redis.zscore("ch:default:hot", item) for item in clicks} == clicks


def test_an_idle_site_makes_few_requests(site, store):
    """With a model, a view, retention, the schedule, and the console and Prometheus asking."""
    site.set(views=site.append("views.sql", [VIEW]), retention_event_days=30)
    api = Api(site)
    site.spawn([sys.executable, "-m", "recsys.jobs.schedule"])
    events = [{"user": f"user-{number % 7}", "item": f"item-{number % 5}"} for number in range(30)]
    api.apply(*(event | {"action": "exposure"} for event in events), *events)
    version = site.json("train", "--iterations", 1, "--rank", 4)["version"]
    wait_until(lambda: api.read("/v1/users/a/recommendations", explain=True)["model"] == version)
    api.read("/dashboard/overview")
    time.sleep(5)

    before, end = len(store.requests), time.monotonic() + 62  # All polls are a minute apart.
    while time.monotonic() < end:
        for path in ("/dashboard/overview", "/metrics", "/readyz", "/v1/views/shown"):
            assert api.get(path).is_success
        time.sleep(0.5)
    requests = store.requests[before:]
    print(f"{len(requests)} requests in an idle minute", *requests, sep="\n")
    assert 0 < len(requests) <= 50  # About half are the first retention pass, which reads footers.
