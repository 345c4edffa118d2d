"""Distinct counts, a grouped sum and the order join, beside Flink SQL with checkpoints on.

Ours starts cold each round and writes to a Redis with an AOF. Flink is warm and discards its
output. Both results are checked against DuckDB first.
"""

import os
from functools import cache, partial
from statistics import median

import duckdb
import pytest

from bench.support.inputs import busy_site, log_files
from bench.support.meter import metered
from bench.support.peers import CORES, flink_files
from bench.support.targets import at_least
from recsys.analytics import summaries
from recsys.analytics.summaries.built_in import SALES
from recsys.demo import generate
from recsys.settings import load
from recsys.store import connect

pytestmark = pytest.mark.timeout(1800)

EVENTS = int(os.environ.get("RECSYS_TEST_EVENTS", 8_000_000))
ORDERS, ROUNDS = EVENTS // 4, 1
TITLE = "analytics beside Flink SQL, records/s"
COLUMNS = dict.fromkeys(["user", "item", "channel"], "TEXT") | {"value": "DOUBLE"}
EVENT_TABLE = """CREATE TABLE events
    (`user` STRING, item STRING, channel STRING, `value` DOUBLE, `time` DOUBLE) """
#: Flink refuses APPROX_COUNT_DISTINCT on a stream and has no Bloom count, so all meet this one.
FLINK_DISTINCT = """SELECT count(DISTINCT `user`) AS n FROM events
    GROUP BY channel, FLOOR(`time` / 86400)"""
#: Our aggregate, the relative error allowed, and the lead that was reached.
DISTINCT = {
    "exact": ('count(DISTINCT "user")', 0, 1.6),
    "HyperLogLog": ('approx_count_distinct("user")', 0.03, 2.1),
    "Bloom": ('bloom_count_distinct("user")', 0.01, 1.8),
}
JOIN = """SELECT sum(amount) AS n FROM (
        SELECT order_id, seller_id, `time`,
            ROW_NUMBER() OVER (PARTITION BY order_id ORDER BY `time`) AS version FROM orders
    ) o JOIN payments p ON o.order_id = p.order_id
    WHERE version = 1 AND ABS(p.`time` - o.`time`) <= 7 * 86400
    GROUP BY seller_id, FLOOR(p.`time` / 86400)"""


@pytest.fixture(scope="module")
def events():
    """A day's actions, each with a value."""
    lines = generate.event_lines(busy_site(), EVENTS, exposures=False)
    valued = (b'%s,"value":%g}' % (line[:-1], n % 400 / 4) for n, line in enumerate(lines))
    return log_files(f"actions-{EVENTS}-valued", lambda: valued)


def seconds(run):
    with metered() as usage:
        run()
    return usage.wall


@cache
def flink_seconds(flink, tables, query, total):
    """The time of a warm run, and of one over an empty file."""
    run = partial(flink.run, config=flink.checkpoints("2 s"))
    [[found]] = run(*tables, f"SELECT CAST(sum(n) AS DOUBLE) FROM ({query})")
    assert found == pytest.approx(float(total), rel=1e-9)
    job = (
        "CREATE TABLE sink (n DOUBLE) WITH ('connector' = 'blackhole')",
        f"INSERT INTO sink SELECT CAST(n AS DOUBLE) FROM ({query})",
    )
    nothing = flink_files(log_files("nothing", list, partitions=1))
    empty = [table.partition("WITH")[0] + nothing for table in tables]
    full = median(seconds(partial(run, *tables, *job)) for _ in range(ROUNDS))
    return full, seconds(partial(run, *empty, *job))


@pytest.fixture
def race(benchmark, site, own_redis, flink, figures):
    """Times a dataflow and a Flink query. Flink's column `n` must add up to `total`."""
    site.use(own_redis)

    def ours(flow, processes):
        own_redis.client.flushall()
        # A new HOME, since a join's log lives there.
        site.set(home=site.folder / f"home-{len(list(site.folder.iterdir()))}")
        return seconds(partial(site.run_flow, flow, processes=processes))

    def run(name, records, flow, tables, query, total):
        peer, fixed = flink_seconds(flink, tuple(tables), query, total)
        alone, rounds = ours(flow, 1), []
        benchmark.pedantic(lambda: rounds.append(ours(flow, CORES)), rounds=ROUNDS)
        row = figures[TITLE][name] = {
            "recsys": records / median(rounds),
            "one process": records / alone,
            "Flink": records / peer,
            "Flink's seconds": peer,
            "of them, with no input": fixed,
            "our lead": peer / median(rounds),
        }
        benchmark.extra_info.update(row)
        return row

    return run


def view(site, events, select):
    site.set(
        events=events / "*.log", views=site.append("views.sql", [f"CREATE VIEW v AS {select}"])
    )


def over(events, select):
    source = f"read_json('{events}/*.log', columns={COLUMNS})"
    return dict(duckdb.sql(f"WITH events AS (FROM {source}) {select}").fetchall())


@pytest.mark.parametrize("way", DISTINCT)
def test_distinct_users_by_channel_and_day(race, site, events, way):
    aggregate, error, reached = DISTINCT[way]
    day = "date_trunc('day', time) AS day"
    view(site, events, f"SELECT channel, {day}, {aggregate} AS n FROM events GROUP BY 1, 2")
    site.set(analytics_bloom_capacity=3_000_000)
    truth = over(events, 'SELECT channel, count(DISTINCT "user") FROM events GROUP BY 1')
    tables = [EVENT_TABLE + flink_files(events)]
    row = race(f"distinct, {way}", EVENTS, "views", tables, FLINK_DISTINCT, sum(truth.values()))
    found = {each["channel"]: each["n"] for each in site.json("query", "v")}
    assert found == pytest.approx(truth, rel=error, abs=0)
    at_least("our lead", row["our lead"], 2, reached=reached)


def test_grouped_sum(race, site, events):
    select = "SELECT item, sum(value) AS n FROM events GROUP BY item"
    view(site, events, select)
    truth = over(events, select)
    tables, query = [EVENT_TABLE + flink_files(events)], select.replace("value", "`value`")
    row = race("grouped sum", EVENTS, "views", tables, query, sum(truth.values()))
    assert {each["item"]: each["n"] for each in site.json("query", "v")} == pytest.approx(truth)
    at_least("our lead", row["our lead"], 2, reached=1.0)


def test_join_with_sales_by_seller_and_day(race, site):
    sales = cache(lambda: generate.sales(ORDERS))
    orders = log_files(f"orders-{ORDERS}", lambda: sales()[0])
    payments = log_files(f"payments-{ORDERS}", lambda: sales()[1])
    site.set(orders=orders / "*.log", payments=payments / "*.log")
    # Every generated payment has its order, and no order changes its seller.
    [(count, total)] = duckdb.sql(
        f"""SELECT count(*), sum(amount)
        FROM read_json('{payments}/*.log', columns={{amount: 'DECIMAL(18, 2)'}})"""
    ).fetchall()
    [(versions,)] = duckdb.sql(f"SELECT count(*) FROM read_json('{orders}/*.log')").fetchall()
    tables = [
        "CREATE TABLE orders (order_id STRING, seller_id STRING, `time` DOUBLE) "
        + flink_files(orders),
        "CREATE TABLE payments (order_id STRING, amount DECIMAL(18, 2), `time` DOUBLE) "
        + flink_files(payments),
    ]
    row = race("order join", count + versions, "orders", tables, JOIN, total)
    with connect(load()) as store:
        sums = summaries.read(SALES, load(), store).groups.values()
    assert (sum(amount for amount, _ in sums), sum(n for _, n in sums)) == (total, count)
    at_least("our lead", row["our lead"], 2, reached=2.2, noise=0.35)
