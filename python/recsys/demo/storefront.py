"""The generated shop's web server. Like a real site's, it only logs users in and takes orders."""

import html
import secrets
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import msgspec

from recsys.demo.generate.shoppers import COLOURS, Shoppers

PUBLIC_KEY = "demo"
_PAGES = Path(__file__).with_name("pages")
_IMAGE = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 160 100"><rect width="160" height="100"'
    ' fill="{}"/><text x="80" y="56" font-family="sans-serif" font-size="17" fill="#fff"'
    ' text-anchor="middle">{}</text></svg>'
)


def call(api: HTTPConnection, path: str, body: object = None) -> Any:
    """GET from the API, or POST a body to it."""
    data = None if body is None else msgspec.json.encode(body)
    api.request("POST" if data else "GET", path, data, {"Content-Type": "application/json"})
    reply = api.getresponse()
    content = reply.read()
    if reply.status >= 300:
        raise HTTPException(reply.status, content)
    return msgspec.json.decode(content)


class Storefront(ThreadingHTTPServer):
    def __init__(self, host: str, api_port: int, published: float) -> None:
        super().__init__((host, 0), _Handler)
        self.url, self.api_url = f"http://{host}:{self.server_port}", f"http://{host}:{api_port}"
        self.connect = partial(HTTPConnection, host, api_port, timeout=10)
        self.shoppers = Shoppers(published, self.url)


@contextmanager
def serving(storefront: Storefront) -> Iterator[Storefront]:
    with storefront:
        threading.Thread(target=storefront.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield storefront
        finally:
            storefront.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Storefront

    def do_GET(self) -> None:
        path, products = urlsplit(self.path).path, self.server.shoppers.products
        if path == "/":
            page = (_PAGES / "shop.html").read_text().replace("API_URL", self.server.api_url)
            self._reply("text/html", page.replace("PUBLIC_KEY", PUBLIC_KEY))
        elif path == "/shop.js":
            self._reply("text/javascript", (_PAGES / "shop.js").read_text())
        elif path == "/products":
            self._reply("application/json", msgspec.json.encode(products).decode())
        elif item := products.get(path.removeprefix("/images/")):
            colour, kind = (str((item.properties or {})[name]) for name in ("colour", "kind"))
            self._reply("image/svg+xml", _IMAGE.format(COLOURS[colour], html.escape(kind)))
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        """A real site takes the user from its session. Here anyone may be anyone."""
        body = msgspec.json.decode(self.rfile.read(int(self.headers["content-length"])))
        with closing(self.server.connect()) as api:
            if self.path == "/token":
                path = f"/v1/users/{quote(body['user'], safe='')}/token"
                reply = call(api, path, {"guest": body.get("guest")})
            else:
                shop = self.server.shoppers
                order = {
                    "user": body["user"],
                    "action": "purchase",
                    "order_id": secrets.token_hex(6),
                }
                lines = [
                    order
                    | {
                        "item": id,
                        "value": shop.price(id),
                        "channel": shop.products[id].listed_in[0],
                    }
                    for id in body["items"]
                ]
                reply = call(api, "/v1/events?wait=true", lines)
        self._reply("application/json", msgspec.json.encode(reply).decode())

    def _reply(self, kind: str, text: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: Any) -> None:
        """Keep requests out of the demo's output."""
