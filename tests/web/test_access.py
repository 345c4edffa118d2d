import httpx
import pytest

from recsys.errors import SettingsError
from recsys.settings import Settings
from recsys.web.address import check_address
from tests.support.processes import HOST

KEY = "open-sesame"
PAGE = "https://other.example"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": PAGE}, 403),
        ({"origin": "null"}, 403),
        ({"origin": f"http://{HOST}:1"}, 403),
        ({"sec-fetch-site": "cross-site"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"content-type": "text/plain;charset=UTF-8"}, 415),
        # After DNS rebinding, the browser takes us for the page's own origin.
        ({"host": "other.example", "origin": "http://other.example"}, 403),
        ({"host": "localhost.other.example", "sec-fetch-site": "same-origin"}, 403),
        ({"host": f"{HOST}.other.example"}, 403),
    ],
    ids=str,
)
def test_a_page_on_another_origin_can_neither_write_nor_read(api, name, headers, status):
    for method, path, body in [
        ("POST", "/v1/events", {"user": name, "item": "a"}),
        ("PUT", f"/v1/items/{name}", {}),
        ("DELETE", f"/v1/users/{name}", None),
        ("GET", f"/v1/users/{name}/recommendations", None),
        ("GET", "/dashboard/overview", None),
        ("OPTIONS", "/v1/events", None),
    ]:
        reply = api.request(method, path, json=body, headers=headers)
        assert reply.status_code == status
        assert "access-control-allow-origin" not in reply.headers
    assert name not in str(api.logged() + api.logged("articles"))


@pytest.mark.parametrize("host", ["localhost:8000", "LOCALHOST", "[::1]:80", HOST])
def test_our_own_origin_may_write(api, host):
    headers = {"host": host, "origin": f"http://{host}"}
    assert api.post("/v1/events", json=[], headers=headers).status_code == 202


def test_with_a_key_all_data_needs_it(start):
    api = start(flows=False, api_key=KEY)
    described = api.read("/openapi.json")["paths"]
    guarded = [
        (method, path.replace("{", "").replace("}", ""))
        for path, methods in described.items()
        for method in methods
        if path not in ("/healthz", "/readyz")
    ]
    guarded += [("get", "/dashboard/overview"), ("get", "/dashboard/users/ann")]
    assert len(guarded) > 12
    with httpx.Client(base_url=api.url, trust_env=False) as stranger:
        for given in (
            None,
            "Bearer",
            "Bearer wrong",
            f"Basic {KEY}",
            f"Bearer {KEY}x",
            b"Bearer \xe9",
        ):
            headers = {"authorization": given} if given else {}
            for method, path in guarded:
                assert stranger.request(method, path, headers=headers).status_code == 401
        for path in ("/", "/static/main.js", "/healthz", "/readyz"):
            assert stranger.get(path).status_code == stranger.head(path).status_code == 200
        assert stranger.get("/static/..%2Fgate.py").status_code == 404
    assert api.logged() == []
    proxied = {"host": "recs.example", "authorization": f"bearer {KEY}"}
    assert api.post("/v1/events", json={"user": 1, "item": 2}, headers=proxied).status_code == 202
    api.server.terminate()
    assert api.server.wait(30) == 0
    assert KEY not in api.server.output


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "recs.example"])
def test_without_a_key_only_loopback_is_listened_on(host):
    with pytest.raises(SettingsError, match="RECSYS_API_KEY"):
        check_address(Settings(), host, 0)


def test_a_second_server_on_the_port_is_refused(api):
    second = api.site.recsys("serve", "--port", api.port, check=False)
    assert second.returncode == 1
    assert second.stderr.endswith("choose another with --port\n")
    assert f"port {api.port}: Address already in use" in second.stderr
