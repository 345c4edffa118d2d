"""A placement's life over HTTP and the command line."""

import time

from tests.support.processes import wait_until

SETTINGS = """
[placements.home]
list = "new"
n = 2
filter = "$country IN countries"
fields = ["url"]
max_shows = 2
"""


def test_a_placement_is_shown_pinned_counted_rebuilt_and_forgotten(site, start):
    (site.folder / "recsys.toml").write_text(SETTINGS)
    api, path = start(), "/v1/placements/home"
    for age, id in enumerate("abcde"):
        facts = {"countries": ["FR" if id == "b" else "DE"], "url": f"/{id}"}
        api.add(id, title=id.upper(), published=time.time() - age - 1, properties=facts)
    query = {"user": "annabel", "var.country": "DE"}
    wait_until(lambda: api.ids(path, **query, exposures=False) == ["a", "c"])
    assert api.ids(path, **query, explain=True) == api.ids(path, **{"var.country": "DE"})
    first, _ = api.read(path, **query), api.read(path, **query)
    assert first["items"][0]["properties"] == {"url": "/a"}
    wait_until(lambda: api.ids(path, **query, exposures=False) == ["d", "e"])
    assert [(e["placement"], e["items"]) for e in api.logged()] == [("home", ["a", "c"])] * 2

    pins = [{"item": "e", "position": 1, "until": "2100-01-01T00:00:00Z"}]
    stored = [pins[0] | {"until": 4102444800}]
    assert api.put(f"{path}/pins", json=pins).json() == stored == api.read(f"{path}/pins")
    assert api.ids(path, **query, exposures=False) == ["e", "d"]
    assert api.put(f"{path}/pins", json=[{"item": "e"}]).status_code == 400
    assert "200 pins" in api.put(f"{path}/pins", json=pins * 201).text
    endless = {"placement": path.rpartition("/")[2], "item": "a", "position": 2, "until": 1e300}
    assert "`until`" in api.put("/dashboard/pin", json=endless).text
    assert api.get(path).json()["error"].endswith("give it as var.country")
    for reply in api.get(f"{path}s"), api.get(f"{path}s/pins"), api.put(f"{path}s/pins", json=[]):
        assert reply.status_code == 404

    acted = {"user": "annabel", "item": "c"}
    api.apply(acted | {"request_id": first["request_id"]})
    api.apply(acted | {"action": "purchase", "value": 19.99})

    def figures():
        rows = api.read("/v1/views/placements_by_day")
        return [sum(float(r[name]) for r in rows) for name in ("impressions", "clicks", "revenue")]

    wait_until(lambda: figures() == [4, 1, 19.99])
    site.recsys("pins", "home", "--pin", "d", "--position", 2)
    site.recsys("rebuild")
    assert figures() == [4, 1, 19.99]
    page = site.json("placement", "home", "--user", "annabel", "--var.country", "DE", "-n", 3)
    assert [(item["id"], item["source"]) for item in page["items"]] == [
        ("e", "pin"),
        ("d", "pin"),
        ("a", "new"),
    ]

    assert site.redis.exists("recsys:shows:annabel")
    assert api.delete("/v1/users/annabel").status_code < 300
    assert not site.redis.keys("*annabel*") and figures() == [4, 1, 19.99]


def test_a_login_keeps_the_credit_and_an_outage_keeps_the_pins(site, start, own_redis):
    (site.folder / "recsys.toml").write_text('[placements.top]\nlist = "popular"\nmax_shows = 9')
    site.use(own_redis)
    api, path = start(), "/v1/placements/top"
    for id in "ab":
        api.add(id)
    api.apply(*({"user": user, "item": id} for user, id in ("1a", "2a", "3b")))
    page = api.read(path, user="guest")
    api.apply({"user": "guest", "item": "b", "request_id": page["request_id"]})

    def total(name):
        return sum(float(row[name]) for row in api.read("/v1/views/placements_by_day"))

    wait_until(lambda: total("clicks") == 1)
    api.apply({"user": "ann", "item": "b", "action": "purchase", "value": 8})
    api.post("/v1/users/ann/merge", json={"from": "guest"}).raise_for_status()
    wait_until(lambda: total("revenue") == 8)

    api.put(f"{path}/pins", json=[{"item": "a", "position": 1}]).raise_for_status()
    assert api.ids("/v1/popular") == ["b", "a"]
    own_redis.kill()
    for _ in range(2):
        page = api.read(path, user="bob")
        assert page["degraded"] and [item["id"] for item in page["items"]] == ["a", "b"]
    assert api.read("/v1/popular", days=30)["degraded"]
    assert api.get("/v1/users/ann/history").status_code == 503
