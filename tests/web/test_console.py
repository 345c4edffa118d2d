"""The console in a browser, on one shared shop."""

import itertools
import json
import re
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
from playwright.sync_api import expect

from recsys.analytics.experiments import record_plans
from recsys.logs.own import OwnLog
from recsys.settings import Settings
from recsys.settings.operations import Arm
from tests.support.api import shared_api
from tests.support.console import cut_text, refreshes, visit
from tests.support.processes import wait_until

MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
HEADLINE = "The council votes at last on the long-delayed plan for a bridge over the river " * 2
SETTINGS = """
[api]
editor_key = "editor"
refresh_seconds = 0.1
[placements.home]
n = 4
[placements.cart]
list = "together"
[placements.local]
filter = "country = $country"
"""


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_api(tmp_path_factory.mktemp("console"), SETTINGS, api_key="admin") as api:
        image = {"image": f"{api.url}/static/icon.svg", "price": 12.5, "country": "DE"}
        add(api, {f"film{n}": f"Film {n}" for n in range(300)}, "films")
        add(api, {"kettle": "Café kettle", "cup": "Tea cup"}, "a-shop", properties=image)
        api.apply(*({"user": f"fan{n}", "item": f"film{n % 20}"} for n in range(100)))
        yield api


def add(api, titles, channel, **fields):
    fields |= {"channels": [channel], "published": time.time() - 30 * 86400}
    items = [{"id": id, "title": title, **fields} for id, title in titles.items()]
    api.post("/v1/items", json=items).raise_for_status()


def show(api, variant, users, clicking):
    """Each user is shown an item under the variant, and the first `clicking` click it."""
    seen = [{"user": f"{variant}{n}", "item": "ad", "channel": "ads"} for n in range(users)]
    api.apply(*(each | {"action": "exposure", "variant": variant} for each in seen))
    api.apply(*seen[:clicking])


@contextmanager
def traffic(api, channel, items):
    """Clicks that keep bringing another of the items to the top of the channel."""
    over = threading.Event()

    def run():
        with httpx.Client(base_url=api.url, headers=api.headers, trust_env=False) as client:
            for turn, item in zip(range(600), itertools.cycle(items)):
                click = {"item": item, "channel": channel}
                client.post("/v1/events", json=[click | {"user": n} for n in range(turn + 1)])
                if over.wait(0.1):
                    return

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(80):
        if target.evaluate("(element) => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"the keyboard does not reach {target}")


def test_an_editor_finds_pins_and_hides_by_keyboard_while_traffic_flows(api, page):
    def home():
        return api.ids("/v1/placements/home", user="someone", exposures=False)

    keys, notice = page.keyboard, page.locator("#notice")
    with traffic(api, "films", ["film1", "film2", "film3"]):
        visit(page, api)
        expect(page.get_by_label("Key")).to_be_focused()
        keys.type("editor\n")
        expect(page.locator("#rate")).to_be_visible()
        keys.press("/")
        expect(page.get_by_role("searchbox")).to_be_focused()
        keys.type("KETT cafe", delay=40)
        expect(page.locator("#results .name")).to_have_text(["Café kettle"])
        expect(page.get_by_role("searchbox")).to_have_value("KETT cafe")
        tab_to(page, page.get_by_role("link", name="Café kettle"))
        keys.press("Enter")

        tab_to(page, page.get_by_role("form", name="Pin in home").get_by_label("Position"))
        keys.type("2")
        refreshes(page, 2)
        keys.press("Enter")
        expect(notice).to_contain_text("Pinned “Café kettle” to position 2 of home")
        assert home()[1] == "kettle"

        keys.press("Shift+Tab")
        keys.press("Shift+Tab")
        keys.press("Enter")
        expect(page.get_by_role("button", name="Unhide Café kettle")).to_be_focused()
        assert "kettle" not in home()
        tab_to(page, notice.get_by_role("button", name="Undo"))
        keys.press("Enter")
        expect(notice).to_contain_text("Unhid")
        assert home()[1] == "kettle"

    api.server.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    expect(page.locator("#state")).to_contain_text("Unknown")
    api.start()
    visit(page, api, "changes")
    listed = ["Unhid Café kettle", "Hid Café kettle", "Pinned Café kettle to position 2 of home"]
    expect(page.locator("#changes .what p")).to_have_text(listed)
    expect(page.locator("#changes button")).to_have_count(2)
    page.get_by_role("button", name="Undo: Pinned").press("Enter")
    expect(notice.get_by_role("button", name="Undo")).to_be_focused()
    assert api.read("/v1/placements/home/pins") == []


def test_revenue_is_shown_under_the_placement_that_earned_it(api, page):
    for name, query in (("home", {"among": "cup"}), ("cart", {"items": "kettle", "among": "cup"})):
        shown = api.read(f"/v1/placements/{name}", user="buyer", seen="allow", **query)
        wait_until(lambda id=shown["request_id"]: id in str(api.logged()))
        api.apply({"user": "buyer", "item": "cup", "request_id": shown["request_id"]})
    bought = {"user": "buyer", "item": "cup", "order_id": "1"}
    api.apply(bought | {"action": "purchase", "value": 1234.5})
    visit(page, api, "placements", key="editor")
    home, cart = (page.get_by_role("region", name=name).locator("b") for name in ("home", "cart"))
    expect(cart).to_have_text(["1", "100.0%", "1,234.50"])
    expect(home).to_have_text(["1", "100.0%", "0.00"])
    api.apply(bought | {"action": "refund", "value": 34.5})
    expect(cart.last).to_have_text("1,200.00")
    expect(page.locator("[title$=': 1,200.00']:last-child")).to_have_count(1)

    visit(page, api, "item", id="cup")
    expect(page.locator("#properties")).to_contain_text("price12.5")
    expect(page.locator("#figures [data-name=click] b")).to_have_text("2")
    expect(page.locator("#figures [data-name=purchase] b")).to_have_text("1")
    page.wait_for_function("() => document.querySelector('.head img').naturalWidth > 0")
    visit(page, api, "item", id="film7")
    expect(page.locator("#similar .name").first).to_contain_text("Film")


def test_text_wraps_at_every_size_and_markup_stays_text(api, page):
    add(api, {"long": HEADLINE, "../x?#": MARKUP, "word": "w" * 200}, MARKUP, tags=[MARKUP])
    user = f"a/b {MARKUP}"
    api.apply(*({"user": user, "item": id, "channel": MARKUP} for id in ("long", "../x?#")))
    for arm in "ab":
        show(api, f"wordy:{'a-long-name-' * 4}{arm}", 1, 0)
    pages = [
        ("", {}, HEADLINE.strip()),
        ("items", {"q": "script"}, MARKUP),
        ("item", {"id": "../x?#"}, MARKUP),
        ("preview", {"user": user}, "w" * 200),
        ("experiments", {}, "name-b"),
    ]
    visit(page, api, key="admin")
    for name, params, text in pages:
        visit(page, api, name, **params)
        expect(page.locator(f".page.{name or 'overview'}")).to_contain_text(text)
        for width, height in ((1920, 1080), (360, 740)):
            page.set_viewport_size({"width": width, "height": height})
            assert cut_text(page) == [], (name, width)
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 1]


def test_rejects_are_counted_and_listed_newest_first_but_not_for_editors(api, page):
    visit(page, api, key="admin")
    OwnLog(api.site.home, "events").append([b'["an old secret"]'])
    expect(page.locator("#rejected .big")).to_have_text("1")
    payments = [json.dumps({"order_id": n, "amount": MARKUP}).encode() for n in range(200)]
    OwnLog(api.site.home, "payments").append(payments)
    expect(page.locator("#rejected .big")).to_have_text("201")
    newest = page.locator("#rejects li").first
    expect(newest.locator("code")).to_have_text(payments[-1].decode())
    expect(newest.locator("small")).to_have_text(re.compile(r"payments.*offset 199 · .*\d\d:\d\d"))
    page.get_by_text("9 more").click()
    refreshes(page, 2)
    expect(page.locator("#rejects code").last).to_be_visible()
    expect(page.locator("#rejects code").last).to_contain_text("an old secret")

    for_editors = api.get("/dashboard/overview", headers={"authorization": "Bearer editor"})
    assert for_editors.json()["jobs"]["value"]["rejected"] == 201
    assert "secret" not in for_editors.text


def test_an_ended_experiment_keeps_its_figures_and_its_verdict(api, page):
    planned = {"split": {"control": Arm(90), "bold": Arm(10)}}
    record_plans(Settings(home=api.site.home, experiments=planned))
    show(api, "split:control", 900, 90)
    show(api, "split:bold", 100, 50)
    visit(page, api, "experiments", key="editor")
    report = page.locator("[data-key=split]")
    expect(report.locator(".verdict")).to_have_text(
        "Click rate: bold is 400.0% better than control."
    )
    expect(report.locator("th")).to_have_text(
        ["Arm", "Click rate", "Users", "Impressions", "Clicks"]
    )
    bold = ["bold", re.compile(r"50.0%\+400.0% \(.* to .*\)"), "100", "100", "50"]
    expect(report.locator("tr").last.locator("td")).to_have_text(bold)
    expect(report.locator(".badge")).to_have_text("ended")
    expect(report).not_to_contain_text("split is off")


def test_every_arm_channel_and_action_can_be_reached(api, page):
    for arm in range(10):
        show(api, f"many:arm{arm}", 60, 50 if arm == 9 else 12)
    # All that is left of a channel whose actions have passed out of the trends.
    api.site.redis.zadd("ch:gone%3Aquiet:hot", {"relic": 3})
    api.site.redis.sadd("recsys:channels", "gone:quiet")
    api.apply(*({"user": "reader", "item": f"old{n}", "time": 1e9 + n} for n in range(232)))

    visit(page, api, key="admin")
    expect(page.locator("[data-key=many]")).to_contain_text("arm9 is 316.7% better than arm0")
    page.get_by_role("link", name="many").click()
    expect(page.locator("[data-key=many] tbody tr")).to_have_count(10)
    page.get_by_role("link", name="Channels", exact=True).click()
    page.get_by_role("link", name="gone:quiet").click()
    expect(page.locator(".hot li")).to_have_text(["relic3"])
    visit(page, api, "preview", user="reader")
    for count in (20, 80):
        expect(page.locator("#history .steps li")).to_have_count(count)
        page.get_by_role("button", name="Show older actions").click()
    expect(page.locator("#history .steps .name")).to_have_text(
        [f"old{n}" for n in range(232)][::-1]
    )


def test_an_item_hidden_from_a_long_history_is_named_with_its_reason(api, page):
    buffs = [f"buff{n}" for n in range(4)]
    api.apply(*({"user": u, "item": f"film{n}"} for u in buffs for n in range(250)))
    # With fewer clicks, these rank below hundreds of films that they have seen.
    api.apply(*({"user": f"{u}-{n}", "item": f"film{n}"} for u in "abc" for n in range(250, 260)))
    film = next(id for id in api.recommended("buff0", explain=True) if "film" in id)
    title = api.read(f"/v1/items/{film}")["title"]
    visit(page, api, "item", key="editor", id=film)
    page.get_by_role("button", name="Hide").dblclick(delay=150)
    expect(page.locator(".head .badge")).to_have_text("hidden")
    visit(page, api, "preview", user="buff0")
    expect(page.locator(f'#removed li[data-key="{film}"]')).to_have_text(f"{title}hidden")
    expect(page.locator("#history")).to_have_count(0)
    api.patch(f"/v1/items/{film}", json={"hidden": False})


def test_a_reason_names_the_cause_by_title_and_is_the_largest_part(api, page):
    add(api, {"part1": "Dune", "part2": "Arrakis"}, "series", tags=["sand"])
    for n, item in itertools.product(range(8), ("part1", "part2")):
        api.apply({"user": f"viewer{n}", "item": item, "action": "watch"})
    api.apply({"user": "newcomer", "item": "part1", "action": "watch"})
    visit(page, api, "preview", key="editor", user="newcomer")
    sequel = page.locator("#picks [data-key=part2]")
    expect(sequel.locator(".why")).to_have_text("Because they watched Dune")
    largest = sequel.locator(".parts i").first.get_attribute("class")
    expect(sequel.locator(".why")).to_contain_class(largest)

    page.get_by_role("link", name="local").click()
    page.get_by_label("$country").fill("DE")
    page.keyboard.press("Enter")
    expect(page.locator("#picks img")).to_have_count(2)


def test_the_focus_and_a_selection_stay_while_the_list_moves(api, page):
    ids = [f"race{n}" for n in range(12)]
    api.apply(*({"user": "first", "item": id, "channel": "A"} for id in ids))
    visit(page, api, key="editor")
    hot = page.locator(".channel[data-key='A'] .hot")
    [first] = api.ids("/v1/channels/A/hot", n=1)
    focused = hot.get_by_text(first, exact=True)
    tab_to(page, focused)
    with traffic(api, "A", [id for id in ids if id != first]):
        expect(hot.locator(".gone")).to_have_attribute("data-key", first)
        refreshes(page, 2)
    expect(focused).to_be_focused()

    page.locator("#rate").click()
    expect(hot.locator(".gone")).to_have_count(0)
    last = hot.locator(".name").last.inner_text()
    hot.get_by_text(last, exact=True).evaluate(
        "(a) => getSelection().selectAllChildren(a.parentNode)"
    )
    api.apply(*({"user": n, "item": last, "channel": "A"} for n in range(500)))
    expect(hot.locator(".name").first).to_have_text(last)
    assert page.evaluate("String(getSelection())") == last
    expect(hot.locator(".name")).to_have_text(api.ids("/v1/channels/A/hot", n=7))


def test_looking_changes_nothing(api, page):
    def written():
        counted = {k: v for k, v in api.metrics().items() if "lists_total" in k or "exposures" in k}
        return api.logged("articles"), api.logged("control"), counted, "looked" in str(api.logged())

    before, methods = written(), set()
    page.on("request", lambda request: methods.add(request.method))
    visit(page, api, "preview", key="admin", user="looked-at", placement="home")
    page.locator("#picks .name").first.dblclick()
    expect(page.locator("#properties")).to_be_visible()
    page.go_back()
    page.get_by_label("User id").fill("looked-at-too")
    page.locator("#picks .name").last.click()
    expect(page.locator("#properties")).to_be_visible()
    assert (written(), methods) == (before, {"GET"})
    assert api.read("/v1/users/looked-at/history")["items"] == []
