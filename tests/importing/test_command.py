"""`recsys import` as a user runs it."""

import json
import os
import pty
import random
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

from recsys import Recommender
from recsys.logs.own import OwnLog
from tests.support.manual import blocks, shell
from tests.support.site import RECSYS


@pytest.mark.slow
def test_movielens_imports_as_it_is(site, real_data):
    folder = real_data / "ml-latest-small"
    assert site.json("import", "items", folder)["added"] == 9742
    report = site.json("import", "events", folder / "ratings.csv")
    assert (report["added"], report["rejected"]) == (100_836, 0)
    assert site.redis.zscore("ch:default:hot", "356") == 329
    with Recommender() as recommender:
        assert recommender.item("11").title == "American President, The (1995)"


def test_the_report_explains_rejected_rows_and_failed_sources(site):
    site.append("orders.csv", ["Buyer Name,Thing", "007,lamp", ",lamp", ",rug"])
    site.append("other.csv", ["a,b", "1,2"])
    mapping = ["--map", "user=Buyer Name", "item=Thing"]
    result = site.recsys("import", "events", "other.csv", *mapping, "orders.csv", check=False)
    assert result.returncode == 1
    assert "orders.csv: 1 event added" in result.stdout
    assert "2 rows rejected: user is missing (first at line 3 of orders.csv)" in result.stdout
    assert "other.csv: it has no column 'Buyer Name'" in result.stderr
    assert site.redis.zscore("ch:default:hot", "lamp") == 1


def test_a_terminal_shows_progress(site):
    site.append("[red].csv", ["user,item", "ann,1", ",1"])
    screen, terminal = pty.openpty()
    command, environment = [RECSYS, "import", "events", "[red].csv"], site.environment()
    with subprocess.Popen(command, stderr=terminal, env=environment | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while text := os.read(screen, 4096):
                shown += text
    os.close(screen)
    assert b"Updating Redis" in shown
    assert b"Reading [red].csv" in shown


@pytest.mark.slow
def test_a_killed_import_is_finished_by_the_next(site):
    pick = random.Random(0).randrange
    rows = [(f"u{pick(20)}", f"i{pick(20)}", 10**9 + pick(50)) for _ in range(160_000)]
    site.append("clicks.csv", ["user,item,time", *(",".join(map(str, row)) for row in rows)])
    log = OwnLog(site.home, "events")
    importing = site.start("import", "events", "clicks.csv")
    importing.wait_until(log.segments)
    importing.stop()
    site.recsys("import", "events", "clicks.csv")
    lines = b"".join(log.segment(first).read_bytes() for first in log.segments()).splitlines()
    assert Counter((e["user"], e["item"], e["time"]) for e in map(json.loads, lines)) == Counter(
        rows
    )
    scores = dict(site.redis.zrange("ch:default:hot", 0, -1, withscores=True))
    assert scores == Counter(item.encode() for _, item, _ in rows)


def test_hashes_become_tags_and_interests_that_survive_a_rebuild(site, own_redis):
    theirs = own_redis.client
    theirs.hset("item:1", mapping={"tag:action": 1, "tag:comedy": 0, "title": "Heat"})
    theirs.hset("item:2", "tag", "movie")
    theirs.hset("item:3", "tag:action", "much")
    theirs.hset("user:1", mapping={"activity:movie": 3, "name": "not ours to read"})
    theirs.zadd("user:1:recs", {"1": 1})
    report = site.json("import", "hashes", own_redis.url)
    assert (report["added"], report["rejected"]) == (3, 1)
    theirs.hset("user:1", "activity:action", 1)
    assert site.json("import", "hashes", own_redis.url)["added"] == 1
    site.redis.flushdb()
    site.recsys("rebuild")
    assert not site.redis.exists("ch:default:hot")
    with Recommender() as recommender:
        assert recommender.item("1").tags == ("action",)
        assert list(recommender.history("1").interests) == ["movie", "action"]
        assert [each.id for each in recommender.recommend("1", source="tags").items] == ["2", "1"]


def test_the_manual_s_commands_run(site):
    output = shell(site, "".join(blocks("docs/your-data.md", "sh")))
    for_ann, for_zoe = output.split("4 item and 1 user")
    assert for_ann.index("Shrek") < for_ann.index("Heat")
    assert for_zoe.index("Heat") < for_zoe.index("Up") < for_zoe.index("Toy Story")


@pytest.mark.parametrize("one, two", [("1", "2"), ("1.0", "2.0")])
def test_files_that_each_number_their_rows_from_one_lose_no_event(site, one, two):
    first = [f"{one},ann,x", f"{two},bob,x", f"{two},bob,x"]
    for name, rows in {"a.csv": first, "b.csv": [f"{one},eve,x"]}.items():
        site.append(name, ["id,user,item,time", *(f"{row},1700000000" for row in rows)])
    site.recsys("import", "events", "a.csv", "b.csv")
    assert site.redis.zscore("ch:default:hot", "x") == 3


def test_python_files_in_the_working_folder_are_not_run(site):
    for name in ("dataflows/__init__.py", "redis.py", "random.py"):
        site.append(name, ["raise SystemExit('not ours')"])
    site.recsys("import", "events", site.append("a.csv", ["user,item", "ann,x"]))
    assert site.redis.zscore("ch:default:hot", "x") == 1
