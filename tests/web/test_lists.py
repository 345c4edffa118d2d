from concurrent.futures import ThreadPoolExecutor

import pytest


def stock(api, name, count):
    items = [f"{name}{number}" for number in range(count)]
    api.apply(*({"user": name, "item": item, "channel": name} for item in items))
    return items


def test_a_list_has_the_documented_fields_and_matches_the_command_line(api, name):
    stock(api, name, 4)
    page = api.read(f"/v1/users/{name}ann/recommendations", channel=name, n=3)
    assert page.keys() == {"items", "cursor", "request_id", "model", "variant"}
    assert [item.keys() for item in page["items"]] == [{"id", "score", "source"}] * 3
    printed = api.site.json("recommend", f"{name}ann", "--channel", name, "-n", 3)
    assert printed.keys() == page.keys()
    assert [item["id"] for item in printed["items"]] == [item["id"] for item in page["items"]]


@pytest.mark.parametrize("path", ["users/reader/recommendations?channel={}&", "channels/{}/hot?"])
def test_pages_do_not_overlap_whatever_is_clicked_between_them(api, name, path):
    left, sizes, cursor = set(stock(api, name, 25)), [], ""
    while cursor is not None:
        page = api.get(f"/v1/{path.format(name)}cursor={cursor}").json()
        ids, cursor = {item["id"] for item in page["items"]}, page["cursor"]
        assert ids <= left
        left -= ids
        sizes.append(len(ids))
        clicks = [(f"{name}u{n}", item) for n in range(3) for item in sorted(left)[:4]]
        api.apply(*({"user": user, "item": item, "channel": name} for user, item in clicks))
    assert sizes == [10, 10, 5]


def test_exclude_holds_for_one_request(api, name):
    a, b, *rest = stock(api, name, 5)
    for exclude in (f"{a},{b}", [a, b]):
        assert sorted(api.recommended("reader", channel=name, n=3, exclude=exclude)) == rest
    assert a in api.recommended("reader", channel=name)


def test_seen_items_do_not_pad_a_short_list(api, name):
    *seen, fifth = stock(api, name, 5)
    api.apply(*({"user": f"{name}ann", "item": item, "channel": name} for item in seen))
    assert api.recommended(f"{name}ann", channel=name, n=3) == [fifth]


def test_requests_that_share_a_trip_to_redis_each_get_their_own_list(api, name):
    items = stock(api, name, 8)
    api.apply(*({"user": item, "item": item, "channel": name} for item in items))
    with ThreadPoolExecutor(16) as pool:
        lists = pool.map(lambda user: set(api.recommended(user, channel=name)), items * 20)
    assert list(lists) == [set(items) - {user} for user in items * 20]


def test_explain_says_why_and_what_was_removed(api, name):
    for item in "abc":
        api.add(name + item, tags=[name], channels=[name])
    api.apply({"user": name, "item": f"{name}a", "channel": name})
    page = api.read(f"/v1/users/{name}/recommendations", source="tags", tag=name, explain=True)
    assert [item["why"]["tags"] > 0 for item in page["items"]] == [True, True]
    assert {"id": f"{name}a", "reason": "seen"} in page["removed"]


@pytest.mark.parametrize(
    "query", ["n=0", "n=1000000", "n=ten", "source=magic", "cursor=junk!", "explain=maybe"]
)
def test_a_bad_parameter_is_named(api, query):
    reply = api.get(f"/v1/users/ann/recommendations?{query}")
    assert reply.status_code == 400
    assert query.partition("=")[0] in reply.json()["error"]


def test_metrics_count_requests_sources_rejects_and_lag(api, name):
    route = 'method="GET",route="/v1/channels/{id}/hot",status="200"'
    counted = {
        "recsys_events_posted_total": 3,
        'recsys_items_served_total{source="hot"}': 3,
        f"recsys_request_seconds_count{{{route}}}": 1,
    }
    before = api.metrics()
    api.post("/v1/events", json=[{"user": name, "item": n, "channel": name} for n in range(3)])
    api.server.wait_until(lambda: api.site.redis.zcard(f"ch:{name}:hot") == 3)
    api.read(f"/v1/channels/{name}/hot")
    after = api.metrics()
    assert {key: after[key] - before.get(key, 0) for key in counted} == counted
    assert name not in "".join(after)

    def caught_up():
        now = api.metrics()
        records = now.get('recsys_job_records_total{name="hot"}')
        return records == len(api.logged()) and now['recsys_job_lag_records{name="hot"}'] == 0

    api.server.wait_until(caught_up)
    assert api.metrics()['recsys_job_rejects_total{name="hot"}'] == 0


def test_openapi_describes_each_parameter_of_each_list(api):
    paths, common = api.read("/openapi.json")["paths"], {"id", "n", "tag", "exclude", "cursor"}
    common |= {"filter", "fields", "among", "seen", "distinct", "fill"}
    for path, more in {
        "/v1/users/{id}/recommendations": {"channel", "source", "explain"},
        "/v1/items/{id}/similar": {"source", "channel", "explain"},
        "/v1/channels/{id}/hot": {"explain"},
    }.items():
        parameters = {each["name"]: each for each in paths[path]["get"]["parameters"]}
        assert parameters.keys() == common | more
        assert all(each["description"] for each in parameters.values())
        assert parameters["n"]["schema"]["maximum"] == 1000


def test_a_query_that_comes_again_is_answered_and_refused_as_the_first_time(api, name):
    """The second time, it takes the way past Litestar."""

    def reply(user, query):
        found = api.get(f"/v1/users/{user}/recommendations?channel={name}&{query}")
        body = found.json() | {"request_id": None}
        return found.status_code, found.headers["content-type"], body

    for id in "abc":
        api.add(name + id, channels=[name])
    for query, status in (("n=2&explain=true", 200), ("filter=nothing>1", 400), ("n=0", 400)):
        assert (first := reply("a%2Fb", query))[0] == status
        assert reply("a%2Fb", query) == first
    assert reply("%FF", "n=2&explain=true")[0] == 400
    assert (
        api.post(f"/v1/users/a/recommendations?channel={name}&n=2&explain=true").status_code == 405
    )
