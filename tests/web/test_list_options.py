"""The options of a list, over HTTP and on the command line."""

import pytest

from tests.support.processes import wait_until


def test_every_route_and_the_command_line_take_the_same_options(api, name):
    items = [
        {"id": f"{name}{n}", "channels": [name], "properties": {"price": n, "shop": name}}
        for n in range(4)
    ]
    api.post("/v1/items", json=items).raise_for_status()
    api.apply(*({"user": name, "item": item["id"], "channel": name} for item in items))
    query = {"filter": "shop = $shop AND price < $max", "var.shop": name, "var.max": 2}
    query |= {"fields": "price,shop"}
    expected = {item["id"]: item["properties"] for item in items[:2]}

    def properties(page):
        return {item["id"]: item["properties"] for item in page["items"]}

    paths = {f"channels/{name}/{each}": {} for each in ("hot", "new", "trending")}
    paths |= {"users/x/recommendations": {}, "items/x/similar": {}, "popular": {}}
    for path, own in (paths | {"together": {"items": "x"}}).items():
        wait_until(lambda p=path, o=own: properties(api.read(f"/v1/{p}", **query, **o)) == expected)
    options = [each for key, value in query.items() for each in (f"--{key}", value)]
    among = ",".join(item["id"] for item in items)
    assert properties(api.site.json("recommend", "x", *options, "--among", among)) == expected
    assert api.recommended("x", among="") == []


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("price_max=5", "`price_max` is not a parameter"),
        ("id=5", "`id` is not a parameter"),
        ("n=1&n=2", "`n` is given twice"),
        ("var.a=1&var.a=2", "`var.a` is given twice"),
        ("var.user=bob", "var.user"),
        ("seen=never", "seen"),
        ("filter=nonesuch>1", "character 1: `nonesuch`"),
    ],
)
def test_a_bad_query_is_refused(api, query, message):
    reply = api.get(f"/v1/users/ann/recommendations?{query}")
    assert reply.status_code == 400
    assert message in reply.json()["error"]


@pytest.mark.parametrize("query", ["among={}", "fields={}", "channel={}", "var.{}=1", "user={}"])
def test_an_id_or_a_name_in_a_query_has_the_limit_of_any_id(api, query):
    assert api.get("/v1/together?items=a&" + query.format("x" * 512)).status_code == 200
    reply = api.get("/v1/together?items=a&" + query.format("x" * 513))
    assert (reply.status_code, "512 characters" in reply.text) == (400, True)


def test_an_error_does_not_send_a_long_value_back(api):
    reply = api.get("/v1/popular", params={"seen": "x" * 50_000})
    assert (reply.status_code, len(reply.text) < 3000) == (400, True)
