"""A generated shop, unlike the news site that the product was tuned on.

Ids are long, popularity is heavy-tailed, there are thousands of tags, and every visit shows three
products, of which one is clicked. A tenth of the clicks are purchases, in orders of a day.
"""

import time
from typing import NamedTuple

import duckdb

CHANNELS, TAGS, DAYS = 40, 5000, 30


class Size(NamedTuple):
    items: int
    events: int

    def __str__(self):
        return f"{self.items:,} items"


SMALL, LARGE = Size(1000, 20_000), Size(1_000_000, 10_000_000)


def item(number):
    return f"SKU-{number * 7919 % 10**8:08d}"


def write(folder, size):
    """`items.csv`, `events.csv`, and the same as `articles.log` and `events.log`."""
    visits, end = size.events // 4, int(time.time()) - 60
    database = duckdb.connect()
    database.execute(
        f"""
        CREATE MACRO draw(n, salt) AS hash(n, salt) % 1000000007 / 1000000007;
        CREATE MACRO sku(n) AS printf('SKU-%08d', n * 7919 % 100000000);
        CREATE VIEW items AS SELECT sku(n) AS id, 'Product ' || n AS title,
            ['dept-' || n % {CHANNELS}] AS channels,
            ['brand-' || floor({TAGS} * draw(n, 1) ^ 3)::INT, 'kind-' || n % 200] AS tags,
            {end} - floor(draw(n, 2) * 3e7)::BIGINT AS published,
            round(200 * draw(n, 5), 2) AS price, draw(n, 6) < 0.8 AS in_stock
        FROM range({size.items}) t(n);
        CREATE VIEW shown AS SELECT n // 4 AS visit, n % 4 AS step,
            floor({visits} / 3 * draw(visit, 3) ^ 2)::BIGINT AS buyer,
            floor({size.items} ^ draw(3 * visit + step % 3, 4))::BIGINT - 1 AS place,
            if(place < 50, place, (place + buyer % 20 * 997) % {size.items}) AS product
        FROM range({4 * visits}) t(n);
        CREATE VIEW events AS SELECT md5(buyer::VARCHAR)::UUID::VARCHAR AS user,
            sku(product) AS item,
            if(step < 3, 'exposure', if(visit % 10 = 0, 'purchase', 'click')) AS action,
            {end} - {DAYS * 86400} * (visit - {visits}) // -{visits} AS time,
            'dept-' || product % {CHANNELS} AS channel, 'r' || visit AS request_id,
            if(action = 'purchase', buyer || '-' || time // 86400, NULL) AS order_id
        FROM shown;
        COPY (SELECT * REPLACE (channels[1] AS channels, list_aggr(tags, 'string_agg', '|') AS tags)
            FROM items) TO '{folder}/items.csv';
        COPY (SELECT * EXCLUDE (price, in_stock), {{price: price, in_stock: in_stock}} AS properties
            FROM items) TO '{folder}/articles.log' (FORMAT json);
        COPY events TO '{folder}/events.csv';
        COPY events TO '{folder}/events.log' (FORMAT json);
        """
    )
    newest = f"SELECT DISTINCT user FROM events WHERE time > {end - DAYS * 86400 // 4} ORDER BY 1"
    return [user for (user,) in database.sql(newest).limit(5000).fetchall()]
