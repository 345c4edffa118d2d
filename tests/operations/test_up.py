import itertools
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from recsys.settings import load
from recsys.store import connect
from tests.support.processes import HOST, wait_until
from tests.support.up import alive, gone


def hot(url):
    items = httpx.get(f"{url}/v1/channels/news/hot?n=100").raise_for_status().json()["items"]
    return {item["id"]: item["score"] for item in items}


def post_until(stop, url, acknowledged, unanswered):
    """Never sends an event twice, so a retry cannot hide a loss."""
    with httpx.Client() as client:
        for number in itertools.takewhile(lambda _: not stop.wait(0.005), itertools.count()):
            event = {"user": "ann", "item": str(number), "channel": "all"}
            try:
                answered = client.post(f"{url}/v1/events", json=event).is_success
            except httpx.TransportError:
                answered = False
            (acknowledged if answered else unanswered).add(event["item"])


def test_killing_each_part_in_turn_loses_no_acknowledged_event(site, up):
    site.set(redis_url=None)
    running, stop, acknowledged, unanswered = up(), threading.Event(), set(), set()

    def counted():
        with connect(load()) as store:
            scores = store.client.zrange("ch:all:hot", 0, -1, withscores=True)
        return {item.decode(): score for item, score in scores}

    def flowing():
        before = len(acknowledged)
        running.child.wait_until(lambda: len(acknowledged) > before + 20, "acknowledgements")

    with ThreadPoolExecutor(1) as pool:
        poster = pool.submit(post_until, stop, running.url, acknowledged, unanswered)
        try:
            for name in ("dataflows", "redis", "api", "schedule"):
                flowing()
                victim = running.part(name)
                victim.kill()
                gone([victim])
                running.child.wait_until(lambda name=name: running.part(name), f"a new {name}")
            flowing()
        finally:
            stop.set()
        poster.result()
    running.child.wait_until(lambda: acknowledged <= counted().keys(), "every event")
    assert set(counted().values()) == {1}
    assert counted().keys() <= acknowledged | unanswered
    assert site.json("verify")["ok"]

    everyone = [*running.family(), *running.local_redis()]
    running.child.send_signal(signal.SIGINT)
    assert running.child.wait(30) == 0
    assert gone(everyone)
    assert not running.local_redis()
    assert "Traceback" not in running.child.output


def test_it_works_as_soon_as_it_gives_its_address_and_leaves_no_orphans(up):
    running = up(follow=False)
    click = {"user": "ann", "item": "a", "channel": "news"}
    assert httpx.post(f"{running.url}/v1/events?wait=true", json=click, timeout=30).is_success
    wait_until(lambda: hot(running.url) == {"a": 1})
    everyone = running.family()
    assert alive(running.part("dataflows"))
    running.child.stop()
    assert gone(everyone)


def test_a_part_that_cannot_start_ends_it_with_the_reason(site, own_redis):
    site.use(own_redis)
    own_redis.client.set("ch:news:hot", "something else")
    events = site.append("events.log", [{"user": "ann", "item": "a", "channel": "news"}])
    result = site.recsys("up", "--port", 0, check=False, events=events)
    assert result.returncode == 1
    assert "ch:news:hot holds a string" in result.stderr
    assert "dataflows.all cannot start" in result.stderr


def test_a_port_in_use_is_refused_at_once(site):
    with socket.create_server((HOST, 0)) as taken:
        result = site.recsys("up", "--port", taken.getsockname()[1], check=False)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "in use" in result.stderr


def test_a_bad_setting_is_refused_at_once(site):
    result = site.recsys("up", "--port", 0, check=False, schedule_train="daily")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "train = 'daily'" in result.stderr
