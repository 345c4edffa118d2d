"""`verify` raises no false alarm, whatever a healthy site has been through."""

import os
import time
from random import Random

import pytest

from recsys.maintenance import verify as verifying
from recsys.maintenance.erase import erase
from recsys.settings import load
from recsys.store import connect
from tests.analytics import flows
from tests.analytics.flows import DAY

VIEWS = """
CREATE VIEW acts AS SELECT time::DATE, count(*), count(DISTINCT user) FROM events GROUP BY 1;
CREATE VIEW shown AS SELECT item, count(*), sum(clicked::INT) FROM attributions GROUP BY 1;
CREATE VIEW lonely AS SELECT count(*) FROM unmatched_clicks;
CREATE VIEW paid AS SELECT seller_id, sum(amount), max(amount) FROM paid_orders GROUP BY 1"""
ACTIONS = ["exposure"] * 4 + ["click"] * 3 + ["purchase", "share", "dislike", "refund", "read"]
LATENESS = [0] * 12 + [600, 3 * 3600, 2 * DAY, 12 * DAY, -23 * 3600]
SEEDS = int(os.environ.get("RECSYS_TEST_SEEDS", "1"))


def messy_logs(random, start, earlier):
    """Half a day of records, of which some are late, early, or changed copies of earlier ones."""
    logs = {"events": [], "orders": [], "payments": [], "articles": []}
    for step in range(150):
        now, number = start + step * 280, f"{start:.0f}-{step}"
        event = {"user": f"u{random.randrange(8)}", "item": f"i{random.randrange(12)}"}
        event |= {"request_id": random.choice([None, number]), "placement": "home"}
        event |= {"variant": random.choice(["trial:A", "trial:B"]), "value": random.choice([1, 5])}
        for action in random.sample(ACTIONS, 3):
            more = {"action": action, "id": random.choice([None, f"{number}-{action}", number])}
            logs["events"].append(event | more | {"time": now - random.choice(LATENESS)})
        for name in random.sample(["orders", "payments", "orders", "payments"], 2):
            sale = {"order_id": number, "seller_id": random.choice("ab"), "amount": step}
            logs[name].append(sale | {"time": now - random.choice(LATENESS)})
    for _ in range(10):
        edit = random.choice([{"title": str(start)}, {"channels": ["a"]}, {"properties": {"n": 2}}])
        logs["articles"].append(edit | {"id": f"i{random.randrange(12)}"})
    for name, lines in logs.items():
        earlier[name] = known = [*earlier.get(name, []), *lines]
        for line in random.sample(known, 10):
            change = {"time": line["time"] + 50, "channel": "b"} if "time" in line else {}
            lines.append(line | random.choice([{}, change]))
    return logs


@pytest.mark.parametrize("seed", range(SEEDS))
def test_late_data_repeats_expiry_and_erasures_raise_no_alarm(site, seed, monkeypatch):
    monkeypatch.setattr(verifying, "_ATTEMPTS", 1)
    random, earlier = Random(seed), {}
    flows.define(site, VIEWS)
    site.set(timezone="Asia/Kolkata", stream_batch_records=random.choice([40, 5000]))
    site.set(retention_exposure_days=random.choice([None, 20]) if seed else None)
    with connect(load()) as store:
        for days_ago in (25, 24.5, 14, 1.5, 1):
            flows.run(site, "all", **messy_logs(random, time.time() - days_ago * DAY, earlier))
            if days_ago in (14, 1):
                report = verifying.verify(load(), store)
                assert report.ok, str((report.differences, report.failed))
            if days_ago == 14:
                erase(load(), store, "u1")
    assert {"attribution", "orders", "visitors", "sales", "hot"} <= report.checked.keys()


def test_a_profile_that_has_been_cut_to_size_raises_no_alarm(site):
    bought = {"user": "u", "action": "purchase", "value": 9.959999999999999}
    events = [bought | {"item": n % 6000, "time": 1.7e9 + n + 0.123456} for n in range(9000)]
    flows.run(site, "profiles", events=events)
    assert b"9.96]" in site.redis.get("recsys:u:u")
    with connect(load()) as store:
        assert verifying.verify(load(), store).differences == []


@pytest.mark.slow
def test_a_recount_larger_than_its_memory_goes_to_the_disk(site, monkeypatch):
    monkeypatch.setattr(verifying, "MEMORY", "100MB")
    events = ({"user": n % 999, "item": f"{n:0200}", "time": 1.7e9} for n in range(300_000))
    flows.run(site, "hot", events=events)
    with connect(load()) as store:
        report = verifying.verify(load(), store)
    assert (report.ok, report.checked["hot"]) == (True, 300_000)
    assert not list(site.home.glob("spill-*"))
