import json
import time

import pytest
from playwright.sync_api import expect

from recsys.logs.own import OwnLog
from tests.support.browser import chromium

MARKUP = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">'
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test on a script error, a breach of the policy, or a request to another site."""
    faults, urls = [], []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: urls.append(request.url))
        yield page
    assert not faults
    assert len({url.split("/")[2] for url in urls}) == 1


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_from_the_key_and_the_empty_state_to_moving_figures(site, start, page):
    api = start(api_key="open-sesame", api_refresh_seconds=0.1)
    page.goto(api.url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("That is not the key.")).to_be_visible()
    page.get_by_label("API key").fill("open-sesame")
    page.keyboard.press("Enter")

    expect(page.locator("#welcome")).to_contain_text("recsys import events")
    expect(page.locator("#welcome")).to_be_visible()
    example = page.locator("#post-example").inner_text()
    assert site.spawn(["sh", "-c", example], api_key="open-sesame").wait(30) == 0
    expect(page.locator("#welcome")).to_be_hidden()
    expect(page.locator("#rate")).to_contain_text("1 in all")

    api.apply(*({"user": n % 7, "item": "42"} for n in range(1500)))
    OwnLog(site.home, "events").append([MARKUP.encode()])
    expect(page.locator("#rate")).to_contain_text("1,502 in all")
    expect(page.locator(".channel .hot .figure")).to_have_text("1,501")
    expect(page.locator("#rejected .big")).to_have_text("1")
    expect(page.locator("#rejects code")).to_have_text(MARKUP)
    expect(page.locator("#visitors .big")).to_have_text("8")
    order = {"order_id": 1, "seller_id": MARKUP, "item_id": 42, "time": time.time()}
    for log, record in (("orders", order), ("payments", order | {"amount": 19.9})):
        OwnLog(site.home, log).append([json.dumps(record).encode()])
    expect(page.locator("#sales .big")).to_have_text("19.90")
    expect(page.locator("#sellers .name")).to_have_text(MARKUP)
    assert max(api.read("/dashboard/overview")["rates"]) > 0

    api.server.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    api.start()
    expect(page.get_by_role("status")).to_contain_text("Live")


def test_a_click_changes_the_list_and_markup_stays_text(start, page):
    api = start(api_refresh_seconds=0.1)
    old = time.time() - 30 * 86400
    for number in range(12):
        api.add(
            f"s{number}", title=f"Sport {number}", tags=["sport"], channels=["a"], published=old
        )
    api.add("x", title=MARKUP, tags=[MARKUP], channels=[MARKUP], published=old)
    api.add("y", title="Its sequel " * 40, tags=[MARKUP], channels=[MARKUP], published=old)
    clicks = [{"user": n, "item": f"s{n}", "channel": "a"} for n in range(12)]
    api.apply(*clicks, *({"user": f"f{n}", "item": "x", "channel": MARKUP} for n in range(2)))

    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(api.url)
    expect(page.locator(".channel h2").first).to_have_text(MARKUP)
    expect(page.locator(".channel .hot .name").first).to_have_text(MARKUP)
    assert fits(page)

    user = f"a/b {MARKUP}"
    page.get_by_role("link", name="Look up a user").click()
    page.get_by_label("User id").fill(user)
    page.keyboard.press("Enter")
    titles = page.locator(".pick .title .name")
    expect(titles).to_have_count(10)
    expect(page.locator("#picks")).not_to_contain_text("Its sequel")
    titles.get_by_text(MARKUP).click()
    expect(page.locator("#history .name")).to_have_text(MARKUP)
    expect(page.locator(".pick", has_text="Its sequel")).to_contain_text("Has tags they favour")
    expect(page.locator("#picks")).not_to_contain_text(MARKUP)
    assert fits(page)
    assert [(e["item"], e["channel"]) for e in api.logged() if e["user"] == user] == [("x", MARKUP)]
    assert page.evaluate("[window.ran, document.scripts.length]") == [None, 1]

    page.get_by_role("link", name="Overview").click()
    shown = {"user": "ann", "action": "exposure", "variant": MARKUP}
    api.apply(*(shown | {"item": f"s{n}"} for n in range(4)), {"user": "ann", "item": "s0"})
    expect(page.locator("#experiments td")).to_have_text([MARKUP, "1", "25.0%", "baseline"])
    assert fits(page)
    api.delete("/v1/items/s3")
    assert '"s3"' not in api.get("/dashboard/overview").text
