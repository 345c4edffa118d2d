"""Figures by placement, credit for purchases, and experiments' revenue, against plain recounts."""

import time
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal
from random import Random

import pytest

from recsys.analytics import figures
from recsys.analytics.experiments import report
from recsys.maintenance.erase import erase
from recsys.maintenance.merge import merge
from recsys.maintenance.verify import verify
from recsys.settings import load
from recsys.store import connect

DAY = 86400
START = time.time() // DAY * DAY - 40 * DAY


def generated(seed, users=150):
    """Visits in order of time, and what is left of each purchase, by (user, item, time)."""
    random, events, kept = Random(seed), [], {}
    for number in range(users):
        user, variant = f"u{number}", f"x:{'ab'[number % 2]}"
        for visit in range(random.randrange(1, 12)):
            at, request = START + random.uniform(0, 25 * DAY) // 1, f"{user}-{visit}"
            shown = {"user": user, "request_id": request, "variant": variant}
            placement, items = random.choice(["home", "cart", None]), random.sample("AB", 2)
            for item in items:
                events.append(shown | {"item": item, "time": at, "action": "exposure"})
                events[-1]["placement"] = placement
            for _ in range(random.randrange(3)):
                later = at + random.uniform(1, 3000) // 1
                events.append(shown | {"item": items[0], "time": later, "action": "click"})
        for order in range(random.randrange(4)):
            at, value = START + random.uniform(0, 30 * DAY) // 1, random.randrange(200, 9999) / 100
            line = {"user": user, "item": random.choice("AB"), "order_id": f"{user}/{order}"}
            bought = line | {"time": at, "action": "purchase", "value": value, "id": str(at)}
            events += [bought] * random.choice([1, 1, 2])
            refund = random.choice([0, 0, 0, None, value, 1.25])
            if refund != 0:
                later = at + random.uniform(1, 9 * DAY) // 1
                events.append(line | {"time": later, "action": "refund", "value": refund})
            if refund in (0, 1.25):
                kept[user, line["item"], at] = Decimal(str(value)) - Decimal(str(refund))
    return sorted(events, key=lambda event: event["time"]), kept


def recount(events, kept):
    totals = Counter()
    shown = {(e["request_id"], e["item"]): e for e in events if e["action"] == "exposure"}
    clicks = [(e, shown[e["request_id"], e["item"]]) for e in events if e["action"] == "click"]

    def add(at, placement, name, amount=1):
        if placement:
            totals[datetime.fromtimestamp(at, UTC).date(), placement, name] += amount

    for exposure in shown.values():
        add(exposure["time"], exposure["placement"], "impressions")
        if any(seen is exposure for _, seen in clicks):
            add(exposure["time"], exposure["placement"], "clicks")
    for (user, item, at), amount in kept.items():
        earlier = [
            seen["placement"]
            for click, seen in clicks
            if (click["user"], click["item"]) == (user, item)
            and seen["placement"]
            and at - 7 * DAY <= click["time"] <= at
        ]
        if earlier:
            add(at, earlier[-1], "purchases")
            add(at, earlier[-1], "revenue", amount)
    return totals


def stored():
    with connect(load()) as store:
        rows = figures.view_rows(load(), store, "placements_by_day").rows
    for row in rows:
        shown = row["impressions"]
        assert row["click_rate"] == (row["clicks"] / shown if shown else None)
    return {
        (row["period"].date(), row["placement"], name): row[name]
        for row in rows
        for name in ("impressions", "clicks", "purchases", "revenue")
        if row[name]
    }


def spent_by_arm(events, kept):
    spent = {"a": Counter(), "b": Counter()}
    for (user, _, at), amount in kept.items():
        times = [e["time"] for e in events if e["user"] == user and e["action"] == "exposure"]
        if min(times) <= at < (max(times) // DAY + 8) * DAY:
            spent["ab"[int(user[1:]) % 2]][user] += amount
    return spent


@pytest.mark.parametrize("order", ["of time", "refunds, purchases, the rest", "on a cluster"])
def test_figures_do_not_depend_on_the_order_of_arrival(site, request, order):
    events, kept = generated(0)
    if order == "on a cluster":
        site.use(request.getfixturevalue("cluster"))
    runs = [events]
    if order.startswith("refunds"):
        kinds = (["refund"], ["purchase"], ["exposure", "click"])
        runs = [[event for event in events if event["action"] in kind] for kind in kinds]
    for lines in runs:
        site.set(events=site.append("events.log", lines))
        site.run_flow("all")
    expected, spent = recount(events, kept), spent_by_arm(events, kept)
    assert sum(count for key, count in expected.items() if key[2] == "purchases") > 15
    assert stored() == expected
    with connect(load()) as store:
        [found] = report(load(), store)
        for arm in found.arms:
            total = float(spent[arm.arm].total())
            assert (arm.users, arm.buyers, arm.revenue) == (75, len(spent[arm.arm]), total)
            assert arm.revenue_per_user.mean == pytest.approx(total / 75)
            assert arm.conversion.mean == arm.buyers / 75
        if order == "of time":
            erase(load(), store, buyer := next(iter(spent["a"])))
            assert not any(buyer.encode() + b"\xff" in key for key in pending(site))
            assert stored() == expected
        verified = verify(load(), store)
    assert verified.ok and verified.checked["placements"] == len(expected)
    assert all(
        verified.checked[job] > 40 for job in ("conversions", "purchases", "credited_purchases")
    )


def pending(site):
    [name] = site.redis.keys("*credited_purchases:pending")
    return site.redis.hkeys(name)


@pytest.mark.parametrize("steps", ["cmp", "cpm", "mcp"])
def test_a_guests_click_earns_the_purchase_of_the_user_that_they_became(site, steps):
    """The click, the merge and the purchase are applied in the order of their initials."""
    now = time.time()
    site.set(events=site.append("events.log", []))
    seen = {"user": "guest", "item": "A", "time": now - 9, "request_id": "r"}
    lines = {
        "c": [seen | {"action": "exposure", "placement": "home"}, seen],
        "p": [{"user": "ann", "item": "A", "time": now, "action": "purchase", "value": 7}],
    }
    with connect(load()) as store:
        for step in steps:
            if step == "m":
                merge(load(), store, "ann", "guest")
            else:
                site.append("events.log", lines[step])
            if step != "m" or steps.endswith("m"):
                site.run_flow("all")
        assert [total for key, total in stored().items() if key[2] == "revenue"] == [7]
        verified = verify(load(), store)
    assert verified.ok and verified.checked["credited_purchases"], verified


def test_purchases_are_sales_and_an_ended_experiment_reads_the_same(site):
    plan = site.folder / "recsys.toml"
    plan.write_text("[experiments.x.old]\nshare = 90\n[experiments.x.new]\nshare = 10\n")
    now, lines = time.time(), []
    for number in range(1000):
        event = {"user": number, "item": "A", "time": now}
        lines.append(
            event | {"action": "exposure", "variant": f"x:{'old' if number % 10 else 'new'}"}
        )
        if number < 100:
            lines.append(event | {"action": "click", "placement": "email"})
            lines.append(event | {"action": "purchase", "value": 0.1, "order_id": number})
    credit_note = {"action": "purchase", "value": -0.1, "order_id": "C1"}
    lines.append({"user": 1, "item": "A", "time": now} | credit_note)
    site.run_flow("all", events=site.append("events.log", lines))
    [running] = site.json("experiments")
    assert [(arm["arm"], arm["revenue"]) for arm in running["arms"]] == [("old", 8.9), ("new", 1)]
    assert (running["warning"], running["running"], running["ended"]) == (None, True, False)
    plan.unlink()
    assert site.json("experiments") == [running | {"running": False, "ended": True}]
    text = site.recsys("experiments").stdout
    assert "x (ended), against old" in text and "per user" in text and "split" not in text
    [row] = site.json("query", "placements_by_day")
    assert (row["placement"], row["purchases"], float(row["revenue"])) == ("email", 99, 9.9)
    with connect(load()) as store:
        assert figures.sales_today(load(), store) == figures.Sales(Decimal("9.9"), 99, [])
