import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from recsys.web.reading import MAX_BODY_BYTES
from recsys.web.routes.events import MAX_RECORDS
from tests.importing.imported import Folder
from tests.support.processes import HOST, wait_until


def scores(api, channel):
    return {i["id"]: i["score"] for i in api.read(f"/v1/channels/{channel}/hot", n=100)["items"]}


def trace(channel, action, items, user="2"):
    param = {"action": action, "userId": user, "articleId": items, "algorithmCombine": "C2"}
    return {
        "actionTime": "2019-04-10 21:04:39",
        "readTime": "",
        "channelId": channel,
        "param": param,
    }


def test_an_event_is_in_the_log_before_the_reply(api, name):
    before = time.time()
    reply = api.post("/v1/events", json={"user": name, "item": 7})
    assert (reply.status_code, reply.json()) == (202, {"accepted": 1, "applied": False})
    [event] = [each for each in api.logged() if each["user"] == name]
    assert event["item"] == "7"
    assert before <= event["time"] <= time.time()


def test_after_wait_the_next_list_reflects_the_click(api, name):
    items = [f"{name}{number}" for number in range(12)]
    api.apply(*({"user": name, "item": item, "channel": name} for item in items))
    for clicks, item in enumerate(items, 1):
        api.apply({"user": f"{name}ann", "item": item, "channel": name})
        assert set(api.recommended(f"{name}ann", channel=name, n=20)) == set(items[clicks:])


def test_both_forms_go_in_one_list(api, name):
    flat = {"user": 2, "item": 14299, "channel": name, "action": "share"}
    shown = trace(name, "exposure", "[18577, 14299]")
    reply = api.post("/v1/events", json=[shown, trace(name, "click", "14299"), flat])
    assert reply.json()["accepted"] == 4
    api.apply(trace(name, "collect", 18577))
    assert scores(api, name) == {"14299": 2, "18577": 1}


def test_a_retry_with_the_same_id_counts_once(api, name):
    event = {"user": name, "item": f"{name}a", "channel": name, "id": name}
    api.apply(event, event)
    api.apply(event, {"user": name, "item": f"{name}b", "channel": name})
    api.apply({"user": name, "item": f"{name}b", "channel": name})
    assert scores(api, name) == {f"{name}a": 1, f"{name}b": 2}


def test_concurrent_posts_each_count_once(api, name):
    def post(number):
        event = {"user": f"{name}{number}", "item": f"{name}{number % 3}", "channel": name}
        return api.post("/v1/events", json=event).status_code

    with ThreadPoolExecutor(16) as pool:
        assert set(pool.map(post, range(150))) == {202}
    api.apply({"user": name, "item": f"{name}0", "channel": name})
    assert scores(api, name) == {f"{name}0": 51, f"{name}1": 50, f"{name}2": 50}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"item": "a"}, "`user`"),
        ({"user": "u", "item": ""}, "`item`"),
        ({"user": "u" * 513, "item": "a"}, "`user`"),
        ({"user": "u", "item": "a", "time": "yesterday"}, "`time`"),
        ({"user": "u", "item": "a", "time": "2999-01-01"}, "future"),
        ({"user": "u", "item": "a", "value": "high"}, "`value`"),
        (trace("c", "exposure", "[1,"), "`param.articleId`"),
        ([{"user": "u", "item": "a"}, {"user": "u"}], "event [1]: "),
        ([3], "object"),
        (b"", "truncated"),
        (b'{"user":"\xff","item":"a"}', "UTF-8"),
        (b'{"user":"\\ud800","item":"a"}', "malformed"),
        (b"[" * 50_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_event_is_refused_with_its_cause(api, body, cause):
    reply = api.post("/v1/events", content=body if isinstance(body, bytes) else json.dumps(body))
    assert reply.status_code == 400
    assert cause in reply.json()["error"]
    assert not [event for event in api.logged() if event["user"] == "u"]


def test_a_body_as_curl_or_windows_sends_it_is_read(api, name):
    body = b"\xef\xbb\xbf\r\n" + json.dumps([{"user": name, "item": "a"}], indent=2).encode()
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert api.post("/v1/events", content=body, headers=form).json()["accepted"] == 1
    assert api.post("/v1/events?wait=true", json=[]).status_code == 200


def test_the_limits_are_stated_and_the_most_is_taken(api, name):
    shown = {"user": name, "item": "a", "action": "exposure"}
    assert api.post("/v1/events", json=[shown] * MAX_RECORDS).status_code == 202
    many = trace(name, "exposure", json.dumps([1] * 20_000), user="u")
    for body, limit in [
        (json.dumps([shown] * (MAX_RECORDS + 1)), "10,000 events"),
        (json.dumps(shown | {"padding": "x" * 70_000}), "64 KiB"),
        (json.dumps([many] * 6), "100,000 items"),
        (iter([b" " * (MAX_BODY_BYTES + 1)]), "5 MiB"),
    ]:
        reply = api.post("/v1/events", content=body)
        assert reply.status_code == 413
        assert limit in reply.json()["error"]


def test_a_client_that_sends_all_before_it_reads_still_gets_the_refusal(api):
    with closing(http.client.HTTPConnection(HOST, api.port)) as connection:
        connection.request("POST", "/v1/events", b" " * (MAX_BODY_BYTES + 1))
        assert connection.getresponse().status == 413


def test_served_lists_are_logged_as_exposures(api, name):
    api.apply(*({"user": name, "item": f"{name}{n}", "channel": name} for n in range(3)))
    user = f"{name}ann"
    api.recommended(user, channel=name, explain=True)
    api.read(f"/dashboard/users/{user}")
    page = api.read(f"/v1/users/{user}/recommendations", channel=name, n=2)
    [shown] = wait_until(lambda: [event for event in api.logged() if event["user"] == user])
    assert shown["items"] == [item["id"] for item in page["items"]]
    facts = shown["action"], shown["channel"], shown["request_id"]
    assert facts == ("exposure", name, page["request_id"])
    api.apply({"user": name, "item": f"{name}0", "channel": name})
    assert len(api.recommended(user, channel=name)) == 3
    assert sum(scores(api, name).values()) == 4


def test_an_erased_user_stays_out_of_redis_and_our_files_until_they_act(api, name):
    user, items = f"secret-{name}", [f"{name}a", f"{name}b"]
    api.apply(
        *({"user": u, "item": i, "channel": name} for u, i in zip((user, name), items, strict=True))
    )
    assert api.recommended(user, channel=name) == items[1:]
    assert api.delete(f"/v1/users/{user}").status_code == 204
    assert sorted(api.recommended(user, channel=name)) == items
    api.recommended(f"{name}later", channel=name)
    wait_until(lambda: any(event["user"] == f"{name}later" for event in api.logged()))
    assert user not in json.dumps(api.logged())
    assert not api.site.redis.keys(f"*{user}*")
    assert scores(api, name) == dict.fromkeys(items, 1)

    api.apply({"user": user, "item": items[1], "channel": name})
    assert api.recommended(user, channel=name) == items[:1]
    wait_until(lambda: [e for e in api.logged() if e["user"] == user and "request_id" in e])


def test_a_posted_sale_has_the_revenue_that_an_import_gives_it(api, name, tmp_path):
    lines = [
        {"action": "purchase", "quantity": 3, "price": "1.10"},
        {"action": "purchase", "price": 4},
        {"action": "purchase", "quantity": 2, "price": 4, "revenue": 7},
        {"action": "purchase", "quantity": 2, "price": 4, "value": 6},
        {"action": "purchase", "quantity": -1, "price": 4},
        {"action": "purchase", "quantity": 2},
        {"action": "refund", "quantity": 2, "price": 4},
        {"action": "view", "price": 4},
    ]
    records = [{"user": name, "item": f"{name}{n}"} | line for n, line in enumerate(lines)]
    api.post("/v1/events", json=records)
    posted = [(each["action"], each.get("value")) for each in api.logged() if each["user"] == name]
    assert [value for _, value in posted] == [3.3, 4, 7, 6, -4, None, -8, None]

    columns, folder = (
        ["user", "item", "action", "quantity", "price", "revenue", "value"],
        Folder(tmp_path),
    )
    rows = [columns, *([str(each.get(column, "")) for column in columns] for each in records)]
    folder.import_events("\n".join(map(",".join, rows)))
    assert folder.events("action", "value") == posted


@pytest.mark.parametrize("amounts", [{"price": "£4"}, {"price": 1e15, "quantity": 2}])
def test_a_sale_with_a_bad_price_is_refused(api, name, amounts):
    reply = api.post("/v1/events", json={"user": name, "item": 1, "action": "purchase"} | amounts)
    assert (reply.status_code, "price" in reply.json()["error"]) == (400, True)


def test_the_reply_names_the_fields_that_were_ignored(api, name):
    misnamed = {"user": name, "item": 1, "event": "purchase", "price": 3}
    sale = {"user": name, "item": 1, "action": "purchase", "quantity": 2, "price": 3}
    assert api.post("/v1/events", json=misnamed).json()["ignored"] == ["event", "price"]
    assert "ignored" not in api.post("/v1/events", json=[sale, trace(name, "click", 1)]).json()
