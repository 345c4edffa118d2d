def test_a_posted_purchase_is_in_the_next_popular_list_and_history(api, name):
    api.add(name + "hat", title="Hat", channels=[name])
    bought = {"user": name, "item": name + "hat", "action": "purchase", "value": 5}
    for count in (1, 2):
        api.apply(bought)
        [item] = api.read("/v1/popular", days=1, action="purchase", channel=name)["items"]
        assert (item["title"], item["score"]) == ("Hat", count)
    assert api.get("/v1/popular?days=91").json() == {"error": "days must be from 1 to 90"}

    first = api.read(f"/v1/users/{name}/history", n=1)
    second = api.read(f"/v1/users/{name}/history", cursor=first["cursor"])
    [newer], [older] = first["items"], second["items"]
    assert newer["time"] > older["time"] and second["cursor"] is None
    assert (older["action"], older["title"], older["value"]) == ("purchase", "Hat", 5)
    assert api.site.json("history", name)["items"] == [newer, older]
