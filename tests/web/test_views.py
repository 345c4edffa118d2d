def test_a_view_is_the_list_of_rows_that_the_command_line_prints(site, start):
    sql = "CREATE VIEW spend AS SELECT item, count(*) AS n FROM events GROUP BY item;"
    site.set(views=site.append("views.sql", [sql]))
    api = start()
    assert api.read("/v1/views/spend") == []
    api.apply(*({"user": n, "item": item} for n, item in enumerate("aab")))
    rows = api.read("/v1/views/spend")
    assert sorted(rows, key=str) == [{"item": "a", "n": 2}, {"item": "b", "n": 1}]
    assert rows == site.json("query", "spend")
    assert sum(row["visitors"] for row in api.read("/v1/views/visitors_by_day")) == 3

    unknown = api.get("/v1/views/spent")
    assert unknown.status_code == 404
    assert "try spend" in unknown.json()["error"]
