"""The served demo in Chromium: a shop on one origin, and the tracker and the API on another."""

import re
import signal
import socket
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import Error as PlaywrightError
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.processes import HOST, wait_until
from tests.support.site import Site

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder, scratch = tmp_path_factory.mktemp("demo"), tmp_path_factory.mktemp("scratch")
    with Site(folder) as site, socket.socket() as taken, pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(scratch))
        with suppress(OSError):  # As when the console of `recsys up` suggests the demo.
            taken.bind((HOST, 8000))
            taken.listen()
        child = site.start("demo", "--serve")
        pattern = re.compile(r"shop: (\S+)\n.*is up: (\S+)")
        shop, console = child.wait_until(lambda: pattern.search(child.output), timeout=200).groups()
        with httpx.Client(base_url=console, trust_env=False, timeout=60) as api:
            api.shop = shop
            yield api
        child.send_signal(signal.SIGINT)
        assert child.wait(30) == 0
        assert "Traceback" not in child.output and not list(scratch.iterdir())


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, demo):
    faults = []
    with browser.new_context(viewport={"width": 1100, "height": 900}) as context:
        page = context.new_page()
        page.posted = []
        page.on("pageerror", faults.append)
        page.on("request", lambda r: "/v1/events" in r.url and page.posted.extend(r.post_data_json))
        page.goto(demo.shop)
        expect(page.locator("#home a")).to_have_count(6)
        prices = page.locator(".recsys-price").all_text_contents()
        assert prices and all(re.fullmatch(r"\d+(\.\d\d)?", price) for price in prices)
        yield page
    assert not faults


def agree(page):
    with page.expect_response(lambda r: "/home" in r.url and "recsys-user" in r.request.headers):
        page.get_by_role("button", name="Agree").click()
    return page.evaluate("recsys.guest()")


def shown(page, placement):
    expect(page.locator(f"#{placement} a").first).to_be_visible()
    links = page.locator(f"#{placement} a").evaluate_all("all => all.map(a => a.href)")
    return [link.rpartition("=")[2] for link in links]


def history(demo, user):
    found = demo.get(f"/v1/users/{user}/history").json()["items"]
    return [(each["action"], each["id"]) for each in reversed(found)]


def test_a_guest_browses_logs_in_and_buys_and_the_placement_earns_it(demo, page):
    def revenue():
        rows = demo.get("/v1/views/placements_by_day").json()
        rows = rows["rows"] if isinstance(rows, dict) else rows
        return sum(float(row["revenue"]) for row in rows if row["placement"] == "best")

    agree(page)
    before, [item, *_] = shown(page, "home"), shown(page, "best")
    product = demo.get(f"/v1/items/{item}").json()
    page.locator("#best a").first.click()
    expect(page.get_by_role("heading", name=product["title"])).to_be_visible()
    page.get_by_role("button", name="Add to cart").click()
    expect(page.get_by_role("heading", name="Your cart")).to_be_visible()
    page.goto(demo.shop)
    after = shown(page, "home")
    channels = [demo.get(f"/v1/items/{id}").json()["channels"] for id in after]
    assert after != before and item not in after and channels.count(product["channels"]) >= 2

    page.get_by_label("Any name").fill("ann")
    page.get_by_role("button", name="Log in").click()
    actions = [(action, item) for action in ("click", "view", "cart")]
    assert wait_until(lambda: history(demo, "ann"), "the guest's history to be Ann's") == actions
    assert revenue() == 0  # The generated shoppers never see this placement.
    page.get_by_role("link", name="Cart (1)").click()
    page.get_by_role("button", name="Buy").click()
    assert wait_until(revenue, "the revenue") == product["properties"]["price"]
    page.goto(demo.shop)
    assert shown(page, "again") == [item]


def test_nothing_is_stored_or_sent_without_consent(demo, page):
    page.locator("#home a").first.click()
    shown(page, "similar")
    assert (page.posted, page.evaluate("localStorage.length"), page.context.cookies()) == (
        [],
        0,
        [],
    )
    page.goto(demo.shop)
    agree(page)
    assert page.evaluate("localStorage.length") > 0
    page.evaluate("recsys.consent(false)")
    assert page.evaluate("localStorage.length") == 0


def test_an_item_is_shown_only_once_it_was_on_screen(page):
    def exposed(placement):
        page.wait_for_timeout(50)  # Lets Playwright deliver the requests.
        return sorted(e["item"] for e in page.posted if e.get("placement") == placement)

    page.add_style_tag(content="#best { margin-top: 3000px }")
    agree(page)
    wait_until(lambda: exposed("home") == sorted(shown(page, "home")), "the first list")
    assert exposed("best") == []
    for placement in ("best", "home", "best"):
        page.locator(f"#{placement}").scroll_into_view_if_needed()
        wait_until(lambda: exposed("best") == sorted(shown(page, "best")), "the second list")
    assert {(e["action"], len(e["request_id"])) for e in page.posted} == {("exposure", 24)}


def test_events_survive_an_outage_and_a_navigation_and_count_once(demo, page):
    def hot():
        found = demo.get("/v1/channels/quiet/hot").json()["items"]
        return [(each["id"], each["score"]) for each in found]

    def lose_the_reply(route):
        with suppress(PlaywrightError):  # The page may be left meanwhile, which ends the request.
            route.fetch()
            route.abort()

    demo.put("/v1/items/rare", json={"title": "Rare", "channels": ["quiet"]})
    guest = agree(page)
    page.route("**/v1/events*", lose_the_reply)
    page.evaluate("recsys.track('like', 'rare')")
    page.wait_for_timeout(10)
    wait_until(lambda: page.wait_for_timeout(20) or hot() == [("rare", 1)], "the first attempt")
    page.route("**/v1/events*", lambda route: route.abort())
    page.evaluate(
        "Promise.all([recsys.track('share', 'rare'), recsys.track('view', 'no such item')])"
    )
    page.goto("about:blank")
    page.unroute("**/v1/events*")
    page.goto(demo.shop)
    page.wait_for_function("!Object.keys(localStorage).some(key => key.includes(':event:'))")
    wait_until(lambda: ("share", "rare") in history(demo, guest), "the second event")
    assert sum(event["action"] == "like" for event in page.posted) >= 2
    assert hot() == [("rare", 2)]


def test_the_generated_shoppers_click_in_both_arms(demo):
    def arms():
        [experiment] = demo.get("/dashboard/overview").json()["experiments"]["value"]
        return experiment["arms"]

    wait_until(lambda: all(arm["clicks"] for arm in arms()), "clicks in both arms")
