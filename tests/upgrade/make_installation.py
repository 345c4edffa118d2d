"""Write the generated installation and the answers that the upgrade tests compare with.

This needs release 0.1.0 (commit 6da2409). Install that in an environment of its own, and run
from the root of this repository:

    RELEASE/.venv/bin/python -m tests.upgrade.make_installation

Never run it with later code to make a test pass: the files stand for what users have stored.
All events are of March 2025 and carry their times, so that no answer depends on today's date.
"""

import csv
import json
import os
import random
import shutil
import tarfile
import tempfile
from contextlib import closing, contextmanager
from datetime import datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from recsys.score import Index
from tests.support.api import Api
from tests.support.processes import wait_until
from tests.support.redis_servers import RedisServer
from tests.support.site import Site
from tests.upgrade.installation import (
    ANSWERS,
    ARCHIVE,
    CHANNELS,
    DELETED_ITEM,
    ERASED_USER,
    EXPIRED_ITEM,
    HIDDEN_ITEM,
    Installation,
    dump_redis,
)

#: files.db, the import ledger and Redis store absolute paths, so this one ends up in the archive.
FOLDER = Path("/tmp/recsys-fixture")
MINUTE, HOUR, DAY = 60, 3600, 86_400
#: When the site stopped for its upgrade.
END = int(datetime.fromisoformat("2025-03-14T15:20:00+01:00").timestamp())
ITEMS, TOPICS = 96, 6
READERS = [*(f"user-{number}" for number in range(120)), ERASED_USER]

SETTINGS = """\
events = "logs/clicks.log"
orders = "logs/orders.log"
payments = "logs/payments.log"
views = "views.sql"
timezone = "Europe/Paris"

[training]
rank = 8

[analytics]
bloom_capacity = 10_000

[dimensions.sellers]
source = "sellers.csv"

[dimensions.articles]
source = "authors.csv"

[experiments.fresh]
control = { share = 50 }
eager = { share = 50, ranking = { new_share = 0.3 } }
"""

VIEWS = """\
CREATE VIEW actions AS SELECT action, count(*) AS n FROM events GROUP BY 1;

CREATE VIEW readers_by_day AS
SELECT date_trunc('day', time) AS day, count(DISTINCT user) AS exact,
    approx_count_distinct(user) AS sketched, bloom_count_distinct(user) AS filtered,
    avg(value) AS rating
FROM events GROUP BY 1;

CREATE VIEW purchases AS
SELECT item, time FROM events WHERE action = 'purchase' AND channel = 'food';

CREATE VIEW clicks_by_variant AS
SELECT variant, count(*) AS shown, count(*) FILTER (WHERE clicked) AS clicked
FROM attributions GROUP BY 1;

-- A click can stay pending while its user keeps coming back to the item, so take one who did not.
CREATE VIEW clicks_without_exposure AS
SELECT item, time FROM unmatched_clicks WHERE user = 'passer-by';

CREATE VIEW sales_by_region AS
SELECT region, count(*) AS payments, sum(amount) AS total, max(amount) AS largest
FROM paid_orders LEFT JOIN sellers USING (seller_id) GROUP BY 1;

CREATE VIEW top_region AS SELECT region, total FROM sales_by_region ORDER BY 2 DESC LIMIT 1;

CREATE VIEW unpaid AS SELECT order_id, payment_id FROM unmatched_orders;
"""

#: From the manual, as is the way to read its results.
SHARES = """\
from bytewax.dataflow import Dataflow

from recsys import stream
from recsys.stream import DAY, Measure, Summary

SHARES = Summary(
    "shares",
    by=("author",),
    measures={"shares": Measure("count"), "people": Measure("exact", "user")},
    period=DAY,
)

flow = Dataflow("shares")
events = stream.read("events", flow, stream.EVENTS)
shares = stream.transform("only", events, lambda rows: rows.only({"share"}))
rows = stream.table("rows", shares, ["user", "item", "id"])
rows = stream.look_up("authors", rows, "articles", by={"item": "id"}, columns=["author"])
stream.summarise("write", rows, [SHARES], job="shares")
"""

PRINT_SHARES = """\
import json

from recsys import settings, store
from recsys.analytics import summaries
from shares import SHARES

given = settings.load()
print(json.dumps(summaries.read(SHARES, given, store.connect(given)).rows(SHARES), default=str))
"""

rng = random.Random(1)


def event(user, number, time, action="click", **fields):
    item, channel = f"item-{number}", CHANNELS[number % len(CHANNELS)]
    return {"user": user, "item": item, "time": time, "action": action, "channel": channel} | fields


def choose_item(reader):
    """Mostly of the reader's own topic, and the lower numbers more often."""
    topic = reader % TOPICS if rng.random() < 0.85 else rng.randrange(TOPICS)
    return topic + TOPICS * int(ITEMS // TOPICS * rng.random() ** 1.5)


def actions(start, end, visits):
    """Visits of four actions each."""
    found = []
    for _ in range(visits):
        reader, time = rng.randrange(len(READERS)), rng.randrange(start, end - 4 * MINUTE)
        for step in range(4):
            [action] = rng.choices(["click", "read", "share", "purchase", "rate"], [30, 4, 4, 1, 3])
            rating = {"value": rng.choice([4, 4.5, 5])} if action == "rate" else {}
            when = time + step * MINUTE
            found.append(event(READERS[reader], choose_item(reader), when, action, **rating))
    return found


def served_lists(start, end, count):
    """Exposures in both arms of the experiment, and clicks on some."""
    found = []
    for _ in range(count):
        reader, time = rng.randrange(len(READERS)), rng.randrange(start, end - MINUTE)
        user, request = READERS[reader], f"request-{rng.getrandbits(32):x}"
        variant, rate = [("fresh:control", 0.2), ("fresh:eager", 0.35)][reader % 2]
        for number in sorted({choose_item(reader) for _ in range(3)}):
            found.append(event(user, number, time, "exposure", request_id=request, variant=variant))
            if rng.random() < rate:
                found.append(event(user, number, time + 30, request_id=request))
    return found


def traffic(start, end, visits, lists):
    """Events with ids, in the order of their times."""
    events = actions(start, end, visits) + served_lists(start, end, lists)
    # The erased user's one action of the last day is read after the erasure. The release would
    # count them twice among that day's visitors if they had another, but once after a rebuild.
    events = [e for e in events if e["user"] != ERASED_USER or e["time"] < END - 16 * HOUR]
    events.sort(key=lambda each: each["time"])
    return [each | {"id": f"event-{start}-{number}"} for number, each in enumerate(events)]


def order(id, time, seller="seller-0"):
    return {"order_id": id, "seller_id": seller, "item_id": "item-7", "time": time}


def payment(id, time, amount):
    return {"order_id": id, "payment_id": f"pay-{id}", "amount": amount, "time": time}


def sell(site, start, end):
    """An order every six hours. One in seven is never paid."""
    for time in range(start, end, 6 * HOUR):
        id = f"order-{time}"
        site.append("logs/orders.log", [order(id, time, f"seller-{rng.randrange(3)}")])
        if time // (6 * HOUR) % 7:
            amount = rng.randrange(100, 9000) / 100
            site.append("logs/payments.log", [payment(id, time + MINUTE, amount)])


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)


def write_sellers(site, *regions):
    rows = [{"seller_id": f"seller-{n}", "region": region} for n, region in enumerate(regions)]
    write_csv(site.folder / "sellers.csv", rows)


def write_user_files(site):
    texts = {"recsys.toml": SETTINGS, "views.sql": VIEWS}
    for name, text in (texts | {"shares.py": SHARES, "print_shares.py": PRINT_SHARES}).items():
        (site.folder / name).write_text(text)
    items = [
        {
            "id": f"item-{n}",
            "title": f"Generated story {n}",
            "tags": f"topic-{n % TOPICS}|style-{n % 5}",
            "channels": CHANNELS[n % len(CHANNELS)],
            "published": END - 10 * DAY - n * HOUR,
            "expires": END - HOUR if f"item-{n}" == EXPIRED_ITEM else "",
        }
        for n in range(ITEMS)
    ]
    write_csv(site.folder / "items.csv", items)
    authors = [{"id": f"item-{n}", "author": f"author-{n % 4}"} for n in range(ITEMS)]
    write_csv(site.folder / "authors.csv", authors)
    passing = [event("passer-by", n, END - 2 * DAY + n) for n in (7, 8)]
    write_csv(site.folder / "history.csv", actions(END - 3 * DAY, END - DAY, 700) + passing)
    write_sellers(site, "north", "north", "south")

    vectors = np.random.default_rng(1).standard_normal((41, 16))
    index = Index(vectors[:40], ids=[f"vector-{n}" for n in range(40)], metric="cosine")
    index.upsert(["added"], vectors[40:])
    index.remove(["vector-3"])
    index.save(site.folder / "items.index")


def live(site):
    """Use the site for a while, and leave work unfinished."""
    write_user_files(site)
    for log in ("clicks", "orders", "payments"):
        site.append(f"logs/{log}.log", [])
    site.recsys("import", "items", "items.csv")
    site.recsys("import", "events", "history.csv")
    site.append("logs/clicks.log", traffic(END - DAY, END - 12 * HOUR, 60, 100))
    sell(site, END - 12 * DAY, END - 3 * DAY)
    site.run_flow("all")

    # A seller moves. Only the dimension's history knows the region of their earlier sales.
    write_sellers(site, "north", "west", "south")
    sell(site, END - 3 * DAY, END - HOUR)
    site.append("logs/clicks.log", traffic(END - 12 * HOUR, END - 10 * MINUTE, 60, 100))

    # The first halves of four joins, and two events that will come again.
    shown = {"variant": "fresh:eager", "action": "exposure"}
    logged = event("user-0", 90, END - 4 * MINUTE, "share", id="logged-twice")
    posted = event("user-11", 91, END - 3 * MINUTE, id="posted-then-logged")
    paid = payment("paid-before", END - 50 * MINUTE, 7.25)
    site.append(
        "logs/clicks.log",
        [
            event("user-1", 92, END - 5 * MINUTE, request_id="exposure-first", **shown),
            event("user-3", 93, END - 5 * MINUTE, request_id="click-first"),
            logged,
        ],
    )
    site.append("logs/orders.log", [order("paid-before", END - 55 * MINUTE)])
    site.append("logs/orders.log", [order("order-first", END - 20 * MINUTE)])
    site.append("logs/payments.log", [paid, payment("payment-first", END - 20 * MINUTE, 200.02)])

    with closing(Api(site, flows=False)) as api:
        api.post("/v1/events", json=posted).raise_for_status()
        item = {"title": "Café ☕", "tags": ["topic-1"], "channels": ["food"]}
        api.add("posted/é", **item, published=END - 5 * DAY)
        api.patch(f"/v1/items/{HIDDEN_ITEM}", json={"hidden": True}).raise_for_status()
        api.delete(f"/v1/items/{DELETED_ITEM}").raise_for_status()
        site.run_flow("all")
        site.run_flow("shares:flow")
        site.recsys("train", "--model", "tags")
        site.recsys("train", "--model", "als")
        api.delete(f"/v1/users/{ERASED_USER}").raise_for_status()
        api.server.terminate()
        api.server.wait()
    site.run_flow("all")
    site.run_flow("shares:flow")

    # No dataflow has read these. One is an action of the erased user from before the erasure.
    unread = [event("user-22", 94, END - 2 * MINUTE), event(ERASED_USER, 94, END - MINUTE)]
    site.append("logs/clicks.log", unread)

    # What the logs receive after the upgrade: the second halves, the repeats, and a new share by
    # someone who has already shared this author that day.
    site.append(
        "later/clicks.log",
        [
            event("user-3", 93, END - 6 * MINUTE, request_id="click-first", **shown),
            logged,
            posted,
            event("user-1", 92, END + MINUTE, request_id="exposure-first"),
            event("user-0", 86, END + 2 * MINUTE, "share"),
        ],
    )
    site.append("later/orders.log", [order("payment-first", END - 21 * MINUTE)])
    site.append("later/payments.log", [paid, payment("order-first", END + MINUTE, 100.01)])


def pack(site):
    def without_owner(member):
        if member.name.endswith((".out", "__pycache__")):
            return None
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    wait_until(lambda: not site.redis.exists("recsys:flush"), "a short-lived key to expire")
    (site.folder / "redis.json").write_text(json.dumps(dump_redis(site.redis)))
    with tarfile.open(ARCHIVE, "w:xz") as archive:
        for path in sorted(site.folder.iterdir()):
            archive.add(path, path.name, filter=without_owner)


def record(site):
    """The release's answers: as stored, and those that differ once the later records are in."""
    installation = Installation(site)
    stored = installation.answers()
    others = {
        "models": site.json("models"),
        "blended": installation.blended(),
        "index": installation.index(),
        "shares": installation.shares(),
    }
    installation.receive_later_records()
    installation.run_dataflows()
    later = {name: new for name, new in installation.answers().items() if new != stored[name]}
    others["later shares"] = installation.shares()
    return {"stored": stored, "later": later, "others": others}


def as_json(value, indent=""):
    """One row of an answer to a line."""
    inner = indent + " "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(name)}: {as_json(v, inner)}" for name, v in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    return "[\n" + ",\n".join(inner + json.dumps(row) for row in value) + f"\n{indent}]"


@contextmanager
def empty_site(server):
    """A site in FOLDER, whose settings are also this process's."""
    FOLDER.mkdir()
    server.client.flushall()
    try:
        with Site(FOLDER) as site:
            site.use(server)
            os.environ.update(site.variables())
            os.chdir(FOLDER)
            yield site
    finally:
        os.chdir(FOLDER.parent)
        shutil.rmtree(FOLDER)


def main():
    if version("recsys-stream") != "0.1.0":
        raise SystemExit("This script needs release 0.1.0 (commit 6da2409).")
    with tempfile.TemporaryDirectory() as scratch, RedisServer(scratch, aof=False) as server:
        with empty_site(server) as site:
            live(site)
            pack(site)
        with empty_site(server) as site:
            ANSWERS.write_text(as_json(record(site)) + "\n")


if __name__ == "__main__":
    main()
