"""The right answers, from DuckDB over the raw lines. Nothing here comes from the product."""

import json
from collections import Counter
from datetime import date
from decimal import Decimal

import duckdb
import pyarrow as pa

_TABLES = """
CREATE TABLE events AS
SELECT * REPLACE (make_timestamp(round(time * 1e6)::BIGINT) AS time) FROM (
    SELECT line->>'user' AS user, line->>'item' AS item, (line->>'time')::DOUBLE AS time,
        coalesce(line->>'action', 'click') AS action,
        coalesce(line->>'channel', 'default') AS channel,
        (line->>'value')::DOUBLE AS value, line->>'id' AS id, line->>'request_id' AS request_id,
        line->>'variant' AS variant, line->>'order_id' AS order_id,
        line->>'placement' AS placement
    FROM event_lines
) QUALIFY id IS NULL OR row_number() OVER (PARTITION BY id ORDER BY time) = 1;

CREATE TABLE first_orders AS
SELECT line->>'order_id' AS order_id, line->>'seller_id' AS seller_id, line->>'item_id' AS item_id,
    (line->>'time')::DOUBLE AS time
FROM order_lines QUALIFY row_number() OVER (PARTITION BY order_id ORDER BY time) = 1;

CREATE TABLE first_payments AS
SELECT line->>'order_id' AS order_id,
    coalesce(line->>'payment_id', line->>'order_id') AS payment_id,
    (line->>'amount')::DECIMAL(24, 8) AS amount, (line->>'time')::DOUBLE AS time
FROM payment_lines QUALIFY row_number() OVER (PARTITION BY order_id, payment_id ORDER BY time) = 1;

CREATE TABLE paid_orders AS
SELECT order_id, payment_id, seller_id, item_id, amount,
    make_timestamp(round(p.time * 1e6)::BIGINT) AS time
FROM first_payments p JOIN first_orders o USING (order_id) WHERE abs(p.time - o.time) <= 7 * 86400;

CREATE TABLE shown AS
SELECT *, row_number() OVER () AS n FROM (
    FROM events WHERE action = 'exposure' QUALIFY request_id IS NULL
        OR row_number() OVER (PARTITION BY user, item, request_id ORDER BY time) = 1);

CREATE TABLE attributions AS
SELECT user, item, request_id, variant, time, n IN (
    SELECT s.n FROM (SELECT *, row_number() OVER () AS n FROM events WHERE action = 'click') c
    JOIN shown s USING (user, item)
    WHERE coalesce(c.request_id = s.request_id, true) AND c.time - s.time BETWEEN
        CASE WHEN c.request_id = s.request_id THEN -INTERVAL 1 HOUR ELSE -INTERVAL 5 MINUTE END
        AND INTERVAL 1 HOUR
    QUALIFY row_number() OVER (PARTITION BY c.n ORDER BY
        coalesce(c.request_id = s.request_id, false) DESC,
        s.time > c.time, abs(epoch(c.time - s.time))) = 1
) AS clicked, placement FROM shown;
"""


def database(logs):
    """With the tables `events`, `paid_orders` and `attributions`, from each input's lines."""
    connection = duckdb.connect(config={"threads": 1})
    for name in ("event", "order", "payment"):
        lines = [
            json.dumps(x) if isinstance(x, dict) else x.decode() for x in logs.get(f"{name}s", ())
        ]
        connection.register(f"{name}_text", pa.table({"line": pa.array(lines, pa.string())}))
        connection.execute(
            f"CREATE TABLE {name}_lines AS SELECT line::JSON AS line FROM {name}_text"
        )
    return connection.execute(_TABLES)


def expected(connection, sql, names):
    """For each view of `sql`: how often each row occurs."""
    connection.execute(sql)
    tables = {name: connection.sql(f"FROM {name}").to_arrow_table() for name in names}
    return counted({name: table.to_pylist() for name, table in tables.items()})


def counted(rows_by_view):
    return dict(
        Counter(
            (view, *((name, _plain(value)) for name, value in row.items()))
            for view, rows in rows_by_view.items()
            for row in rows
        )
    )


def _plain(value):
    if isinstance(value, float):
        return Decimal(f"{value:.11g}")
    if isinstance(value, list):
        return tuple(value)
    return value.isoformat() if isinstance(value, date) else value
