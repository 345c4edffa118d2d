"""The console's search and its two ways to write, without a browser."""

import random

import pytest


def found(api, query, **options):
    reply = api.read("/dashboard/search", q=query, n=1000, **options)
    assert reply["total"] == len(reply["items"])
    return [item["id"] for item in reply["items"]]


def test_search_equals_a_plain_scan_through_edits(api, name):
    chance, titles = random.Random(1), {}
    words = ["red", "Tea", "teapot", "100%", "a.b", "ÉTÉ", "青い"]
    for count in (1000, 1000, 30):
        edits = {f"{name}{chance.randrange(1500)}": chance.sample(words, 2) for _ in range(count)}
        items = [{"id": id, "title": " ".join(title)} for id, title in edits.items()]
        # Not yet published, which keeps them off the lists of the other tests.
        api.post("/v1/items", json=[each | {"published": 4e9} for each in items]).raise_for_status()
        titles |= {each["id"]: each["title"].lower().replace("é", "e") for each in items}
        api.delete(f"/v1/items/{items[0]['id']}")
        del titles[items[0]["id"]]
        for query in ("TEA", "pot red", "0%", ".", "ete", "青", "a_b"):
            expected = [id for id in titles if all(w in titles[id] for w in query.lower().split())]
            assert sorted(found(api, f"{name} {query}")) == sorted(expected)
    assert api.get("/dashboard/search", params={"q": " ".join(map(str, range(21)))}).is_client_error


def test_search_puts_the_exact_id_first_and_then_the_popular(api, name):
    quiet, liked, loved = ids = [f"{name}x", f"{name}x1", f"{name}x2"]
    api.add(quiet, hidden=True)
    api.apply(*({"user": n, "item": id} for n, id in enumerate([liked, loved, loved])))
    assert found(api, name) == ids[::-1]
    assert found(api, quiet) == [quiet, loved, liked]
    assert found(api, name, hidden=True) == [quiet]


@pytest.mark.parametrize("hidden", [True, False])
def test_hiding_neither_adds_an_item_nor_brings_one_back(api, name, hidden):
    api.add(f"{name}deleted", title="Gone")
    api.delete(f"/v1/items/{name}deleted")
    for id in (f"{name}deleted", f"{name}unknown"):
        assert api.put("/dashboard/hidden", json={"item": id, "hidden": hidden}).status_code == 404
        assert api.get(f"/v1/items/{id}").status_code == 404
