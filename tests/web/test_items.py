import time

import pytest

from tests.support.api import part
from tests.support.processes import wait_until

ODD_IDS = [
    "a/b",
    "/",
    "a//b/",
    "a%2Fb",
    "a:b",
    "{r1}",
    "*",
    "a\nb",
    "a b?#",
    "a,b",
    "新闻",
    "similar",
]


def every_route(api, channel, **query):
    """What each list of the channel holds."""
    paths = {f"/v1/channels/{channel}/{name}": {} for name in ("hot", "trending", "new")}
    for path in "/v1/users/reader/recommendations", "/v1/items/unknown/similar":
        paths[path] = {"channel": channel}
    return [sorted(api.ids(path, **own, **query)) for path, own in paths.items()]


@pytest.fixture
def abc(api, name):
    """Three items, best first on every route."""
    items = [name + letter for letter in "ABC"]
    for age, item in enumerate(items):
        api.add(item, channels=[name], published=time.time() - 1000 * age)
    clicks = [(item, user) for rank, item in enumerate(items) for user in range(9 - 3 * rank)]
    api.apply(*({"user": f"{name}{user}", "item": item, "channel": name} for item, user in clicks))
    wait_until(lambda: every_route(api, name) == [items] * 5)
    return items


def test_an_item_comes_back_as_it_was_put(api, name):
    item = {
        "id": name,
        "title": "American President, The (1995)",
        "channels": ["18"],
        "tags": ["drama", "romance"],
        "published": "2019-04-10T21:04:39Z",
        "expires": "2999-01-01T00:00:00Z",
        "hidden": True,
        "text": "A widowed president falls in love.",
        "vector": [0.1, -2.0, 1e-300],
        "properties": {"price": 12.1, "in_stock": False, "countries": ["DE"], "sku": "007"},
    }
    assert api.get(f"/v1/items/{name}").status_code == 404
    assert api.put(f"/v1/items/{name}", json=item).json() == item
    assert api.read(f"/v1/items/{name}") == item
    assert any(edit["id"] == name for edit in api.logged("articles"))


def test_put_replaces_and_patch_merges(api, name):
    path, expires = f"/v1/items/{name}", "2999-01-01T00:00:00Z"
    first = api.add(name, title="One", channels=[name], tags=["x"], published=5, expires=expires)
    assert api.patch(path, json={"title": "Two"}).json() == first | {"title": "Two"}
    cleared = {"title": None, "expires": None}
    assert api.patch(path, json=cleared).json() == first | cleared
    assert api.add(name, tags=["y"]) == first | cleared | {"channels": [], "tags": ["y"]}


def test_a_patched_item_stays_in_its_own_channels(api, name):
    api.add(name, channels=[name], published=5)
    api.patch(f"/v1/items/{name}", json={"published": 9})
    wait_until(lambda: api.site.redis.zscore(f"ch:{name}:new", name) == 9)
    assert api.site.redis.zscore("ch:default:new", name) is None


def test_a_far_expiry_keeps_an_item_listed(api, name):
    api.add(name, channels=[name], expires="9999-12-31")
    api.apply({"user": name, "item": "other"})
    assert api.recommended(name, channel=name) == [name]


@pytest.mark.parametrize("takedown", [{"hidden": True}, {"expires": "2020-01-01"}, None], ids=str)
def test_a_takedown_holds_on_every_route_at_once(api, name, abc, takedown):
    path = f"/v1/items/{abc[0]}"
    reply = api.patch(path, json=takedown) if takedown else api.delete(path)
    assert reply.is_success
    assert every_route(api, name, n=2) == [abc[1:]] * 5
    assert api.get(path).status_code == (200 if takedown else 404)

    api.apply({"user": name, "item": abc[0], "channel": name})
    assert every_route(api, name) == [abc[1:]] * 5
    api.add(abc[0], channels=[name])
    if takedown == {"hidden": True}:
        assert every_route(api, name) == [abc[1:]] * 5
        api.add(abc[0], channels=[name], hidden=False)
    assert every_route(api, name) == [abc] * 5


def test_an_item_leaves_every_route_when_its_time_comes(api, name, abc):
    expires = time.time() + 0.3
    api.patch(f"/v1/items/{abc[0]}", json={"expires": expires})
    every_route(api, name, n=2)
    time.sleep(max(expires - time.time(), 0))
    assert every_route(api, name, n=2) == [abc[1:]] * 5


def test_an_item_known_only_from_clicks_can_be_hidden(api, name):
    api.apply({"user": name, "item": name, "channel": name})
    api.patch(f"/v1/items/{name}", json={"hidden": True})
    assert every_route(api, name) == [[]] * 5


def test_a_new_item_is_recommended_as_soon_as_it_is_put(api, name):
    api.add(name, tags=[name])
    assert api.recommended("reader", tag=name) == [name]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"hiden": True}, "`hiden` is not a field"),
        ({"hidden": "yes"}, "`hidden`"),
        ({"id": "another"}, "`id`"),
        ({"tags": "drama"}, "`tags`"),
        ({"published": "soon"}, "`published`"),
        ([], "object"),
    ],
)
def test_a_bad_item_is_refused_with_its_cause(api, name, body, cause):
    for reply in (api.request(m, f"/v1/items/{name}", json=body) for m in ("PUT", "PATCH")):
        assert reply.status_code == 400
        assert cause in reply.json()["error"]
    assert api.get(f"/v1/items/{name}").status_code == 404


def test_an_item_too_long_for_the_log_is_refused(api, name):
    reply = api.put(f"/v1/items/{name}", json={"tags": ["新" * 500 + str(n) for n in range(1000)]})
    assert (reply.status_code, reply.json()["error"]) == (413, "an item may take 256 KiB at most")


def test_odd_ids_work_and_keep_to_their_own_data(api, name):
    for id in ODD_IDS:
        api.add(id, title=id, channels=[id, name])
    api.apply(*({"user": id, "item": id, "channel": id} for id in ODD_IDS))
    for id in ODD_IDS:
        others = set(ODD_IDS) - {id}
        assert api.read(f"/v1/items/{part(id)}")["title"] == id
        assert api.ids(f"/v1/channels/{part(id)}/hot") == [id]
        assert set(api.recommended(id, channel=name, n=50)) == others
        assert set(api.ids(f"/v1/items/{part(id)}/similar", channel=name, n=50)) == others
        assert set(api.recommended("reader", channel=name, n=50, exclude=id)) == others


@pytest.mark.parametrize(
    ("path", "status"), [("{0}/", 404), ("/{0}", 404), ("%ff", 400), ("x" * 513, 400)]
)
def test_a_path_that_names_no_id_reaches_no_other(api, name, path, status):
    api.add(name)
    assert api.delete("/v1/items/" + path.format(name)).status_code == status
    assert api.read(f"/v1/items/{name}")["hidden"] is False


def test_patch_changes_properties_one_by_one_and_put_replaces_them(api, name):
    def patched(properties):
        return api.patch(f"/v1/items/{name}", json={"properties": properties}).json()["properties"]

    api.add(name, properties={"price": 5, "size": "M"})
    assert patched({"price": 6, "new": True}) == {"price": 6, "size": "M", "new": True}
    assert patched({"size": None}) == {"price": 6, "new": True}
    assert api.add(name, properties={"size": "L"})["properties"] == {"size": "L"}
    assert patched(None) == {}


def test_a_flag_or_a_number_in_the_wrong_spelling_is_refused(api, name):
    stock, price = f"{name}stock", f"{name}price"
    for id in name, f"{name}2", f"{name}3":
        api.add(id, properties={stock: True, price: 5})
    for wrong in {stock: "true"}, {stock: 1}, {stock: "0"}, {price: "4.95"}:
        patched = api.patch(f"/v1/items/{name}", json={"properties": wrong})
        posted = api.post("/v1/items", json=[{"id": name, "properties": wrong}])
        assert (patched.status_code, posted.status_code) == (400, 400)
        assert f"`{next(iter(wrong))}` is a" in patched.json()["error"]
    assert api.read(f"/v1/items/{name}")["properties"] == {stock: True, price: 5}
    for other in {price: "on request"}, {price: "007"}, {price: 4.95}, {stock: 12}, {stock: None}:
        assert api.patch(f"/v1/items/{name}", json={"properties": other}).status_code == 200


def test_a_list_of_items_is_taken_whole_or_not_at_all(api, name):
    api.add(name, title="Old", properties={"price": 5})
    good = [{"id": name, "properties": {"stock": 1}}, {"id": f"{name}2"}]
    for bad in ({"id": "x", "properties": {"size": {"eu": 42}}}, {"title": "No id"}, 7):
        reply = api.post("/v1/items", json=[*good, bad])
        assert reply.status_code == 400
        assert reply.json()["error"].startswith("item [2]: ")
    assert api.post("/v1/items", json=good * 501).status_code == 413
    assert api.get(f"/v1/items/{name}2").status_code == 404
    assert api.post("/v1/items", json=good).json() == {"accepted": 2}
    item = api.read(f"/v1/items/{name}")
    assert (item["title"], item["properties"]) == (None, {"stock": 1})
    assert api.post("/v1/items", json={"id": name, "title": "Alone"}).json() == {"accepted": 1}
    assert api.read(f"/v1/items/{name}")["title"] == "Alone"
