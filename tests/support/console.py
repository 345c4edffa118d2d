"""The console in Chromium."""

from contextlib import contextmanager
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect

from tests.support.processes import HOST

expect.set_options(timeout=60_000)


@contextmanager
def watched_page(browser):
    """Fails on a script error, a breach of the policy, or a request that leaves this machine."""
    faults, hosts = [], set()
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: hosts.add(urlsplit(request.url).hostname))
        yield page
    assert not faults
    assert hosts == {HOST}


def visit(page, api, name="", key=None, **params):
    page.goto(f"{api.url}/#{name}?{urlencode(params)}")
    if key:
        page.get_by_label("Key").fill(key)
        page.keyboard.press("Enter")


def refreshes(page, count):
    for _ in range(count + 1):  # A reply is shown before the next request is made.
        page.wait_for_event("request", lambda request: "/overview" in request.url)


def cut_text(page):
    """The texts that their boxes or the window cut off. A box that scrolls cuts nothing."""
    return page.evaluate(
        """() => [...document.querySelectorAll("body *")].filter((box) => {
          const hides = getComputedStyle(box).overflowX === "hidden";
          const { right } = box.getBoundingClientRect();
          const outside = right > innerWidth && !box.closest(".scrolls");
          return box.innerText && (outside || (hides && box.scrollWidth > box.clientWidth));
        }).map((box) => box.innerText)"""
    )
