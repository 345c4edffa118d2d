"""Every part of a site is lost in turn, and the store for a minute, under steady traffic."""

import json
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from random import Random

import httpx
import pytest

from recsys.settings import load
from recsys.store import connect, runs
from tests.analytics import flows, oracle
from tests.support.lists import scores
from tests.support.machines import APIS, FLOWS, Machines, share
from tests.support.residue import files_holding, keys_holding

OUTAGE_SECONDS = 60
ITEMS = [f"item-{number}" for number in range(30)]
ERASED, HIDDEN = ["ann@example.com", "bob@example.com"], ITEMS[:2]
VIEWS = """
CREATE VIEW acts AS SELECT item, action, count(*) AS n, count(DISTINCT request_id) AS lists
FROM events GROUP BY 1, 2;
CREATE VIEW rates AS SELECT item, count(*) AS shown, sum(clicked::INT) AS clicked
FROM attributions GROUP BY 1;
CREATE VIEW sales AS SELECT seller_id, sum(amount) AS amount FROM paid_orders GROUP BY 1;
"""
NAMES = ("acts", "rates", "sales")


class Traffic:
    """Visits through a load balancer: posts are sent again until they are taken, lists never."""

    def __init__(self, machines, kafka, topics):
        self._machines, self._topics, self._producer = machines, topics, kafka.producer()
        self._random, self._serial = Random(1), count()
        self.http = httpx.Client(timeout=30, trust_env=False)
        self.logs = {"events": [], "orders": [], "payments": []}
        #: The servers in the balancer, and the items whose takedown has been acknowledged.
        self.serving, self.hidden = [*APIS], set()
        self.turn, self.stopped = threading.Lock(), threading.Event()
        self.list_seconds = []

    def send(self, server, method, path, **options):
        return self.http.request(method, self._machines.urls[server] + path, **options)

    def visit(self, user):
        request, now = f"list-{next(self._serial)}", time.time()
        shown = self._random.sample(ITEMS, 4)
        acts = [*((item, "exposure") for item in shown), (shown[0], "click")]
        events = [
            {"user": user, "item": item, "action": action, "time": now + number / 100}
            | {"request_id": request, "id": f"{request}-{number}"}
            for number, (item, action) in enumerate(acts)
        ]
        while True:
            try:
                if self.send(
                    self._random.choice(APIS), "POST", "/v1/events", json=events
                ).is_success:
                    break
            except httpx.TransportError:
                time.sleep(0.01)
        self.logs["events"] += events
        sale = {"orders": {"seller_id": shown[0]}, "payments": {"amount": "1.25"}}
        for name, fields in sale.items():
            self.logs[name].append(record := {"order_id": request, "time": now} | fields)
            self._producer.produce(self._topics[name], json.dumps(record))

    def ask(self, user):
        with self.turn:
            hidden, began = set(self.hidden), time.monotonic()
            path = f"/v1/users/{user}/recommendations"
            reply = self.send(self._random.choice(self.serving), "GET", path)
        self.list_seconds.append(time.monotonic() - began)
        page = reply.raise_for_status().json()
        served = {item["id"] for item in page["items"]}
        assert served and not served & hidden and not page.get("degraded"), page

    def run(self):
        while not self.stopped.wait(0.05):
            self.visit(f"user-{self._random.randrange(200)}")
            self.ask(f"user-{self._random.randrange(200)}")
        assert self._producer.flush(30) == 0

    def clicks(self):
        return Counter(each["item"] for each in self.logs["events"] if each["action"] == "click")


class Scenario:
    def __init__(self, site, machines, bucket, traffic):
        self.site, self.machines, self.bucket, self.traffic = site, machines, bucket, traffic

    def read(self, server, path, **query):
        return self.traffic.send(server, "GET", path, params=query).raise_for_status().json()

    def lose(self, name):
        with self.traffic.turn:
            self.traffic.serving = [each for each in APIS if each != name]
        self.machines.lose(name)
        self.machines.await_ready()
        self.traffic.serving = [*APIS]

    def await_counts(self):
        """The hot list has every click that has been acknowledged by now."""
        clicks = self.traffic.clicks()
        self.machines.wait_until(lambda: Counter(scores(self.site.redis)) >= clicks, "the clicks")

    def follow_counts(self, until):
        self.await_counts()
        while time.monotonic() < until:
            time.sleep(1)
            self.await_counts()

    def hide(self, server, item):
        reply = self.traffic.send(server, "PATCH", f"/v1/items/{item}", json={"hidden": True})
        assert reply.status_code == 200, reply.text
        self.traffic.hidden.add(item)

    def erase(self, server, user):
        reply = self.traffic.send(server, "POST", "/v1/erasures", json={"users": [user]})
        return reply.raise_for_status().json()["id"]

    def await_erased(self, erasure, user):
        for server in APIS:
            self.machines.wait_until(
                lambda server=server: self.read(server, f"/v1/erasures/{erasure}")["done"],
                "the erasure",
            )
            assert not self.read(server, f"/v1/users/{user}/history")["items"]
        assert not self.bucket.holding(user) and not keys_holding(self.site.redis, user)
        assert not files_holding(self.site.folder / "machines", user)

    def await_model(self, version):
        def serves(server):
            return self.read(server, "/v1/users/user-1/recommendations")["model"] == version

        self.machines.wait_until(lambda: all(map(serves, APIS)), f"model {version}")

    def train_on_schedule(self):
        """Makes the schedule find that it has missed last night's run."""
        with connect(load()) as store:
            runs.change(store, "train", lambda _: runs.Run(taken=time.time() - 2 * 86400))
            self.machines.wait_until(
                lambda: runs.latest(store, "train").finished, "training", timeout=240
            )
            run = runs.latest(store, "train")
        assert run.state == "ok", run.message
        return run.message.removeprefix("published model ")

    def play(self):
        self.hide("api-0", HIDDEN[0])
        first = self.train_on_schedule()
        self.await_model(first)
        assert f"models/{first}/users.vec" in self.bucket.holding(ERASED[0])
        erasure = self.erase("api-0", ERASED[0])
        self.lose("api-0")
        self.await_erased(erasure, ERASED[0])
        for name in (FLOWS[0], "schedule"):
            self.lose(name)
            self.await_counts()

        self.bucket.hanging, began = True, time.monotonic()
        self.hide("api-1", HIDDEN[1])
        erasure = self.erase("api-1", ERASED[1])
        self.follow_counts(began + OUTAGE_SECONDS / 2)
        self.bucket.away, self.bucket.hanging = True, False
        self.lose("api-1")
        self.lose(FLOWS[1])
        self.await_model(first)
        self.follow_counts(began + OUTAGE_SECONDS)
        assert not self.read("api-0", f"/v1/erasures/{erasure}")["done"]
        self.bucket.away = False

        self.await_erased(erasure, ERASED[1])
        self.await_model(self.site.json("train", "--force")["version"])
        self.site.recsys("models", "rollback", home=self.site.folder / "another")
        self.await_model(first)


@pytest.mark.slow
@pytest.mark.timeout(420)
def test_a_site_is_exact_and_serves_through_the_loss_of_any_machine(site, kafka, own_redis, bucket):
    topics = share(site, kafka, own_redis, bucket)
    flows.define(site, VIEWS)
    site.set(api_exposures=False, training_iterations=2, training_rank=4)
    with Machines(site) as machines, ThreadPoolExecutor(1) as background:
        traffic = Traffic(machines, kafka, topics)
        scenario = Scenario(site, machines, bucket, traffic)
        items = [{"id": item, "title": item} for item in ITEMS]
        traffic.send("api-1", "POST", "/v1/items", json=items).raise_for_status()
        for user in [*ERASED * 5, *(f"user-{number % 20}" for number in range(60))]:
            traffic.visit(user)
        scenario.await_counts()
        running = background.submit(traffic.run)
        try:
            scenario.play()
        finally:
            traffic.stopped.set()
            running.result()

        expected = oracle.expected(oracle.database(traffic.logs), VIEWS, NAMES)
        machines.wait_until(lambda: flows.found(site, NAMES) == expected, "the views")
        assert scores(site.redis) == traffic.clicks()
        site.recsys("verify", home=site.folder / "yet another")
        seconds = traffic.list_seconds
        print(
            f"{len(traffic.logs['events'])} events, {len(seconds)} lists: slowest {max(seconds)} s"
        )
        assert "Traceback" not in machines.output
