"""`recsys serve` in a site, and a client of it."""

import json
from contextlib import closing, contextmanager
from urllib.parse import quote

import httpx

from tests.support.processes import HOST, free_port
from tests.support.redis_servers import RedisServer
from tests.support.site import Site


def part(id):
    """An id as a part of a path."""
    return quote(str(id), safe="")


class Api(httpx.Client):
    """Starts the server, and `dataflows.all` unless `flows` is false. They end with the site."""

    def __init__(self, site, *, flows=True, ready=True, command=None, **settings):
        self.site, self.port = site, free_port()
        self.url = f"http://{HOST}:{self.port}"
        key = (site.settings | settings).get("api_key")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        self.flow = site.start_flow("all", **settings) if flows else None
        self._command, self._settings = command, settings
        self.start(ready=ready)

    def start(self, *, ready=True):
        if self._command:
            self.server = self.site.spawn([*self._command, self.port], **self._settings)
        else:
            self.server = self.site.start("serve", "--port", self.port, **self._settings)

        def answers():
            found = self.get("/readyz").json()
            return not ready or (found["ready"] and (found["dataflows"] or not self.flow))

        self.server.wait_until(answers, "the API", ignoring=httpx.TransportError)

    def read(self, path, **query):
        reply = self.get(path, params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def ids(self, path, **query):
        return [item["id"] for item in self.read(path, **query)["items"]]

    def recommended(self, user, **query):
        return self.ids(f"/v1/users/{part(user)}/recommendations", **query)

    def apply(self, *events):
        """Post events, and return once they are applied, however busy the machine is."""
        reply = self.post("/v1/events?wait=true", json=events)
        while reply.status_code == 202:
            reply = self.post("/v1/events?wait=true", json=_NO_ACTION)
        assert reply.status_code == 200, reply.text

    def add(self, id, **fields):
        reply = self.put(f"/v1/items/{part(id)}", json=fields)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def metrics(self):
        """`{"name{labels}": value}`."""
        lines = [line for line in self.get("/metrics").text.splitlines() if line[0] != "#"]
        return {name: float(value) for name, _, value in (each.rpartition(" ") for each in lines)}

    def logged(self, name="events"):
        """The records of our own log."""
        paths = sorted((self.site.home / "log" / name).glob("*.jsonl"))
        return [json.loads(line) for path in paths for line in path.read_bytes().split(b"\n")[:-1]]


@contextmanager
def shared_api(folder, toml="", **settings):
    """A server and its dataflows on a Redis of their own, for a fixture that tests share."""
    with (
        RedisServer(folder / "redis", aof=False) as redis,
        Site(folder / "site", redis.client, redis_url=redis.url, **settings) as site,
    ):
        site.append("recsys.toml", [toml])
        with closing(Api(site)) as api:
            yield api
            assert "Traceback" not in api.server.output


_NO_ACTION = {"user": "nobody", "item": "nothing", "action": "exposure"}
