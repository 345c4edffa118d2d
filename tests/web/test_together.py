def test_together_ranks_for_a_cart_and_logs_nothing(api, name):
    tent, stove, pen = name + "tent", name + "stove", name + "pen"
    orders = [[tent, stove], [tent, stove], [pen], [pen], [pen]]
    api.apply(
        *[
            {"user": f"{name}{number}", "item": item, "action": "purchase", "channel": name}
            | {"order_id": number}
            for number, items in enumerate(orders)
            for item in items
        ]
    )
    assert api.ids("/v1/together", items=f"{tent},unknown", channel=name) == [stove, pen]
    assert api.ids("/v1/together", items=tent, user=f"{name}0", channel=name) == [pen]
    assert [e["action"] for e in api.logged() if e["user"] == f"{name}0"] == ["purchase"] * 2
    for query in ("", "?items=", "?items=" + ",".join(map(str, range(101)))):
        assert api.get("/v1/together" + query).status_code == 400
