"""What stays on the disk of a million served lists, once our own log has been trimmed."""

import os
import time
from collections import Counter

import msgspec
import numpy as np

from bench.support.targets import at_most
from recsys.analytics import history
from recsys.analytics.joins.joined_logs import ATTRIBUTED_LISTS
from recsys.events.actions import EXPOSURE
from recsys.events.records import Event, ShownList
from recsys.logs.feed import replay
from recsys.logs.inputs import EVENTS
from recsys.logs.own import OwnLog
from recsys.settings import load

LISTS = int(os.environ.get("RECSYS_TEST_LISTS", "1000000"))
USERS, ITEMS, LISTS_A_SECOND, CLICKED = 200_000, 50_000, 200, 0.2


def served(count):
    """Generated lists as the API logs them, 5,000 at a time. One in five gets a click."""
    random, now = np.random.default_rng(0), time.time() - count / LISTS_A_SECOND - 60
    popularity = 1 / np.arange(10, ITEMS + 10)
    ids = random.choice(10**8, ITEMS, replace=False).astype(str)
    for _ in range(count // 5000):
        events = []
        for drawn in random.choice(ids, (5000, 16), p=popularity / popularity.sum()).tolist():
            now += random.exponential(1 / LISTS_A_SECOND)
            user, items = random.integers(USERS), list(dict.fromkeys(drawn))[:10]
            shared = {
                "user": f"user-{user}",
                "request_id": random.bytes(12).hex(),
                "variant": ("fresh:control", "fresh:eager")[user % 2],
            }
            events.append(ShownList(items=items, time=now, action=EXPOSURE, **shared))
            if random.random() < CLICKED:
                events.append(Event(item=items[random.integers(10)], time=now + 5, **shared))
        yield events


def sizes(home):
    """Bytes in whole blocks, by the folder that they are in."""
    found = Counter()
    for path in home.rglob("*"):
        place = path.relative_to(home).parts
        name = place[2] if place[0] == "archive" and len(place) > 2 else "the rest"
        found["own log" if path.suffix == ".jsonl" else name] += path.stat().st_blocks * 512
    return found


def test_disk_for_each_served_list(site, figures):
    log, logged = OwnLog(site.home, "events"), 9 * LISTS
    for events in served(LISTS):
        log.append(msgspec.json.Encoder().encode_lines(events))
        logged += len(events)
    before = sizes(site.home).total()
    site.start_flow("all", follow=False, retention_log_minutes=0).wait(1800)

    after, joined = sizes(site.home), replay(ATTRIBUTED_LISTS, load())
    assert sum(each.rows["weight"].to_numpy().sum() for _, _, each in joined) == 10 * LISTS
    assert len(history.records(EVENTS, load())) == logged
    figures["Bytes of disk for each served list"][f"{LISTS:,} lists"] = {
        "before trimming": before / LISTS,
        **{name: size / LISTS for name, size in sorted(after.items())},
        "after": after.total() / LISTS,
    }
    at_most("bytes of our own log for a list", before / LISTS, 400)
    at_most("bytes that stay for a list", after.total() / LISTS, 200)
