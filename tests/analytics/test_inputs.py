"""Orders and payments, Debezium's change logs, and access logs."""

import base64
import json
from decimal import Decimal

import pytest

from recsys.events.chunks import Chunk
from recsys.events.decoding import decode_events
from recsys.events.sales import decode_orders, decode_payments
from recsys.settings import Settings
from recsys.settings.analytics import Analytics
from tests.analytics import flows
from tests.analytics.flows import NOON

PAYMENT = {"order_id": "1", "payment_id": "1", "amount": Decimal("12.3"), "time": NOON}
REQUEST = '10.0.0.{} - {} [01/Jan/2025:13:00:00 +0100] "{} HTTP/1.1" {} 512 "-" "Agent \\"x\\" 1.0"'
ARTICLES = Analytics(item_url=r"^/(?P<channel>\w+)/article/(?P<item>[^/?]+)")


def decoded(decode, *lines, **settings):
    data = [(line if isinstance(line, str) else json.dumps(line)).encode() for line in lines]
    chunk = Chunk(0, len(data), data, lambda: range(len(data)), lambda: [NOON] * len(data))
    return decode(chunk, Settings(**settings))


def change(after, op="c", **fields):
    payload = {"before": None, "after": after, "op": op, "source": {"ts_ms": NOON * 1000}}
    if not fields:
        return payload
    declared = [{"field": name, **kind} for name, kind in fields.items()]
    return {"schema": {"fields": [{"field": "after", "fields": declared}]}, "payload": payload}


@pytest.mark.parametrize(
    "line",
    [
        {"order_id": 1, "amount": 12.3, "time": NOON},
        {"order_id": "1", "payment_id": "", "amount": "12.30", "time": "2025-01-01T12:00:00Z"},
        {"order_id": "1", "payment_id": 1, "amount": 12.299999999999999, "time": NOON * 1000},
        {"order_id": "1", "amount": 1.23e1},
        change({"order_id": 1, "amount": "12.3"}),
        change({"ORDER_ID": 1, "AMOUNT": 12.3, "TIME": NOON * 10**6}, "u"),
        change({"order_id": 1, "amount": {"scale": 1, "value": "ew=="}}, "r"),
        change(
            {
                "order_id": 1,
                "amount": base64.b64encode((1230).to_bytes(2)).decode(),
                "time": NOON * 10**6,
            },
            amount={"name": "org.apache.kafka.connect.data.Decimal", "parameters": {"scale": "2"}},
            time={"name": "io.debezium.time.MicroTimestamp"},
        ),
    ],
)
def test_each_spelling_of_a_payment_gives_the_same_row(line):
    for lines in ([line], [line, "{"]):
        assert decoded(decode_payments, *lines).rows.select(list(PAYMENT)).to_pylist() == [PAYMENT]


def test_truncations_and_tombstones_are_neither_rows_nor_rejects():
    found = decoded(decode_orders, change(None, "t"), "null", "", {"schema": None, "payload": None})
    assert (len(found.rows), found.rejects) == (0, [])


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ({"amount": 1, "time": NOON}, "order_id"),
        ({"order_id": 1, "time": NOON}, "amount"),
        ({"order_id": 1, "amount": "NaN", "time": NOON}, "`amount`"),
        ({"order_id": 1, "amount": 1e16, "time": NOON}, "`amount`"),
        ({"order_id": 1, "amount": True, "time": NOON}, "`amount`"),
        ({"order_id": 1, "amount": 1, "time": 9e9}, "future"),
        ([1], "JSON object"),
        (change(None), "`after`"),
        (change({"order_id": 1, "amount": "BM4="}), "decimal.handling.mode"),
        ({"op": "x"}, "`op`"),
        (change(None, "d") | {"before": {"id": 1, "order_id": 0}}, "REPLICA IDENTITY FULL"),
        ("\0\0\0\0\7\2a\4", "Avro or Protobuf"),
    ],
)
def test_a_bad_payment_is_named_and_costs_only_itself(line, reason):
    found = decoded(decode_payments, line, {"order_id": 1, "amount": 12.3, "time": NOON})
    assert found.rows.select(list(PAYMENT)).to_pylist() == [PAYMENT]
    assert [reason in each.reason for each in found.rejects] == [True]


def test_change_logs_from_kafka_join_and_come_back_from_the_archive(site, kafka):
    versions = [
        change({"order_id": 1, "seller_id": seller}, op) for seller, op in ((5, "c"), (6, "u"))
    ]
    logs = {"orders": versions, "payments": [change({"order_id": 1, "amount": "0.00000001"})]}
    for name, changes in logs.items():
        topic = kafka.create_topic(partitions=1)
        kafka.send(topic, [*changes, None])
        site.set(**{name: kafka.url(topic)})
    flows.run(site, "archive")
    site.set(orders=None, payments=None)
    flows.run(site, "orders")
    assert flows.rows(site, "sales_by_seller_day")[0][1:] == ("6", Decimal("0.00000001"), 1)


def version(op, second, before=None, **after):
    source = {"ts_ms": (NOON + second) * 1000}
    return {"op": op, "before": before, "after": after or None, "source": source}


def test_a_change_log_gives_the_sales_that_its_tables_hold(site):
    created = {"created_at": "2025-01-01T09:00:00Z"}
    first, second, third = (
        {"id": id, "order_id": 7, "amount": amount, **created}
        for id, amount in ((1, 60), (2, 40), (3, 1000))
    )

    def sales(**logs):
        flows.run(site, "orders", **logs)
        return [(row[0].day, *row[1:]) for row in flows.rows(site, "sales_by_seller_day")]

    orders = [version("c", 0, id=id, seller_id=f"s{id}", **created) for id in (7, 8)]
    inserts = [version("c", 0, **row) for row in (first, second, third)]
    assert sales(orders=orders, payments=inserts[:2]) == [(1, "s7", 100, 2)]
    assert sales(payments=inserts[2:]) == [(1, "s7", 1100, 3)]
    corrected = version("u", 2 * flows.DAY, third, **third | {"amount": 10})
    assert sales(payments=[corrected, inserts[2]]) == [(1, "s7", 110, 3)]  # With a redelivery.
    assert sales(payments=[version("d", 5, second), "null"]) == [(1, "s7", 70, 2)]
    moved = version("u", 6, first, **first | {"order_id": 8})
    assert sales(payments=[moved]) == [(1, "s7", 10, 1), (1, "s8", 60, 1)]
    assert sales(orders=[version("d", 7, {"id": 8})]) == [(1, "s7", 10, 1)]


def test_snapshot_rows_keep_their_own_days(site):
    days = ["2021-03-01", "2021-03-04"]
    rows = [{"id": n, "created_at": f"{day}T10:00:00Z"} for n, day in enumerate(days, 1)]
    payments = [version("r", 0, order_id=row["id"], amount=5, **row) for row in rows]
    flows.run(site, "orders", orders=[version("r", 0, **row) for row in rows], payments=payments)
    assert [str(row[0].date()) for row in flows.rows(site, "sales_by_seller_day")] == days


@pytest.mark.parametrize(("kind", "ticks"), [("Timestamp", 10**3), ("MicroTimestamp", 10**6)])
def test_a_time_without_a_zone_is_one_time_with_and_without_a_schema(kind, ticks):
    row = {"order_id": 1, "amount": 1, "created_at": NOON * ticks}
    lines = change(row), change(row, created_at={"name": f"io.debezium.time.{kind}"})
    found = decoded(decode_payments, *lines, timezone="Asia/Tokyo")
    assert found.rows["time"].to_pylist() == [NOON - 9 * 3600] * 2


def test_json_behind_schema_registrys_header_is_read():
    plain = json.dumps({"user": "u", "item": "a", "time": NOON})
    framed = "\0\0\0\0\7" + plain
    for lines in ([framed, framed], [plain, framed], [framed, plain]):
        found = decoded(decode_events, *lines)
        assert (found.rows.item, found.rejects) == (["a", "a"], [])


@pytest.mark.parametrize(
    "form", ['10.0.0.1 {rest} "{client}, 10.0.0.9"', "{client}, 10.0.0.1 {rest}"]
)
def test_an_access_log_behind_a_balancer_has_each_visitor_and_no_crawler(form):
    rest = '- - [01/Jan/2025:13:00:00 +0100] "GET /news/article/7 HTTP/1.1" 200 5 "-" "%s"'
    agents = ["Mozilla/5.0 (Linux; Android 10; CUBOT X30)"] * 100
    agents += ["Mozilla/5.0 (compatible; Googlebot/2.1)", "Baiduspider", "facebookexternalhit/1.1"]
    clients = [f"192.0.2.{n}" if n % 2 else f"2001:db8::{n}" for n in range(len(agents))]
    lines = [form.format(client=c, rest=rest % a) for c, a in zip(clients, agents, strict=True)]
    found = decoded(decode_events, *lines, analytics=ARTICLES)
    assert (len(found.rows), len(set(found.rows.user)), found.rejects) == (100, 100, [])


def test_an_access_log_gives_a_click_for_each_item_page_that_was_served():
    requests = [
        (1, "ann", "GET /sport/article/caf%C3%A9?utm=1", 200),
        (1, "-", "GET /news/article/7", 304),
        (2, "-", "GET /news/article/7", 200),
        (1, "-", "GET /news/article/8", 200),
        (1, "-", "GET /news/article/9", 404),
        (1, "-", "POST /news/article/9", 200),
        (1, "-", "GET /logo.png", 200),
    ]
    lines = [REQUEST.format(*each) for each in requests]
    found = decoded(decode_events, *lines, "nonsense", analytics=ARTICLES)
    ann, first, second, again = found.rows
    assert (ann.user, ann.item, ann.channel, ann.time) == ("ann", "café", "sport", NOON)
    assert first.user == again.user != second.user
    assert [each.text for each in found.rejects] == ["nonsense"]


def test_an_access_log_with_no_pattern_says_which_setting_it_needs():
    [reject] = decoded(decode_events, REQUEST.format(1, "-", "GET /a/1", 200)).rejects
    assert "analytics.item_url" in reject.reason
    with pytest.raises(ValueError, match="no group"):
        Analytics(item_url="/article/.*")


def test_an_access_log_feeds_the_hot_list(site):
    site.set(analytics_item_url=r"^/a/(\d+)")
    flows.run(site, "hot", events=[REQUEST.format(n, "-", "GET /a/1", 200) for n in range(3)])
    assert site.redis.zscore("ch:default:hot", "1") == 3
