"""The three ways to count distinct values, and `dataflows.visitors`."""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pytest
from msgspec import json, structs

from recsys.analytics import figures, summaries
from recsys.analytics.arrays import digests
from recsys.analytics.summaries import Measure, Summary
from recsys.analytics.summaries.erased import ErasedMembers
from recsys.analytics.summaries.writes import additions
from recsys.demo import generate
from recsys.logs.control import ControlLog
from recsys.settings import load
from recsys.settings.analytics import Analytics
from recsys.store import connect
from recsys.store.fence import Commit, Fence
from tests.analytics import flows
from tests.analytics.flows import DAY, NOON
from tests.support.sales import sales_lines
from tests.support.traces import event_lines


def summarised(summary, tables, **analytics):
    settings = structs.replace(load(), analytics=Analytics(**analytics))
    with connect(settings) as store:
        for offset, columns in enumerate(tables):
            table = pa.table(columns)
            table = table.append_column("time", pa.repeat(float(NOON), len(table)))
            writes = additions(
                summary, table, settings, len(store.tags), ErasedMembers(ControlLog(settings))
            )
            Fence(store, "job", 0).apply(Commit("p", offset, offset + 1, writes=writes))
        return summaries.read(summary, settings, store)


def count(way, users, cuts=(1, 1), **analytics):
    """Two channels share the users, who come twice, cut into so many batches each time."""
    parts = [part for cut in cuts for part in np.array_split(np.arange(users), cut)]
    batches = [{"user": part, "channel": part % 2} for part in parts]
    summary = Summary("s", ("channel",), {"n": Measure(way, "user")})
    results = summarised(summary, batches, **analytics)
    return [results.groups[0, channel][0] for channel in "01"], results.warnings


def test_an_exact_count_is_split_evenly_over_buckets_and_shards(site, cluster):
    site.use(cluster)
    assert count("exact", 40_000) == ([20_000, 20_000], [])
    keys = list(cluster.client.scan_iter("*summary:s:0:m0:*"))
    assert len({key.partition(b"}")[0] for key in keys}) == 16
    assert max(map(cluster.client.scard, keys)) < 40_000 / 14


def test_hyperloglog_is_within_3_percent_in_12_kb(site):
    counts, _ = count("hyperloglog", 100_000)
    assert counts == pytest.approx([50_000] * 2, rel=0.03)
    assert [site.redis.strlen(key) for key in site.redis.keys("*:m0:*")] == [12_304] * 2


@pytest.mark.parametrize("cuts", [(20, 500), (500, 20)], ids=["by masks", "bit by bit"])
def test_a_full_bloom_filter_is_never_above_the_truth_and_within_its_rate(site, cuts):
    counts, warnings = count("bloom", 40_000, cuts, bloom_capacity=40_000)
    assert all(0.99 * 20_000 <= each < 20_000 for each in counts)
    assert not warnings
    assert sum(map(site.redis.strlen, site.redis.keys("*:m0:*"))) == pytest.approx(48_000, rel=0.01)


def test_a_bloom_filter_says_when_it_is_over_capacity(site):
    counts, [warning] = count("bloom", 10_000, bloom_capacity=5_000)
    assert max(counts) <= 5_000
    assert "over capacity" in warning


def test_sums_are_exact_past_what_a_float_holds(site):
    amounts = [Decimal("9999999999999999.99999999"), Decimal("-0.00000003"), None, Decimal("0.1")]
    batch = {
        "amount": pa.array(amounts * 500, pa.decimal128(24, 8)),
        "n": [2**62, -7, 1, None] * 500,
    }
    summary = Summary("s", (), {name: Measure("sum", name) for name in batch})
    assert summarised(summary, [batch] * 3).groups == {
        (0,): [Decimal("15000000000000000149.99994000"), 1500 * (2**62 - 6)]
    }


def test_digests_are_stable_and_tell_similar_texts_apart():
    texts = [b"x" * length + tail for length in range(20) for tail in (b"", b"\0", b"y")]
    found = digests(pa.array(texts))
    assert len(set(found)) == len(texts)
    assert list(digests(pa.array(texts)[7:])) == list(found[7:])
    assert digests(pa.array([b"a longer user id"]))[0] == 2600107502700103922


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_visitors_equal_a_recount_in_the_zones_own_hours_and_days(site, zone):
    news = generate.News(1, readers=300, articles=40, seconds=2 * DAY)
    site.set(timezone=zone, stream_batch_records=1_000)
    flows.run(site, "visitors", events=event_lines(news, 4_000))
    users = defaultdict(set)
    for event in generate.events(news, 4_000):
        local = datetime.fromtimestamp(event.time, ZoneInfo(zone))
        hour = local.replace(minute=0, second=0, microsecond=0, tzinfo=None)
        for period, start in (("hour", hour), ("day", hour.replace(hour=0))):
            for by in ("channel", "item") if event.action != "exposure" else ():
                users[f"visitors_by_{by}_{period}", start, getattr(event, by)].add(event.user)
    views = {key[0] for key in users}
    found = {(view, *row[:2]): row[2] for view in views for row in flows.rows(site, view)}
    assert found == {key: len(each) for key, each in users.items()}


@pytest.mark.parametrize("way", ["exact", "hyperloglog", "bloom"])
def test_todays_visitors_and_sales(site, way):
    site.set(analytics_visitors=way)
    flows.run(
        site,
        "visitors",
        "orders",
        events=[{"user": user, "item": "a"} for user in "xyx"]
        + [{"user": "z", "item": "a", "time": NOON}],
        orders=[{"order_id": name, "seller_id": name} for name in "ab"],
        payments=[{"order_id": "a", "amount": 0.1}, {"order_id": "b", "amount": "0.20"}],
    )
    with connect(load()) as store:
        assert figures.visitors_today(load(), store) == 2
        sellers = [("b", Decimal("0.2")), ("a", Decimal("0.1"))]
        assert figures.sales_today(load(), store) == figures.Sales(Decimal("0.3"), 2, sellers)


def test_working_state_levels_off_over_30_days(site):
    news = generate.News(1, readers=2_000, articles=100, seconds=30 * DAY)
    flows.define(
        site,
        """CREATE VIEW e AS SELECT time::DATE, count(DISTINCT user) FROM events GROUP BY 1;
        CREATE VIEW p AS SELECT date_trunc('day', time), max(amount) FROM paid_orders GROUP BY 1""",
    )
    sizes = []
    for start in news.start + DAY * np.array([0, 15]):
        orders, payments = sales_lines(3_000, start=start, seconds=15 * DAY)
        events = generate.events(news, 9_000, period=(start, start + 15 * DAY))
        flows.run(site, "all", events=map(json.encode, events), orders=orders, payments=payments)
        sizes.append(sum(flows.state_keys(site).values()))
    assert sizes[1] < 1.2 * sizes[0]
    assert len(flows.rows(site, "e")) == len(flows.rows(site, "p")) == 30
