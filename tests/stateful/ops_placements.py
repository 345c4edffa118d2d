"""A placement with pins, its figures and revenue, and the popular list."""

import time
from collections import Counter
from decimal import Decimal

from hypothesis import strategies as st

from tests.stateful.frame import ITEMS, USERS, operation, settled

PATH = "/v1/placements/home"


def figures(world):
    return world.model.more.setdefault("placement", Counter())


@operation(10, items=st.lists(ITEMS, max_size=3, unique=True))
def pin(world, items):
    pins = [{"item": id, "position": at, "until": None} for at, id in enumerate(items, 1)]
    world.send("PUT", f"{PATH}/pins", json=pins).raise_for_status()
    world.model.more["pins"] = pins


@operation(
    25,
    number=USERS,
    item=ITEMS,
    steps=st.integers(1, 4),
    cents=st.integers(200, 9999),
    order=st.permutations(range(4)),
)
def see_click_buy_and_refund(world, number, item, steps, cents, order):
    """The first `steps` of these, posted one by one in any order. The refund is of 1.50."""
    user, request, now = world.model.user(number), f"list-{world.serial()}", time.time()
    shared = {"user": user, "item": item, "request_id": request, "order_id": request}
    events = [
        {"action": "exposure", "placement": "home"},
        {"action": "click"},
        {"action": "purchase", "value": cents / 100},
        {"action": "refund", "value": 1.5},
    ]
    for step in (step for step in order if step < steps):
        event = shared | events[step] | {"id": f"{request}-{step}", "time": now + step / 1000}
        world.send("POST", "/v1/events", json=event).raise_for_status()
        world.model.events.append(event)
    earned = Decimal(cents - 150 * (steps > 3)) / 100 * (steps > 2)
    figures(world).update(impressions=1, revenue=earned)


@settled
def the_placement_has_the_model_s_pins_and_figures(world):
    assert world.read(f"{PATH}/pins") == world.model.more.get("pins", [])
    page = world.read(PATH, user="newcomer", exposures=False)
    assert not {item["id"] for item in page["items"]} & world.model.removed.keys()
    rows = world.read("/v1/views/placements_by_day")
    for name, total in figures(world).items():
        assert sum(Decimal(str(row[name])) for row in rows) == total, name


@settled
def popular_counts_are_the_model_s(world):
    tomorrow = (time.time() // 86400 + 1) * 86400
    events = (e for e in world.model.events if tomorrow - 7 * 86400 <= e["time"] < tomorrow)
    counts = Counter(e["item"] for e in events if e["action"] == "purchase")
    page = world.read("/v1/popular", days=7, action="purchase", n=100)
    expected = {id: count for id, count in counts.items() if id not in world.model.removed}
    assert {item["id"]: item["score"] for item in page["items"]} == expected
