"""Every route and public function, one call at a time, with other arguments in each call."""

import http.client
import itertools
import json
import time
from contextlib import closing
from statistics import median

import numpy as np
import pytest

from bench.wide.generated import CHANNELS, item
from recsys import Recommender
from recsys.events.items import Item
from recsys.score import Filter, Index
from recsys.settings import load
from tests.support.api import Api
from tests.support.processes import HOST

pytestmark = pytest.mark.timeout(3600)

MOST_CALLS, SECONDS = 300, 1


@pytest.fixture
def measure(benchmark, figures, size):
    """Takes a title, and calls by name. Each is given the number of its round."""

    def milliseconds(call):
        taken, until = [], time.perf_counter() + SECONDS
        for number in range(MOST_CALLS):
            began = time.perf_counter()
            call(number)
            taken.append(time.perf_counter() - began)
            if time.perf_counter() > until:
                break
        return 1000 * median(taken)

    def run(title, calls):
        for name, call in calls.items():
            figures[f"{title}, median ms"].setdefault(name, {})[str(size)] = milliseconds(call)

    return lambda *arguments: benchmark.pedantic(run, arguments)


def channel(number):
    return f"dept-{number % CHANNELS}"


def page(number):
    return [item(number + place) for place in range(500)]


def test_the_index(measure, size, tmp_path):
    rng = np.random.default_rng(0)
    vectors = rng.standard_t(3, (size.items, 96)).astype(np.float32)
    ids = list(map(item, range(size.items)))
    index, path = Index(vectors, ids), tmp_path / "index"
    tenth = Filter(ids[::10])
    measure(
        "Index",
        {
            "Index()": lambda n: Index(vectors, ids),
            "search": lambda n: index.search(vectors[n]),
            "search, recall=0.95": lambda n: index.search(vectors[n], recall=0.95),
            "search, k=1000": lambda n: index.search(vectors[n], 1000),
            "search, 100 queries": lambda n: index.search(vectors[n : n + 100]),
            "search, 500 excluded": lambda n: index.search(vectors[n], exclude=ids[n : n + 500]),
            "search, a tenth allowed": lambda n: index.search(vectors[n], allow=tenth),
            "vectors, contains": lambda n: (index.vectors([ids[n]]), index.contains([ids[n]])),
            "ids": lambda n: index.ids(),
            "upsert": lambda n: index.upsert([f"new-{n}"], vectors[n : n + 1]),
            "remove": lambda n: index.remove([ids[n]]),
            "save": lambda n: index.save(path),
            "load": lambda n: Index.load(path),
        },
    )


def test_the_recommender(measure, shop):
    settings, users = load(shop.variables(), shop.folder), shop.users

    def after_an_edit(n):
        r.edit([Item(item(500 + n), time.time(), title=f"Renamed {n}")])
        r.recommend(users[n], channel=channel(0))

    with Recommender(settings) as r:
        measure(
            "Recommender",
            {
                "Recommender()": lambda n: Recommender(settings).close(),
                "recommend": lambda n: r.recommend(users[n]),
                "recommend, unknown user": lambda n: r.recommend(f"unknown-{n}"),
                "recommend, n=1000": lambda n: r.recommend(users[n], 1000),
                "recommend, channel": lambda n: r.recommend(users[n], channel=channel(n)),
                "recommend, tag": lambda n: r.recommend(users[n], tag=f"brand-{n}"),
                "recommend, source=tags": lambda n: r.recommend(users[n], source="tags"),
                "recommend, explain": lambda n: r.recommend(users[n], explain=True),
                "recommend, filter": lambda n: r.recommend(
                    users[n], filter="in_stock AND price < $most", var={"most": 20 + n / 2}
                ),
                "recommend, among 500": lambda n: r.recommend(users[n], among=page(n)),
                "recommend, seen=only": lambda n: r.recommend(users[n], seen="only"),
                "recommend, source=text": lambda n: r.recommend(users[n], source="text"),
                "to_arrow": lambda n: r.recommend(users[n], fields=["price"]).to_arrow(),
                "together": lambda n: r.together([item(n), item(n + 1)]),
                "popular": lambda n: r.popular(days=7, channel=channel(n)),
                "placement": lambda n: r.placement("home", user=users[n]),
                "edit, then recommend": after_an_edit,
                "similar": lambda n: r.similar(item(n)),
                "hot": lambda n: r.hot(channel(n)),
                "trending": lambda n: r.trending(channel(n)),
                "new": lambda n: r.new(channel(n)),
                "item": lambda n: r.item(item(n)),
                "history": lambda n: r.history(users[n]),
                "channels": lambda n: r.channels(),
            },
        )


def test_the_routes(measure, shop):
    users, edited = shop.users, itertools.count()

    def call(method, path, body=None, headers=()):
        connection.request(method, path, body and json.dumps(body).encode(), dict(headers))
        reply = connection.getresponse()
        assert reply.status < 300, reply.read()
        return reply.read()

    def as_browser(method, path, body=None):
        return call(method, path, body, {"authorization": "Bearer shop", "recsys-user": token})

    def put_many(n):
        ids = (f"new-{next(edited)}" for _ in range(100))
        call("POST", "/v1/items", [{"id": id, "title": "New"} for id in ids])

    def merge(n):
        call("POST", f"/v1/users/{users[n]}/merge", {"from": users[-n - 1]})

    def get(path):
        return lambda n: call("GET", path.format(user=users[n], item=item(n), channel=channel(n)))

    def clicks(n, count):
        return [{"user": users[k], "item": item(n + k)} for k in range(count)]

    def put(n):
        fields = {"title": "New", "channels": [channel(n)], "tags": ["kind-1"]}
        call("PUT", f"/v1/items/new-{next(edited)}", fields)

    reads = [
        "/v1/users/{user}/recommendations",
        "/v1/items/{item}/similar",
        "/v1/items/{item}",
        *(f"/v1/channels/{{channel}}/{name}" for name in ("hot", "trending", "new")),
        "/v1/together?items={item}",
        "/v1/popular?channel={channel}",
        "/v1/placements/home?user={user}",
        "/v1/placements/home/pins",
        "/v1/users/{user}/history",
        "/dashboard/search?q={item}",
        "/dashboard/item?id={item}",
        "/dashboard/preview?placement=home&user={user}",
        *("/dashboard/placements", "/dashboard/changes", "/dashboard/channels", "/recsys.js"),
        "/v1/views/v",
        "/v1/views/visitors_by_item_day",
        "/dashboard/users/{user}",
        *("/healthz", "/readyz", "/metrics", "/", "/openapi.json"),
    ]
    with (
        closing(Api(shop)) as api,
        closing(http.client.HTTPConnection(HOST, api.port)) as connection,
    ):
        token = json.loads(call("POST", "/v1/guests"))["token"]
        measure(
            "Routes",
            {
                **{f"GET {path}": get(path) for path in reads},
                # Each page is read once, so that no reply comes from the cache.
                "GET /dashboard/overview": lambda n: call("GET", f"/dashboard/overview?page={n}"),
                "POST /v1/events": lambda n: call("POST", "/v1/events", clicks(n, 1)),
                "POST, wait=true": lambda n: call("POST", "/v1/events?wait=true", clicks(n, 1)),
                "PUT /v1/items/{item}": put,
                "POST /v1/items, 100": put_many,
                "PUT pins": lambda n: call(
                    "PUT", "/v1/placements/home/pins", [{"item": item(n), "position": 1}]
                ),
                "POST /v1/guests": lambda n: call("POST", "/v1/guests"),
                "POST /v1/users/{user}/token": lambda n: call("POST", f"/v1/users/u{n}/token"),
                "a browser's placement": lambda n: as_browser("GET", "/v1/placements/home"),
                "a browser's event": lambda n: as_browser("POST", "/v1/events", {"item": item(n)}),
                "POST /v1/users/{user}/merge": merge,
                "PATCH": lambda n: call("PATCH", f"/v1/items/{item(600 + n)}", {"hidden": True}),
                "DELETE /v1/items/{item}": lambda n: call("DELETE", f"/v1/items/{item(600 + n)}"),
                "DELETE /v1/users/{user}": lambda n: call("DELETE", f"/v1/users/{users[500 + n]}"),
                # These come last, since they leave the dataflows a backlog.
                "POST, 500 events": lambda n: call("POST", "/v1/events", clicks(n, 500)),
                "PUT /v1/items/{item}, during a backlog": put,
            },
        )
        for process in (api.server, *api.flow.processes):
            process.stop()
