"""What the public key and the editors' key open, and what they do not."""

import gzip
import re
import time
from contextlib import closing

import httpx
import pytest

from recsys.errors import SettingsError
from recsys.settings import Settings, load
from recsys.web.app import private_app
from recsys.web.browsers.tokens import Tokens
from recsys.web.routes.lists import shortcut
from recsys.web.service import Service
from tests.support.api import shared_api

SHOP = "https://shop.example"
SETTINGS = f"""
api_key = "admin"
[api]
public_key = "public"
editor_key = "editor"
origins = ["{SHOP}"]
public_rate = 150
[placements.home]
public = true
fields = ["price"]
filter = "$country IS NULL OR $country IN countries"
var = {{ country = "DE" }}
[placements.mine]
public = true
filter = "owner = $user"
[placements.email]
fields = ["cost"]
"""
PUBLIC = {("post", "/v1/guests"), ("post", "/v1/events"), ("get", "/v1/placements/{name}")}
EDITORS_WRITES = {("put", "/dashboard/hidden"), ("put", "/dashboard/pin")}
#: These hold no data, and need no key.
OPEN = {"/healthz", "/readyz", "/", "/static/{name}", "/recsys.js"}
OPEN |= {"/openapi.json", "/schema/openapi.json"}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with shared_api(tmp_path_factory.mktemp("browsers"), SETTINGS, api_key="admin") as api:
        for id, country in (("a", "DE"), ("b", "DE"), ("c", "FR")):
            properties = {"price": 5, "cost": 1, "countries": [country], "owner": f"owner-{id}"}
            api.add(id, title=id.upper(), channels=["hats"], properties=properties)
        yield api


class Browser(httpx.Client):
    def __init__(self, api, address=None):
        headers = {"authorization": "Bearer public", "origin": SHOP}
        headers |= {"x-forwarded-for": address} if address else {}
        super().__init__(base_url=api.url, headers=headers, trust_env=False)
        guest = self.post("/v1/guests").json()
        self.user, self.headers["recsys-user"] = guest["user"], guest["token"]


@pytest.fixture
def browser(api):
    with closing(Browser(api)) as browser:
        yield browser


def operations(api):
    """Every route of the application, whether or not OpenAPI describes it."""
    with closing(Service(load(api.site.variables(), api.site.folder))) as service:
        routes = private_app(service, shortcut(service)).routes
    found = {(each.lower(), route.path_format) for route in routes for each in route.methods}
    described = api.read("/openapi.json")["paths"]
    assert found > {(method, path) for path in described for method in described[path]}
    assert found > EDITORS_WRITES and {path for _, path in found} > OPEN
    return sorted((m, path) for m, path in found if path not in OPEN and m != "options")


def test_the_public_key_opens_three_routes_and_no_other(api, browser):
    for method, path in operations(api):
        url = re.sub(r"{\w+}", "home", path)
        reply = browser.request(method, url, json={"item": "a"} if method == "post" else None)
        assert reply.is_success if (method, path) in PUBLIC else reply.status_code == 403, path
        asked = {"origin": SHOP, "access-control-request-method": method.upper()}
        preflight = httpx.options(api.url + url, headers=asked, trust_env=False)
        assert ("access-control-allow-origin" in preflight.headers) == ((method, path) in PUBLIC)


def test_the_editors_key_only_looks_hides_and_pins(api):
    def as_editor(method, url, **options):
        return api.request(method, url, headers={"authorization": "Bearer editor"}, **options)

    def logs():
        events = [each for each in api.logged() if each["user"] == "ed"]
        return events, api.logged("articles"), api.logged("control")

    before, query = logs(), {"id": "a", "name": "hats", "user": "ed", "placement": "home"}
    for method, path in operations(api):
        if (method, path) not in EDITORS_WRITES:
            looks = method == "get" and path.startswith("/dashboard/") and "users" not in path
            reply = as_editor(method, re.sub(r"{\w+}", "home", path), params=query)
            assert reply.status_code == (200 if looks else 403), path
    pin = {"placement": "email", "item": "a", "position": 1}
    for path, body, status in [
        ("hidden", {"item": "a", "hidden": True, "title": "Mine"}, 400),
        ("hidden", {"item": "a", "hidden": None}, 400),
        ("hidden", {"item": "new", "hidden": False}, 404),
        ("pin", pin | {"filter": "true"}, 400),
        ("pin", pin | {"position": 0}, 400),
        ("pin", pin | {"until": 1}, 400),
        ("pin", pin | {"placement": "new"}, 400),
        ("pin", pin | {"item": "new"}, 404),
    ]:
        assert as_editor("put", f"/dashboard/{path}", json=body).status_code == status, body
    assert logs() == before

    item = api.read("/v1/items/a")
    for hidden in (True, False):
        as_editor("put", "/dashboard/hidden", json={"item": "a", "hidden": hidden})
        assert api.read("/v1/items/a") == item | {"hidden": hidden}
    for change, status in [({}, 200), ({"item": "b"}, 409), ({"item": "b", "position": 2}, 200)]:
        assert as_editor("put", "/dashboard/pin", json=pin | change).status_code == status
    assert [each["item"] for each in api.read("/v1/placements/email/pins")] == ["a", "b"]


@pytest.mark.parametrize("origin", ["https://evil.example", f"{SHOP}.evil.example", "null"])
def test_other_origins_are_refused(browser, origin):
    for method, path in PUBLIC:
        reply = browser.request(method, path.format(name="home"), headers={"origin": origin})
        assert (reply.status_code, reply.headers.get("access-control-allow-origin")) == (403, None)


def test_the_secret_keys_do_not_work_from_a_page(browser):
    for key in ("admin", "editor"):
        reply = browser.get("/v1/placements/home", headers={"authorization": f"Bearer {key}"})
        assert reply.status_code == 403


def test_a_browser_sees_only_the_declared_fields_of_a_public_placement(api, browser):
    page = browser.get("/v1/placements/home", params={"var.country": "FR"}).json()
    assert page["items"] == [{"id": "c", "title": "C", "properties": {"price": 5}}]
    assert page.keys() == {"items", "cursor", "request_id"}
    assert browser.get("/v1/placements/email").status_code == 404
    declared = api.read("/openapi.json")["paths"]["/v1/placements/{name}"]["get"]["parameters"]
    for name in {each["name"] for each in declared} - {"items", "cursor"}:
        assert browser.get("/v1/placements/home", params={name: "1"}).status_code == 403, name
    stolen = browser.get("/v1/placements/mine", params={"var.user": "owner-a"})
    assert stolen.status_code == 400 or stolen.json()["items"] == []
    del browser.headers["recsys-user"]
    assert len(browser.get("/v1/placements/home").json()["items"]) == 2
    assert browser.post("/v1/events", json={"item": "a"}).status_code == 401


@pytest.mark.parametrize(
    ("event", "status"),
    [
        ({"user": "someone"}, 403),
        ({"action": " Purchase"}, 403),
        ({"action": "refund"}, 403),
        ({"action": "tag_interest"}, 403),
        ({"time": 1e9}, 400),
        ({"order_id": "1"}, 400),
        ({"variant": "x"}, 400),
        ({"channel": "x"}, 400),
        ({"item": "undefined"}, 400),
        ({"placement": "email"}, 404),
        ({"id": "x" * 70_000}, 413),
    ],
)
def test_a_browser_posts_only_its_own_plain_events(api, browser, event, status):
    reply = browser.post("/v1/events", json=[{"item": "b"}, {"item": "a", **event}])
    assert reply.status_code == status, reply.text
    assert browser.user not in {each["user"] for each in api.logged()}


def test_a_retry_counts_once_and_cannot_cancel_anothers_event(api, browser):
    with closing(Browser(api)) as other:
        for each in (browser, browser, other):
            each.post("/v1/events", json={"item": "c", "id": "1"}).raise_for_status()
    api.apply({"user": "nobody", "item": "nothing", "action": "exposure"})
    assert api.site.redis.zscore("ch:hats:hot", "c") == 2


def test_a_forged_or_expired_token_is_refused(api, browser, monkeypatch):
    kind, _, *rest = browser.headers["recsys-user"].split(".")
    foreign = Tokens(Settings(api_key="other")).for_user("ann").token
    monkeypatch.setattr(time, "time", lambda: 1e9)
    expired = Tokens(load(api.site.variables(), api.site.folder)).for_user("ann").token
    monkeypatch.undo()
    for token in (".".join([kind, "YW5u", *rest]), foreign, expired, "", "ann"):
        assert browser.get("/v1/placements/home", headers={"recsys-user": token}).status_code == 401


def test_logging_in_merges_the_guest_and_ends_the_guests_token(api, browser):
    browser.post("/v1/events?wait=true", json={"item": "a"})
    token = api.post("/v1/users/ann/token", json={"guest": browser.headers["recsys-user"]})
    assert browser.get("/v1/placements/home").status_code == 401
    browser.headers["recsys-user"] = token.json()["token"]
    assert [each["id"] for each in browser.get("/v1/placements/home").json()["items"]] == ["b"]
    assert api.post("/v1/users/bob/token", json={"guest": token.json()["token"]}).status_code == 400
    assert api.post("/v1/users/bob/token").json()["user"] == "bob"


def test_a_browser_and_an_address_are_rate_limited(api):
    def first_refusal(call):
        # Twice the limit, in case a new minute begins meanwhile.
        return next((reply for _ in range(320) if (reply := call()).status_code == 429), None)

    with closing(Browser(api, "1.2.3.4")) as busy, closing(Browser(api, "1.2.3.5")) as other:
        reply = first_refusal(lambda: busy.post("/v1/events", json=[{"item": "b"}] * 50))
        assert 0 < int(reply.headers["retry-after"]) <= 61
        assert reply.headers["access-control-allow-origin"] == SHOP
        forged = iter(range(1000))
        assert first_refusal(
            lambda: busy.post(
                "/v1/guests", headers={"x-forwarded-for": f"8.8.8.{next(forged) % 250}, 1.2.3.4"}
            )
        )
        assert other.get("/v1/placements/home").status_code == 200


def test_the_tracker_is_small_and_off_without_a_public_key(api, start):
    reply = httpx.get(f"{api.url}/recsys.js", trust_env=False)
    assert (reply.headers["cache-control"], b"recsys" in reply.content) == (
        "public, max-age=3600",
        True,
    )
    assert len(gzip.compress(reply.content)) < 5000
    closed = start(flows=False)
    assert closed.get("/recsys.js").status_code == closed.post("/v1/guests").status_code == 404


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('public_key = "k"', "needs origins"),
        ('public_key = "k"\norigins = ["https://shop.example/"]', "no path"),
        ('editor_key = "k"', "needs api_key"),
        ('editor_key = "k"\npublic_key = "k"', "differ"),
    ],
)
def test_unsafe_settings_are_refused(tmp_path, lines, cause):
    (tmp_path / "recsys.toml").write_text(f"[api]\n{lines}")
    with pytest.raises(SettingsError, match=cause):
        load({}, tmp_path)
