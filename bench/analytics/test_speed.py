"""Distinct counts, a grouped sum and the order join, beside Flink SQL with checkpoints on.

Ours starts cold each round and writes to a Redis with an AOF. Flink is warm and discards its
output. Both results are checked against DuckDB first.
"""

import os
from contextlib import contextmanager
from functools import cache, partial

import duckdb
import pytest

from bench.support.inputs import busy_site, log_files
from bench.support.peers import CORES, Flink, flink_files
from bench.support.race import Contender, race
from bench.support.targets import at_least
from recsys.analytics import summaries
from recsys.analytics.summaries.built_in import SALES
from recsys.settings import load
from recsys.store import connect
from tests.support.sales import sales_lines
from tests.support.traces import event_lines

pytestmark = pytest.mark.timeout(1800)

EVENTS = int(os.environ.get("RECSYS_TEST_EVENTS", 8_000_000))
ORDERS = EVENTS // 4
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
    lines = event_lines(busy_site(), EVENTS, exposures=False)
    valued = (b'%s,"value":%g}' % (line[:-1], n % 400 / 4) for n, line in enumerate(lines))
    return log_files(f"actions-{EVENTS}-valued", lambda: valued)


@contextmanager
def flink_job(folder, tables, query, total):
    """Flink's column `n` must add up to `total`."""
    with Flink(folder) as flink:
        run = partial(flink.run, *tables, config=flink.checkpoints("2 s"))
        [[found]] = run(f"SELECT CAST(sum(n) AS DOUBLE) FROM ({query})")
        assert found == pytest.approx(float(total), rel=1e-9)
        sink = "CREATE TABLE sink (n DOUBLE) WITH ('connector' = 'blackhole')"
        job = partial(run, sink, f"INSERT INTO sink SELECT CAST(n AS DOUBLE) FROM ({query})")
        yield Contender(job, pids=[flink.pid])


def our_view(site, events, select, expected):
    """A view whose last column must be `expected`, by its first."""

    def run():
        views = site.folder / "views.sql"
        views.write_text(f"CREATE VIEW v AS {select}")
        site.set(events=events / "*.log", views=views)
        site.run_flow("views", processes=CORES)

    def check():
        rows = (list(row.values()) for row in site.json("query", "v"))
        assert {row[0]: row[-1] for row in rows} == expected

    return Contender(run, check)


def over(events, select):
    source = f"read_json('{events}/*.log', columns={COLUMNS})"
    return dict(duckdb.sql(f"WITH events AS (FROM {source}) {select}").fetchall())


def test_distinct_users_by_channel_and_day(benchmark, site, own_redis, events, figures, tmp_path):
    site.use(own_redis)
    site.set(analytics_bloom_capacity=3_000_000)
    truth = over(events, 'SELECT channel, count(DISTINCT "user") FROM events GROUP BY 1')
    select = "SELECT channel, date_trunc('day', time) AS day, {} AS n FROM events GROUP BY 1, 2"
    ours = {
        way: our_view(site, events, select.format(call), pytest.approx(truth, rel=error, abs=0))
        for way, (call, error, _) in DISTINCT.items()
    }
    tables = [EVENT_TABLE + flink_files(events)]
    with flink_job(tmp_path / "flink", tables, FLINK_DISTINCT, sum(truth.values())) as flink:
        table = benchmark.pedantic(race, [ours | {"Flink": flink}, own_redis, [events], EVENTS, 2])
    figures["distinct users by channel and day"] = table
    benchmark.extra_info.update(table)
    for way, (*_, reached) in DISTINCT.items():
        lead = table[way]["records/s"] / table["Flink"]["records/s"]
        at_least(f"our lead, {way}", lead, 2, reached)


def test_grouped_sum(benchmark, site, own_redis, events, figures, tmp_path):
    site.use(own_redis)
    select = "SELECT item, sum(value) AS n FROM events GROUP BY item"
    truth = over(events, select)
    ours = our_view(site, events, select, pytest.approx(truth))
    tables, query = [EVENT_TABLE + flink_files(events)], select.replace("value", "`value`")
    with flink_job(tmp_path / "flink", tables, query, sum(truth.values())) as flink:
        contenders = {"recsys": ours, "Flink": flink}
        table = benchmark.pedantic(race, [contenders, own_redis, [events], EVENTS])
    figures["a sum for each item"] = table
    benchmark.extra_info.update(table)
    at_least("our lead", table["Flink"]["our lead"], 2, reached=1.52)


def test_join_with_sales_by_seller_and_day(benchmark, site, own_redis, figures, tmp_path):
    site.use(own_redis)
    sales = cache(lambda: sales_lines(ORDERS))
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

    def check():
        with connect(load()) as store:
            sums = summaries.read(SALES, load(), store).groups.values()
        assert (sum(amount for amount, _ in sums), sum(n for _, n in sums)) == (total, count)

    ours = Contender(partial(site.run_flow, "orders", processes=CORES), check)
    with flink_job(tmp_path / "flink", tables, JOIN, total) as flink:
        # One round, since a second would find the first one's joined log in the data folder.
        arguments = [{"recsys": ours, "Flink": flink}, own_redis, [orders, payments]]
        table = benchmark.pedantic(race, [*arguments, count + versions, 1])
    figures["the order join, with sales by seller and day"] = table
    benchmark.extra_info.update(table)
    at_least("our lead", table["Flink"]["our lead"], 2, reached=2.2, noise=0.35)
