"""Posts, retries, wrong clocks, imports and sales, and the counts that they lead to."""

import time
from collections import Counter
from decimal import Decimal

from hypothesis import strategies as st

from recsys.settings import load
from recsys.store import connect
from tests.stateful.frame import ITEMS, USERS, operation, settled
from tests.support.lists import scores

HOUR = 3600
ACTIONS = st.sampled_from(["click", "click", "share", "purchase", "exposure"])
EVENTS = st.lists(st.tuples(USERS, ITEMS, ACTIONS), min_size=1, max_size=8)


def new_events(world, drawn, at):
    return [
        {"user": world.model.user(user), "item": item, "action": action, "time": at}
        | {"id": f"event-{world.serial()}"}
        for user, item, action in drawn
    ]


@operation(100, events=EVENTS)
def post(world, events, skew=0):
    events = new_events(world, events, time.time() + skew)
    world.send("POST", "/v1/events", json=events).raise_for_status()
    world.model.events += events


@operation(
    25,
    events=EVENTS,
    copies=st.sampled_from([1, 1, 40]),
    skew=st.sampled_from([23 * HOUR, HOUR, -3 * HOUR, -30 * 24 * HOUR]),
)
def post_from_a_wrong_clock(world, events, copies, skew):
    post(world, events * copies, skew)


@operation(10)
def post_again(world):
    known = [event for event in world.model.events[-5:] if event["user"] not in world.model.erased]
    world.send("POST", "/v1/events", json=[e for e in known if "id" in e]).raise_for_status()


def import_rows(world, events):
    world.finish("full Redis", "rebuild")
    rows = [f"{e['user']},{e['item']},{e['action']},{e['time']}" for e in events]
    path = world.site.append(f"import-{world.serial()}.csv", ["user,item,action,time", *rows])
    world.site.recsys("import", "events", path)
    path.unlink()
    world.model.events += events


@operation(5, events=EVENTS, days=st.integers(1, 60), erased=st.booleans())
def import_events(world, events, days, erased):
    """Older rows, which may name a user who has been erased since."""
    start = int(time.time()) - days * 24 * HOUR
    rows = [
        {"user": world.model.user(user), "item": item, "action": action}
        | {"time": start - world.serial()}
        for user, item, action in events
    ]
    if erased and world.model.erased:
        rows[0]["user"] = min(world.model.erased)
    import_rows(world, rows)


@operation(2)
def import_and_undo(world):
    row = {
        "user": world.model.user(0),
        "item": "item-1",
        "action": "click",
        "time": 1.7e9 + world.serial(),
    }
    import_rows(world, [row])
    world.site.recsys("import", "undo", world.site.json("imports")[-1]["id"])
    world.model.events.remove(row)


@operation(10, cents=st.integers(1, 10_000), payment_first=st.booleans())
def sell(world, cents, payment_first):
    record = {"order_id": f"order-{world.serial()}", "time": time.time()}
    amount = Decimal(cents) / 100
    lines = [("orders", {"seller_id": "shop"}), ("payments", {"amount": str(amount)})]
    for name, fields in lines[:: -1 if payment_first else 1]:
        world.parts.log(name, record | fields)
    world.model.sales.append(amount)


@operation(8)
def settle(world):
    world.settle()


@settled
def hot_counts_are_the_models(world):
    events = (e for e in world.model.events if e["action"] not in ("exposure", "refund"))
    acts = Counter(event["item"] for event in events)
    with connect(load()) as store:
        assert scores(store.client) == acts


@settled
def histories_are_the_models(world):
    for user in map(world.model.user, range(6)):
        mine = [e for e in world.model.events if e["user"] == user and e["action"] != "exposure"]
        found, query = set(), {"n": 1000}
        while query.get("cursor", True):
            page = world.read(f"/v1/users/{user}/history", **query)
            found |= {(each["id"], each["action"]) for each in page["items"]}
            query["cursor"] = page["cursor"]
        assert found == {(e["item"], e["action"]) for e in mine}


@settled
def sales_are_the_models(world):
    rows = world.read("/v1/views/sales_by_seller_day")
    assert sum(Decimal(str(row["amount"])) for row in rows) == sum(world.model.sales)
