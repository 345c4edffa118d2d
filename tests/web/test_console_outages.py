"""The console from the empty state on, and while Redis, the jobs or Kafka fail it."""

import json
import re
import signal
import time

import pytest
from playwright.sync_api import expect

from recsys.logs.own import OwnLog
from tests.support.console import visit

LAST_READ = re.compile(r"Unknown.*last read \d\d:\d\d:\d\d")


def clicks(count, first=0):
    return [{"user": n, "item": "a", "time": time.time()} for n in range(first, first + count)]


@pytest.mark.slow
def test_from_the_empty_state_through_stopped_jobs_and_a_hung_redis(site, own_redis, start, page):
    site.use(own_redis)
    site.set(events=site.append("events.log", []), api_key="open-sesame")
    site.append("recsys.toml", ["[api]", "editor_key = 'editor'", "refresh_seconds = 0.1"])
    api = start()
    visit(page, api, key="wrong")
    expect(page.get_by_text("That is not the key.")).to_be_visible()
    visit(page, api, key="open-sesame")
    example = page.locator("#welcome pre").first.inner_text()
    assert site.spawn(["sh", "-c", example]).wait(30) == 0
    expect(page.locator("#welcome")).to_be_hidden()
    order = {"order_id": 1, "seller_id": "acme", "item_id": 42, "time": time.time()}
    for log, record in (("orders", order), ("payments", order | {"amount": 19.9})):
        OwnLog(site.home, log).append([json.dumps(record).encode()])
    expect(page.locator(".big:not(#rate *)")).to_have_text(["0", "1", "19.90", "0"])
    expect(page.locator("#sellers .label")).to_have_text("acme")
    expect(page.locator("#state")).to_contain_text("Live")

    api.flow.kill()
    only = site.start_flow("new")
    size = site.append("events.log", clicks(2500)).stat().st_size
    expect(page.locator("#lag")).to_have_text(f"Lag{round(size / 1000)} kBbehind in log files")
    count = page.locator("#jobs .chip").count()
    expect(page.get_by_role("alert")).to_contain_text(f"{count - 1} of {count} jobs are stopped")
    expect(page.locator("#state")).to_contain_text("Degraded")
    expect(page.locator("#rate .big")).to_have_text("Unknown")
    for figure in ("#visitors", "#sales", "#channels", "#experiments"):
        expect(page.locator(figure)).to_contain_text(LAST_READ)

    page.set_viewport_size({"width": 390, "height": 500})
    page.locator("#jobs").scroll_into_view_if_needed()
    own_redis.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#state")).to_contain_text(LAST_READ)
    expect(page.locator("#state")).to_be_in_viewport()
    assert page.evaluate("scrollY") > 500
    expect(page.locator(".big")).to_have_text(["Unknown"] * 5)
    expect(page.locator("#channels .stale")).to_have_css("opacity", "0.5")
    expect(page.locator("main")).not_to_contain_text(re.compile("None|No events"))
    visit(page, api, "preview", user="ann")
    expect(page.locator("#history")).to_contain_text("Unknown")

    own_redis.kill()
    expect(page.get_by_role("alert")).to_contain_text(str(own_redis.port))
    for route in ("overview", "channels"):
        reply = api.get(f"/dashboard/{route}", headers={"authorization": "Bearer editor"})
        assert reply.status_code in (200, 503) and f":{own_redis.port}" not in reply.text
    only.kill()
    api.server.stop()


@pytest.mark.slow
def test_the_figures_follow_kafka_lag_and_a_failover(site, kafka, sentinel, start, page):
    def send(count, first):
        kafka.send(topic, clicks(count, first))

    def shows(count):
        expect(page.locator("#rate .note")).to_have_text(f"{count:,} in all")
        expect(page.locator(".hot .figure")).to_have_text(f"{count:,}")
        expect(page.locator("#lag .big")).to_have_text("0")
        expect(page.locator("#state")).to_contain_text("Live")

    topic = kafka.create_topic(partitions=2)
    site.use(sentinel)
    site.set(events=kafka.url(topic))
    api = start(api_refresh_seconds=0.1)
    visit(page, api)
    send(100, 0)
    shows(100)

    api.flow.send_signal(signal.SIGSTOP)
    send(2400, 100)
    expect(page.locator("#lag")).to_have_text("Lag2,400records behind")
    expect(page.locator(".hot .figure")).to_have_text("100")

    api.flow.send_signal(signal.SIGCONT)
    seen = (
        "() => (window.states ??= new Set()).add(document.querySelector('#state .dot').className)"
    )
    page.evaluate(f"setInterval({seen}, 20)")
    sentinel.fail_over()
    send(500, 2500)
    shows(3000)
    assert "dot bad" in page.evaluate("[...states]")
    api.flow.kill()
