import json
import os
import sys
import time
from pathlib import Path

import pytest

from recsys.analytics import figures, history, spill
from recsys.logs.own import OwnLog
from recsys.maintenance.erase import erase
from recsys.maintenance.rebuild import rebuild
from recsys.runtime.catch_up import catch_up
from recsys.settings import load
from recsys.store import connect, local
from tests.support.lists import scores
from tests.support.residue import files_holding, keys_holding

USER = "erase-me-1234"


@pytest.fixture
def store(site):
    site.set(redis_url=None)
    with connect(load()) as store:
        yield store
    local.stop(site.home)


def post(site, **event):
    OwnLog(site.home, "events").append([json.dumps({"time": time.time(), **event}).encode()])


def traces(site, store):
    return files_holding(site.home, USER) + keys_holding(store.client, USER)


def test_an_erased_user_stays_gone_through_a_rebuild_and_the_counts_stay(site, store):
    ahead = time.time() + 600
    lines = [
        {"user": USER, "item": "a", "action": "exposure", "time": ahead},
        {"user": USER, "item": "a", "time": ahead},
        {"user": USER, "item": "z", "action": "exposure", "time": ahead},
        {"user": USER},
    ]
    site.set(events=site.append("e.log", lines))
    post(site, user=USER, item="b")
    post(site, user="stays", item="b")
    catch_up(load())
    assert traces(site, store)

    erase(load(), store, USER)
    assert traces(site, store) == []
    rebuild(load())
    assert traces(site, store) == []
    assert scores(store.client) == {"a": 1, "b": 2}

    post(site, user=USER, item="later")
    remaining = history.events(load()).select('"user", item').fetchall()
    assert sorted(remaining) == [(USER, "later"), ("stays", "b")]


@pytest.mark.parametrize("log", ["events", "attributions"])
def test_a_view_that_kept_the_id_as_its_least_finds_the_next(site, store, log):
    view = f"CREATE VIEW v AS SELECT item, min(user) AS first, count(*) AS n FROM {log} GROUP BY 1"
    site.set(views=site.append("views.sql", [view]))
    for user, item in ((USER, "a"), ("erase-not", "a"), ("ann", "b"), (USER, "b")):
        post(site, user=user, item=item, action="exposure")
    catch_up(load())
    assert figures.view_rows(load(), store, "v").rows[0]["first"] == USER

    erase(load(), store, USER)
    assert traces(site, store) == []
    catch_up(load())
    assert figures.view_rows(load(), store, "v").rows == [
        {"item": "a", "first": "erase-not", "n": 2},
        {"item": "b", "first": "ann", "n": 2},
    ]


def test_an_erasure_drops_the_users_rows_of_a_dimension_and_no_others(site, store):
    site.append("people.csv", ["id,email", "U7,seven@example.org", "U8,eight@example.org"])
    prices = site.append("prices.csv", ["id,price", "7,7"])
    for name in ("people", "prices"):
        site.append("recsys.toml", [f"[dimensions.{name}]", f'source = "{name}.csv"'])
    view = """CREATE VIEW v AS SELECT email, sum(price) AS spent FROM events
        LEFT JOIN people a ON a.id = 'U' || user JOIN prices b ON b.id = item GROUP BY 1"""
    site.set(views=site.append("views.sql", [view]))
    for user in "78":
        post(site, user=user, item="7")
    catch_up(load())
    prices.write_text("id,price\n7,100\n")
    assert files_holding(site.home, "seven@") and keys_holding(store.client, "seven@")

    erase(load(), store, "7")
    assert files_holding(site.home, "seven@", '"U7"') + keys_holding(store.client, "seven@") == []
    catch_up(load())
    rows = figures.view_rows(load(), store, "v").rows
    assert {row["email"]: row["spent"] for row in rows} == {"eight@example.org": 7, None: 7}


def test_an_erasure_deletes_what_a_killed_query_has_spilled_but_not_a_running_one(site):
    code = f"from recsys.analytics.spill import *; print(new_folder(Path('{site.home}')))"
    child = site.spawn([sys.executable, "-c", code])
    assert child.wait() == 0
    abandoned, in_use = Path(child.output.strip()), Path(spill.new_folder(site.home))
    by_process_id = site.home / f"spill-{os.getpid()}-1"  # Whose owner is not this process.
    for folder in (abandoned, in_use, by_process_id):
        folder.mkdir(parents=True)
    site.recsys("erase", "ann")
    assert [each.exists() for each in (abandoned, in_use, by_process_id)] == [False, True, False]
