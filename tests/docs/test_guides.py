"""Every command of the two guides runs, and gives what the guide says."""

import csv
import re
from functools import partial

import msgspec
import pytest

from tests.support.manual import blocks, shell
from tests.support.processes import wait_until
from tests.support.up import Up

pytestmark = pytest.mark.slow

SHOP, NEWS = "docs/guide-shop.md", "docs/guide-news.md"


def start(site, command):
    up = Up(site, command.split()[1:])
    return up, partial(shell, site, url=up.url)


def lists(output):
    replies = msgspec.json.Decoder().decode_lines(output)
    return [[item["id"] for item in reply["items"]] for reply in replies if "items" in reply]


def test_the_shop(site):
    importing, judging, up, asking, patching, buying, figures, email = blocks(SHOP, "sh")
    shell(site, importing)
    (site.folder / "recsys.toml").write_text(*blocks(SHOP, "toml"))
    firsts = re.findall(r"^1 +(\S+)", shell(site, judging), re.M)
    assert firsts == ["kettle", "black-tea", "gas", "green-tea"]

    _, run = start(site, up)
    home, product, cart, again = lists(run(asking))
    assert (len(home), "black-tea" in product, again) == (4, True, ["green-tea", "teapot"])
    assert set(cart) == {"kettle", "green-tea"}
    assert "white-tea" not in home + product
    run(patching)
    assert not any("black-tea" in each for each in lists(run(asking)))

    run(buying)
    wait_until(lambda: re.search(r"cart .* 39", run(figures)), "the revenue")
    run(email)
    with (site.folder / "email.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["user_id"] for row in rows} == {"ann", "bob", "eve"}
    assert all(row["title"] and row["url"] == f"/p/{row['item_id']}" for row in rows)


def test_the_news_site(site):
    up, publishing, clicking, steering, again, reading, report = blocks(NEWS, "sh")
    placements, experiment = blocks(NEWS, "toml")
    (site.folder / "recsys.toml").write_text(placements)
    server, run = start(site, up)
    assert lists(run(publishing))[0][0] == "2"
    front, most_read = lists(run(clicking))
    assert (front[0], "3" in front, most_read[0]) == ("4", False, "3")
    assert lists(run(steering)) == [["5", "4", "1"]]

    server.child.stop()
    (site.folder / "recsys.toml").write_text(placements + experiment)
    _, run = start(site, again)
    assert set(re.findall(r'"fresh:(\w+)"', run(reading))) == {"control", "lifted"}
    wait_until(lambda: re.search(r"^lifted .* too few clicks", run(report), re.M), "the report")
