import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from confluent_kafka import Consumer, TopicPartition

from recsys.events.clock import QUORUM
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings import load
from recsys.training.versions import publish
from tests.support.processes import HOST, free_port, wait_until

CLICKS = [{"user": f"u{n}", "item": item} for n, item in enumerate("aaabbc")]


def test_without_dataflows_posts_survive_a_kill_and_takedowns_still_hold(site, start):
    site.run_flow("all", events=site.append("clicks.log", CLICKS))
    api, other = start(flows=False), start(flows=False)
    assert api.read("/readyz") == {"ready": True, "redis": True, "log": True, "dataflows": False}
    assert api.delete("/v1/items/a").status_code == 204
    assert other.ids("/v1/channels/default/hot") == ["b", "c"]
    reply = api.post("/v1/events?wait=true", json={"user": "ann", "item": "b"})
    assert (reply.status_code, reply.json()["applied"]) == (202, False)
    assert other.metrics()['recsys_job_lag_records{name="hot"}'] == 1

    api.server.stop()
    site.run_flow("all")
    assert other.recommended("ann") == ["c"]


def test_with_redis_down_lists_come_from_memory_and_posts_are_kept(site, start, own_redis):
    site.use(own_redis)
    api = start()
    api.apply(*CLICKS)
    assert "degraded" not in api.read("/v1/users/ann/recommendations")
    for stop, resume in [
        (own_redis.kill, own_redis.start),
        [lambda n=n: own_redis.process.send_signal(n) for n in (signal.SIGSTOP, signal.SIGCONT)],
    ]:
        api.add("a", hidden=False)
        wait_until(lambda: sorted(api.recommended("new")) == ["a", "b", "c"])
        stop()
        page = api.read("/v1/users/new/recommendations")
        assert (page["degraded"], {item["id"] for item in page["items"]}) == (True, set("abc"))
        assert api.get("/readyz").status_code == 503
        assert api.get("/healthz").status_code == 200
        assert api.metrics()["recsys_degraded"] == 1
        assert api.patch("/v1/items/a", json={"hidden": True}).status_code == 202
        assert api.ids("/v1/channels/default/hot") == ["b", "c"]
        assert api.post("/v1/events", json={"user": "ann", "item": "b"}).status_code == 202
        wait_until(lambda: api.read("/dashboard/overview")["problems"])
        resume()
        wait_until(lambda: api.get("/readyz").status_code == 200)
        wait_until(lambda: api.recommended("ann") == ["c"])


def test_a_server_that_has_reached_neither_redis_nor_kafka_says_so(start):
    nowhere = f"{HOST}:{free_port()}"
    api = start(
        flows=False,
        ready=False,
        redis_url=f"redis://:hunter2@{nowhere}/0",
        events=f"kafka://{nowhere}/clicks",
        kafka_message_timeout_ms=100,
    )
    assert api.get("/readyz").json() == dict.fromkeys(("ready", "redis", "log", "dataflows"), False)
    for reply, cause in [
        (api.get("/v1/users/ann/recommendations"), "Redis"),
        (api.post("/v1/events", json=CLICKS), "Kafka"),
    ]:
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        assert cause in reply.json()["error"]
    assert "hunter2" not in api.get("/dashboard/overview").text + api.server.output


def test_posts_go_to_the_events_topic_with_their_arm(site, start, kafka, cluster):
    topic = kafka.create_topic(partitions=3)
    site.use(cluster)
    site.append(
        "recsys.toml", ["[fields]", 'user = "who.id"', "[experiments.trial]", "A={}", "B={}"]
    )
    api = start(events=kafka.url(topic))
    api.post("/v1/events", json={"who": {"id": "ann"}, "item": "a"})
    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": "test"})
    consumer.assign([TopicPartition(topic, number, 0) for number in range(3)])
    try:
        assert json.loads(consumer.poll(30).value())["user"] == "ann"
        api.apply(*CLICKS)
        wait_until(lambda: api.recommended("ann", explain=True) == ["b", "c"])
        page = api.read("/v1/users/ann/recommendations", n=1)
        events = [json.loads(message.value()) for message in consumer.consume(7, 30)]
    finally:
        consumer.close()
    [shown] = [event for event in events if "request_id" in event]
    assert (shown["request_id"], shown["variant"]) == (page["request_id"], page["variant"])
    assert page["variant"]
    assert api.logged() == []


def test_a_retry_of_an_old_event_counts_once_though_lists_have_moved_the_clock(site, start):
    api, event = start(), {"user": 2, "item": "a", "time": "2019-04-10T21:04:39Z", "id": "e-1"}
    api.apply(event)
    api.apply(*[{"user": "ann", "item": "a", "action": "exposure"}] * QUORUM)
    wait_until(lambda: float(site.redis.hget("recsys:job:hot:state", "watermark") or 0) > 1.7e9)
    api.apply(event)
    assert site.redis.zscore("ch:default:hot", "a") == 1


def test_a_model_swap_under_load_fails_no_request_and_mixes_no_versions(start):
    def swap(number):
        """Each version has its own items and its own number of dimensions."""
        matrix = np.random.default_rng(number).normal(size=(300, 8 + number)).astype("f4")
        items = Vectors([f"m{number}-{row}" for row in range(300)], matrix)
        version = publish(
            load(), Model(Info("imported"), items, Vectors(["ann"], matrix[:1]))
        ).version
        wait_until(lambda: api.read("/v1/users/ann/recommendations")["model"] == version)
        return version

    def ask():
        pages = []
        while not done.is_set():
            pages.append(api.read("/v1/users/ann/recommendations", source="embedding"))
        return pages

    api, done = start(flows=False, api_exposures=False), threading.Event()
    versions = [swap(0)]
    with ThreadPoolExecutor(3) as pool:
        asking = [pool.submit(ask) for _ in range(3)]
        try:
            versions += [swap(number) for number in range(1, 5)]
        finally:
            done.set()
    pages = [page for each in asking for page in each.result()]
    assert len({page["model"] for page in pages}) > 2
    for page in pages:
        assert (len(page["items"]), page.get("degraded")) == (10, None)
        assert page["items"][0]["id"] == f"m{versions.index(page['model'])}-0"
    assert api.logged() == []
    wait_until(lambda: f'recsys_model_age_seconds{{version="{versions[-1]}"}}' in api.metrics())
