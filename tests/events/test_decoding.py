import json
import time
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.events.chunks import MAX_LINE_BYTES, Chunk
from recsys.events.decoding import decode_events
from recsys.events.forms import parse_event
from recsys.events.items import Item, decode_items
from recsys.events.records import Event
from recsys.events.times import parse_time
from recsys.settings import Settings
from tests.support.lists import TRACE

RECEIVED = 1.6e9
MOMENT = datetime(2019, 4, 10, 21, 4, 39, tzinfo=UTC).timestamp()


def chunk(*lines, messages=False):
    lines = [json.dumps(x) if isinstance(x, dict) else x for x in lines]
    lines = [x.encode() if isinstance(x, str) else x for x in lines]
    data = lines if messages else b"".join(line + b"\n" for line in lines)
    return Chunk(0, len(lines), data, lambda: range(len(lines)), lambda: [RECEIVED] * len(lines))


def events(*lines, **options):
    decoded = decode_events(chunk(*lines), Settings(**options))
    assert decoded.rejects == []
    return list(decoded.rows)


def trace(action, item, read_time=""):
    param = {"action": action, "userId": "2", "articleId": item, "algorithmCombine": "C2"}
    return {
        "actionTime": "2019-04-10 21:04:39",
        "readTime": read_time,
        "channelId": 0,
        "param": param,
    }


def test_both_forms_give_the_same_event():
    flat = {"user": 2, "item": 14299, "time": MOMENT, "channel": 18, "variant": "C2"}
    nested = json.loads(TRACE)
    nested["param"] = json.dumps(nested["param"])
    expected = [Event("2", "14299", MOMENT, "click", "18", variant="C2")]
    assert events(TRACE) == events(flat) == events(nested) == expected
    assert events(TRACE, flat, nested) == expected * 3


def test_an_exposure_is_a_row_for_each_item_shown():
    lines = trace("exposure", "[18577, 14299]"), trace("exposure", "[]"), trace("read", "7", "250")
    decoded = decode_events(chunk(*lines), Settings())
    assert [(e.action, e.item, e.channel, e.value) for e in decoded.rows] == [
        ("exposure", "18577", "0", None),
        ("exposure", "14299", "0", None),
        ("read", "7", "0", 250),
    ]
    assert list(decoded.offsets()) == [0, 0, 2]
    assert decoded.rows.without({"exposure"}).item == ["7"]
    assert decoded.rows.where([False, True, True]).item == ["14299", "7"]


LINES = st.fixed_dictionaries(
    {"user": st.sampled_from(["u", 7]), "time": st.sampled_from([MOMENT, MOMENT + 1])},
    optional={"request_id": st.just("r"), "id": st.just("e"), "channel": st.just(3)},
)
ITEMS = st.lists(st.sampled_from(["a", "é", 5]), max_size=3)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(LINES, st.sampled_from(["exposure", "buy"]), ITEMS), max_size=5))
def test_a_list_gives_the_same_rows_on_one_line_as_on_a_line_an_item(lists):
    by_item, by_list = [], []
    for shared, action, items in lists:
        lines = [{**shared, "action": action, "item": item} for item in items]
        by_item += lines
        by_list += [{**shared, "action": action, "items": items}] * (action == "exposure") or lines
    expected = [event for line in by_item for event in parse_event(line, UTC, MOMENT)]
    plain = decode_events(chunk(*by_item), Settings()).rows
    mapped = decode_events(chunk(*by_list), Settings(fields={"user": "who"})).rows
    for rows in (plain.folded(), plain, decode_events(chunk(*by_list), Settings()).rows, mapped):
        assert list(rows) == expected
        assert [Event(**row) for row in rows.table(Event.__struct_fields__).to_pylist()] == expected
        assert list(rows.without({"exposure"})) == [e for e in expected if e.action == "buy"]
        assert list(rows.only({"exposure"})) == [e for e in expected if e.action != "buy"]
        folded = rows.lists(["user", "item"]).to_pylist()
        assert [(row["user"], item) for row in folded for item in row["item"]] == [
            (e.user, e.item) for e in expected
        ]


def test_items_stands_for_item_only_in_an_exposure_that_has_none():
    shown = {"user": "u", "action": "exposure", "items": ["a", "b"]}
    lines = (
        shown,
        shown | {"item": "c", "items": 2},
        shown | {"action": "buy"},
        shown | {"items": 2},
    )
    decoded = decode_events(chunk(*lines), Settings())
    assert (decoded.rows.item, list(decoded.offsets())) == (["a", "b", "c"], [0, 0, 1])
    assert [(each.offset, each.reason[:12]) for each in decoded.rejects] == [
        (2, "`item` is mi"),
        (3, "`items` is n"),
    ]
    assert len(decode_events(chunk(*[lines[1]] * 3), Settings()).rows.folded().lists(["user"])) == 1


def test_two_records_that_lost_their_newline_both_count():
    assert events(TRACE + TRACE) == events(TRACE + TRACE, "") == events(TRACE, TRACE)


def test_ids_are_text_and_defaults_fill_the_rest():
    assert events({"user": "007", "item": 7}) == [Event("007", "7", RECEIVED, "click", "default")]


@pytest.mark.parametrize(
    "written",
    [
        "2019-04-10T21:04:39Z",
        "2019-04-11T05:04:39+08:00",
        "2019-04-10 23:04:39",
        MOMENT,
        MOMENT * 1000,
        str(int(MOMENT)),
    ],
)
def test_spellings_of_one_time(written):
    found = events({"user": 1, "item": 1, "time": written}, timezone="Europe/Paris")
    assert found[0].time == parse_time(written, ZoneInfo("Europe/Paris")) == MOMENT


def test_a_field_mapping_reads_another_schema():
    line = {"who": {"id": 5}, "body": '{"sku": "a"}', "kind": "Buy"}
    fields = {"user": "who.id", "item": "body.sku", "action": "kind"}
    assert events(line, fields=fields) == [Event("5", "a", RECEIVED, "buy")]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ('{"user": 1', "truncated"),
        ('{"user": 1}', "`item`"),
        ('{"user": "", "item": 1}', "`user`"),
        ('{"user": 1, "item": 1, "time": "10/04/2019"}', "`time`"),
        (f'{{"user": 1, "item": 1, "time": {time.time() + 2e5}}}', "future"),
        (trace("exposure", "[1,"), "`param.articleId`"),
        (b'{"user": "\xff", "item": 1}', "UTF-8"),
        ('{"user": 1, "item": 1, "x": ' + "[" * 100_000 + "]" * 100_000 + "}", "recursion"),
        ('{"user": 1, "item": 1, "x": "' + "a" * MAX_LINE_BYTES + '"}', "longer than"),
        ("[1]", "JSON object"),
        (f'{{"user": {"9" * 513}, "item": 1}}', "512 characters"),
        (trace("exposure", f"[1, {'9' * 513}]"), "512 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
@pytest.mark.parametrize("good", [TRACE, '{"user": 1, "item": 1}'], ids=["trace", "flat"])
def test_a_bad_line_costs_only_itself(good, line, reason):
    decoded = decode_events(chunk(good, line, "", good), Settings())
    assert list(decoded.rows) == events(good, good)
    assert list(decoded.offsets()) == [0, 3]
    ((offset, why),) = [(each.offset, each.reason) for each in decoded.rejects]
    assert offset == 1
    assert reason in why


IDS = st.sampled_from(["a", "007", 7, "", None, "点", 1.5])
TIMES = st.sampled_from(
    ["2019-04-10 21:04:39", "2019-10-27T02:30:00", "2019-04-10T21:04:39.25Z", "2019-04-10"]
) | st.sampled_from([1.5e9, 1500000000123, 0, None, 9e12, "", "soon"])
ACTIONS = st.sampled_from(["click", "exposure", "read", "Share", "", None])
FLAT = st.fixed_dictionaries(
    {"user": IDS | st.just("u"), "item": st.sampled_from(["i", 7])},
    optional={"action": ACTIONS, "time": TIMES, "channel": IDS, "id": IDS, "value": IDS},
)
PARAM = st.fixed_dictionaries(
    {
        "action": ACTIONS,
        "userId": st.sampled_from(["2", 2]),
        "articleId": st.sampled_from(
            ["1", 1, "[1, 2]", "[]", '["a"]', "[", "[1][2]", "[1],2", "[01]", " ", [3]]
        ),
    }
)
TRACES = st.fixed_dictionaries(
    {"actionTime": TIMES, "param": PARAM | PARAM.map(json.dumps)},
    optional={"channelId": IDS, "readTime": st.sampled_from(["", "12", 12, "x"])},
)


@settings(max_examples=1000, derandomize=True, deadline=None)
@given(
    st.lists(FLAT, max_size=4) | st.lists(TRACES, max_size=4) | st.lists(FLAT | TRACES),
    st.sampled_from(["UTC", "Europe/Paris"]),
    st.booleans(),
    st.sampled_from([{}, {}, {"user": "item", "item": "user"}, {"id": "param.userId"}]),
)
def test_a_chunk_means_what_its_lines_mean_one_by_one(records, zone, messages, fields):
    expected, offsets, rejected = [], [], []
    for offset, record in enumerate(records):
        try:
            found = parse_event(record, ZoneInfo(zone), time.time(), fields, lambda: RECEIVED)
        except ValueError:
            rejected.append(offset)
        else:
            expected += found
            offsets += [offset] * len(found)
    decoded = decode_events(
        chunk(*records, messages=messages), Settings(timezone=zone, fields=fields)
    )
    assert list(decoded.rows) == expected
    assert list(decoded.offsets()) == offsets
    assert [each.offset for each in decoded.rejects] == rejected
    assert all(event.time <= decoded.time for event in expected)
    assert list(decoded.rows.without({"exposure"})) == [
        e for e in expected if e.action != "exposure"
    ]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.binary(max_size=8), st.integers(0, len(TRACE)), st.integers(0, 8))
def test_damaged_bytes_are_read_or_rejected(noise, at, cut):
    line = TRACE.encode()[:at] + noise + TRACE.encode()[at + cut :]
    decoded = decode_events(chunk(TRACE, line, messages=True), Settings())
    assert len(list(decoded.rows)) + len(decoded.rejects) == 2
    assert len(decode_items(chunk(line, messages=True), Settings()).rejects) <= 1


def test_an_edit_is_no_later_than_its_arrival():
    edits = {"id": 1, "time": RECEIVED + 600}, {"id": 1, "time": RECEIVED - 600}
    times = [item.time for item in decode_items(chunk(*edits), Settings()).rows]
    assert times == [RECEIVED, RECEIVED - 600]


def test_a_far_expiry_survives_being_logged():
    (item,) = decode_items(chunk({"id": 1, "expires": "9999-12-31"}), Settings()).rows
    assert item.expires > time.time()
    assert decode_items(chunk(msgspec.json.encode(item)), Settings()).rows == [item]


def test_articles_in_both_forms():
    item = {"id": 5, "title": "Up", "channels": [18], "tags": ["a", "a"], "published": MOMENT}
    decoded = decode_items(chunk("\ufeff18, 13891\r", item, "13891", {"title": "x"}), Settings())
    assert decoded.rows == [
        Item("13891", RECEIVED, channels=("18",)),
        Item("5", RECEIVED, "Up", ("18",), ("a",), MOMENT),
    ]
    assert [each.offset for each in decoded.rejects] == [2, 3]
