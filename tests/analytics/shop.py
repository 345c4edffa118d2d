"""Generated traffic with repeats, and views that use everything a view may."""

import re
from random import Random

import msgspec
from msgspec import structs

from recsys.demo import generate
from tests.support.sales import sales_lines

VIEWS = """
CREATE VIEW dws_trd_slr_dtr AS
SELECT seller_id, date_trunc('day', time) AS day, sum(amount) AS gmv FROM paid_orders GROUP BY 1, 2;

CREATE VIEW by_item AS
SELECT item_id::INT % 7 AS kind, count(*), avg(amount), min(amount) AS least, max(time) AS last,
    count(DISTINCT order_id) AS orders, sum(amount * 2 - 50) FILTER (WHERE amount > 30) AS large
FROM paid_orders WHERE seller_id <> '3' GROUP BY kind;

CREATE VIEW arms AS
SELECT variant, time::DATE AS day, count(*) AS shown, sum(clicked::INT) / count(*) AS rate,
    count(DISTINCT user) FILTER (WHERE NOT clicked) AS unmoved, min(CASE WHEN clicked THEN item END)
FROM attributions GROUP BY ALL;

CREATE VIEW channels AS
SELECT channel, action = 'exposure' AS passive, date_trunc('hour', e.time) AS hour, count(*) AS n,
    count(DISTINCT user) AS users, max(item) AS top, min(time) AS first, avg(length(user)) AS mean,
    count(request_id) AS named, sum(value) AS nothing
FROM events e WHERE action <> 'read' GROUP BY 1, 2, 3;

CREATE VIEW best_sellers AS
SELECT seller_id, sum(gmv) AS gmv FROM dws_trd_slr_dtr GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 5;
"""
NAMES = re.findall(r"CREATE VIEW (\w+)", VIEWS)


def logs(seed, size, days=3.0, shuffled=False):
    """A tenth of the lines come twice. Some clicks, and some exposures, name no request."""
    random = Random(seed)
    news = generate.News(seed, readers=size // 40 + 5, articles=60, seconds=days * 86400)
    events = [
        msgspec.json.encode(
            structs.replace(e, request_id=None)
            if int(e.user) % 3 == 0 or (int(e.user) % 3 == 1 and e.action == "click")
            else e
        )
        for e in generate.events(news, size, ids=True)
    ]
    orders, payments = sales_lines(size // 4, seed, sellers=20, items=50, seconds=days * 86400)
    found = {"events": events, "orders": orders, "payments": payments}
    for lines in found.values():
        for _ in range(len(lines) // 10):
            at = random.randrange(len(lines))
            lines.insert(at + random.randrange(20), lines[at])
        if shuffled:
            random.shuffle(lines)
    return found
