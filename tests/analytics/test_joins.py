"""What matches, in any order of arrival, and what becomes of the rest."""

import json
from collections import Counter
from decimal import Decimal
from itertools import permutations

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.analytics.joins import definition, joined_logs, lists
from recsys.analytics.joins.built_in import (
    CLICK_JOIN,
    CLICK_JOIN_COLUMNS,
    ORDER_JOIN,
    exposures_and_clicks,
)
from recsys.analytics.joins.changes import changes
from recsys.events.chunks import Chunk
from recsys.events.clock import QUORUM
from recsys.events.decoding import decode_events
from recsys.logs.archive import Archive
from recsys.maintenance.erase import erase
from recsys.settings import Settings, load
from recsys.store import connect
from recsys.store import joins as stored
from recsys.store.fence import Commit, Fence
from tests.analytics import flows, oracle
from tests.analytics.flows import DAY, NOON

SHOWN = (
    "CREATE VIEW shown AS SELECT item, count(*), sum(clicked::INT) FROM attributions GROUP BY 1;"
)
PAID = """
CREATE VIEW paid AS SELECT order_id, payment_id, seller_id, amount FROM paid_orders;
CREATE VIEW lonely AS SELECT order_id, payment_id, seller_id FROM unmatched_orders;"""


def event(action, item="A", after=0, **more):
    return {"user": "u", "item": item, "action": action, "time": NOON + after, **more}


def order(name, seller="s", after=0):
    return {"order_id": name, "seller_id": seller, "item_id": "i", "time": NOON + after}


def payment(name, amount=1, after=60, **more):
    return {"order_id": name, "amount": amount, "time": NOON + after, **more}


def attribute(site, *runs):
    flows.define(site, SHOWN)
    for events in runs:
        flows.run(site, "all", events=events)
    return flows.rows(site, "shown")


@pytest.mark.parametrize("request_id", [None, "r"])
def test_two_clicks_on_one_impression_are_one_attributed_click(site, request_id):
    shown = [event("exposure", item, request_id=request_id) for item in "AB"]
    clicks = [event("click", "B", after, request_id=request_id) for after in (5, 9)]
    assert attribute(site, shown, clicks) == [("A", 1, 0), ("B", 1, 1)]


def test_a_share_with_no_exposure_is_hot_but_leaves_the_rate_alone(site):
    events = [event("exposure"), event("share", "B"), event("share", "A", 1)]
    assert attribute(site, events) == [("A", 1, 0)]
    assert site.redis.zscore("ch:default:hot", "B") == 1


def test_a_click_that_arrives_before_its_exposure_matches_once(site):
    assert attribute(site, [event("click", after=5)], [event("exposure")]) == [("A", 1, 1)]


def test_a_click_trace_exposure_on_channel_0_is_clicked_on_another(site):
    def trace(action, item, channel):
        param = {"action": action, "userId": "2", "articleId": item, "algorithmCombine": "C2"}
        return {"actionTime": "2019-04-10 21:04:39", "channelId": channel, "param": param}

    lines = [trace("exposure", "[18577, 14299]", 0), trace("click", "14299", 18)]
    assert attribute(site, lines) == [("14299", 1, 1), ("18577", 1, 0)]


def test_one_off_users_leave_no_state_once_their_retention_has_passed(site):
    crowd = [
        {**event(action, after=n / 100), "user": f"user-{n}"}
        for n in range(10_000)
        for action in ("exposure", "click")
    ]
    flows.run(site, "attribution", "visitors", events=crowd)
    assert sum(flows.state_keys(site).values()) > 1_000_000
    flows.run(site, "attribution", "visitors", events=[event("click", after=3 * DAY)] * QUORUM)
    assert site.redis.hlen("recsys:join:attribution:pending") == 1
    assert site.redis.xlen("recsys:join:attribution:outbox") == 0
    buckets = site.redis.keys("recsys:summary:*:m0:*")
    assert [site.redis.scard(key) for key in buckets] == [1] * 5
    assert [count for _, count in flows.rows(site, "visitors_by_day")] == [10_000, 1]


def test_an_earlier_version_of_an_order_replaces_the_fields_of_a_later_one(site):
    flows.define(site, PAID)
    flows.run(site, "all", orders=[order("o", "later", 30)], payments=[payment("o", 0.1)])
    assert flows.rows(site, "paid") == [("o", "o", "later", Decimal("0.1"))]
    flows.run(site, "all", orders=[order("o", "first"), order("o", "same time")])
    assert flows.rows(site, "paid") == [("o", "o", "first", Decimal("0.1"))]
    assert flows.rows(site, "sales_by_seller_day")[0][1:] == ("first", Decimal("0.1"), 1)


def test_records_expire_into_unmatched_and_never_match_again(site):
    flows.define(site, PAID)
    orders = [order("paid"), order("unpaid"), order("slow")]
    payments = [payment("paid"), payment("stray"), payment("slow", after=7 * DAY + 1)]
    flows.run(site, "all", orders=orders, payments=payments)
    assert flows.rows(site, "lonely") == []
    flows.run(
        site,
        "all",
        orders=[order("new", after=20 * DAY)] * QUORUM,
        payments=[payment("new", after=20 * DAY)] * QUORUM,
    )
    assert flows.rows(site, "lonely") == [
        ("slow", "slow", None),
        ("slow", None, "s"),
        ("stray", "stray", None),
        ("unpaid", None, "s"),
    ]
    assert site.redis.hkeys("recsys:join:orders:pending") == [b"new"]
    flows.run(site, "all", orders=orders[:1], payments=payments[:1])
    assert [row[0] for row in flows.rows(site, "paid")] == ["new", "paid"]
    assert {("paid", "paid", None), ("paid", None, "s")} < set(flows.rows(site, "lonely"))


def test_a_key_that_never_rests_sheds_its_old_records(site):
    site.set(stream_batch_records=2)
    events = [
        event(a, after=600 * n + (a == "click")) for n in range(300) for a in ("exposure", "click")
    ]
    assert attribute(site, events) == [("A", 300, 300)]
    assert len(site.redis.hvals("recsys:join:attribution:pending")[0]) < 4_000


def test_a_user_who_never_rests_leaves_only_their_stray_clicks_unmatched(site):
    """Each click comes 50 minutes after its list, so the list is shed while the click is kept."""
    events = []
    for n in range(90):
        shown = event("exposure", None, 600 * n, items=[f"{n}-{place}" for place in range(20)])
        events += [shown, event("click", f"{n}-3", 600 * n + 3000)]
        events += [event("click", f"stray-{n}", 600 * n + 1)] * (n % 10 == 0)
    events.sort(key=lambda each: each["time"])
    events += [event("share", after=3 * DAY)] * QUORUM
    site.set(stream_batch_records=2)
    flows.define(
        site,
        """CREATE VIEW shown AS SELECT count(*), sum(clicked::INT) FROM attributions;
        CREATE VIEW stray AS SELECT item, count(*) FROM unmatched_clicks GROUP BY 1;""",
    )
    flows.run(site, "attribution", events=events[:150])
    assert len(site.redis.hget("recsys:join:attribution:pending", "u")) < 8_000
    site.recsys("verify")
    flows.run(site, "attribution", "views", events=events[150:])
    assert flows.rows(site, "shown") == [(1800, 90)]
    assert flows.rows(site, "stray") == [(f"stray-{n}", 1) for n in range(0, 90, 10)]


def test_crowded_keys_stay_small_under_load_and_clicks_in_order_still_match(site):
    site.set(stream_batch_records=5_000)
    events = [
        {**event(action, after=n // 1000, request_id=f"{n:040}"), "user": f"{n % 50}"}
        for n in range(40_000)
        for action in ("exposure", "click")[: 1 + (n % 8 == 0)]
    ]
    assert attribute(site, events) == [("A", 40_000, 5_000)]
    assert sum(map(len, site.redis.hvals("recsys:join:attribution:pending"))) < 3_000_000


def test_an_erased_user_is_in_no_key_and_no_file_and_the_counts_stay(site):
    by_user = "SELECT user, count(*), max(item), approx_count_distinct(item) FROM {} GROUP BY 1"
    views = [
        f"CREATE VIEW of_{log} AS {by_user.format(log)};" for log in ("events", "attributions")
    ]
    flows.define(site, "\n".join(views))
    flows.run(site, "all", events=[{**event(a), "user": "ann[1]"} for a in ("exposure", "click")])
    with connect(load()) as store:
        erase(load(), store, "ann[1]")
    site.redis.config_set("rdbcompression", "no")
    try:
        assert not [key for key in site.redis.keys("*") if b"ann[1]" in key + site.redis.dump(key)]
    finally:
        site.redis.config_set("rdbcompression", "yes")
    files = list(site.home.glob("archive/*/attribution-join/*/*.parquet"))
    [token] = set(pa.parquet.read_table(files)["user"].to_pylist())
    assert flows.rows(site, "of_attributions") == [(token, 1, "A", 1)]
    assert token.startswith("erased:")


def joined(store, join, tables):
    """The net rows when each table is applied as a batch of its own."""
    store.client.flushdb()
    for offset, table in enumerate(tables):
        writes = definition.additions(join, table, Settings(), 1)
        Fence(store, "job", 0).apply(Commit("p", offset, offset + 1, writes=writes))
    entries, _ = stored.entries(store, join.name, 0, 0)
    net = {}
    if not entries:
        return net
    rows = changes(join, entries, Settings())
    for row in (lists.by_value(rows, join.listed) if join.listed else rows).to_pylist():
        values = tuple(row[name] for name in join.schema.names)
        net[values] = net.get(values, 0) + row["weight"]
    return {values: count for values, count in net.items() if count}


def right_rows(logs, name):
    rows = oracle.database(logs).sql(
        f"SELECT * REPLACE (epoch(time) AS time), count(*) FROM {name} GROUP BY ALL"
    )
    return {row[:-1]: row[-1] for row in rows.fetchall()}


def test_every_order_of_arrival_gives_the_same_paid_orders(site):
    orders = [order("o", "first"), order("o", "second", DAY)]
    payments = [payment("o", 2, payment_id="a"), payment("o", 3, 7.5 * DAY, payment_id="b")]
    right = right_rows({"orders": orders, "payments": payments}, "paid_orders")
    assert len(right) == 1
    tables = [
        pa.Table.from_pylist([{**r, "time": 1.0 * r["time"], "right": r in orders}])
        for r in orders + payments
    ]
    with connect(load()) as store:
        for arrival in permutations(tables):
            assert joined(store, ORDER_JOIN, [*arrival, arrival[0]]) == right


def test_attribution_equals_sql_for_any_events_in_any_batches(site):
    shapes = st.tuples(
        st.sampled_from(["exposure", "exposure", "click", "share"]),
        st.lists(st.sampled_from(["A", "B:é", "C"]), min_size=1, max_size=3, unique=True),
        st.integers(0, 100),
        st.sampled_from([None, None, "r1", "r2"]),
        st.sampled_from("uuv"),
    )

    def sides(events):
        lines = [json.dumps(each).encode() for each in events]
        rows = decode_events(Chunk(0, len(lines), lines, list), Settings()).rows
        return exposures_and_clicks(rows.folded().lists(CLICK_JOIN_COLUMNS))

    @settings(max_examples=60, deadline=None, derandomize=True, database=None)
    @given(
        st.lists(shapes, min_size=6, max_size=16, unique_by=lambda each: each[2]), st.integers(1, 9)
    )
    def check(shapes, size):
        events = [
            event(action, item, 75 * step, request_id=request, user=user)
            for action, items, step, request, user in shapes
            for item in items
        ]
        batches = [sides(events[at : at + size]) for at in range(0, len(events), size)]
        assert joined(store, CLICK_JOIN, batches) == right_rows({"events": events}, "attributions")

    with connect(load()) as store:
        check()


def test_an_order_with_too_many_payments_joins_the_first_whatever_the_batches(site):
    payments = [payment("o", 1, payment_id=f"{n:0400}") for n in range(2000)]
    rows = [{**r, "time": 1.0 * r["time"], "right": False} for r in payments]
    first = pa.Table.from_pylist([{**order("o", "s"), "time": rows[0]["time"], "right": True}])
    results = []
    with connect(load()) as store:
        for size in (2000, 700, 90):
            batches = [pa.Table.from_pylist(rows[at : at + size]) for at in range(0, 2000, size)]
            joined(store, ORDER_JOIN, [first, *batches])
            entries, _ = stored.entries(store, ORDER_JOIN.name, 0, 0)
            found = changes(ORDER_JOIN, entries, Settings()).to_pylist()
            results.append(sorted((int(r["payment_id"]), r["matched"], r["weight"]) for r in found))
    taken = sum(matched for _, matched, _ in results[0])
    assert 1100 < taken < 1300
    assert results == [[(n, n < taken, 1) for n in range(2000)]] * 3


@pytest.mark.parametrize("crash", [False, True])
def test_a_lost_redis_is_taken_back_a_file_at_a_time(site, monkeypatch, crash):
    monkeypatch.setattr("recsys.logs.archiving.FLUSH_ROWS", 1)
    given = load()
    archive = Archive(joined_logs.archive_name(ORDER_JOIN.name), given)

    def relay():
        joined_logs.relay(ORDER_JOIN, given, store)

    def add(offset, id):
        for step, row in enumerate([order(id, "s"), payment(id, 1, payment_id=id)]):
            table = pa.Table.from_pylist([{**row, "time": 1.0 * row["time"], "right": not step}])
            at, writes = 2 * offset + step, definition.additions(ORDER_JOIN, table, given, 1)
            Fence(store, "job", 0).apply(Commit("p", at, at + 1, writes=writes))

    with connect(given) as store:
        for offset in range(14):
            add(offset, f"old-{offset}")
            relay()
        store.client.flushdb()
        add(0, "new")
        if crash:
            with monkeypatch.context() as patch, pytest.raises(StopIteration):
                real, left = joined_logs.retractions, iter(range(2))
                patch.setattr(joined_logs, "retractions", lambda *a: [next(left), real(*a)][1])
                relay()
        relay()
    net = Counter()
    for part in archive.parts()["00"]:
        for row in archive.load(part).to_pylist():
            net[row["order_id"]] += row["weight"]
    assert {id: count for id, count in net.items() if count} == {"new": 1}
