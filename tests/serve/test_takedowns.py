"""Takedowns while Redis is emptied, filled again or behind. The test plays the catalogue job."""

import json
import time
from contextlib import closing

import pytest

from recsys import Recommender
from recsys.declarations.ranking import CATALOGUE
from recsys.events.items import Item, deletion
from recsys.logs.feed import replay
from recsys.logs.inputs import ARTICLES
from recsys.logs.producers import OwnLogProducer
from recsys.settings import load
from recsys.store import catalogue, clearing
from recsys.store.fence import Commit, Fence
from tests.support.api import Api
from tests.support.processes import wait_until

ADDED = [Item(id, 1e9, title=id) for id in ("kept", "deleted", "hidden", "expired", "embargoed")]
TAKEN_DOWN = [
    deletion("deleted", 1e9 + 1),
    Item("hidden", 1e9 + 1, hidden=True),
    Item("expired", 1e9 + 1, expires=1e9 + 2),
    Item("embargoed", 1e9 + 1, published=9e9),
]


def served(recommender):
    return [item.id for item in recommender.recommend("reader").items]


@pytest.mark.parametrize("loss", ["flush", "rebuild", "tail"])
def test_a_replay_of_first_edits_shows_no_item_that_was_taken_down(site, shop, loss):
    OwnLogProducer(site.home, "articles").append(ADDED + TAKEN_DOWN)
    catalogue.apply(shop.store, ADDED)
    before = {key: site.redis.dump(key) for key in site.redis.keys("recsys:catalogue:*")}
    running = shop.recommender()
    assert served(running) == ["kept"]

    if loss == "flush":
        site.redis.flushdb()
    elif loss == "rebuild":
        clearing.clear(shop.store, [CATALOGUE])
    else:
        with site.redis.pipeline() as together:
            for key, value in before.items():
                together.restore(key, 0, value, replace=True)
            together.execute()
        assert served(running) == ["kept"]
    catalogue.apply(shop.store, ADDED)
    page = running.recommend("reader")
    assert ([item.id for item in page.items], page.degraded) == (["kept"], False)
    assert served(shop.recommender()) == ["kept"]

    catalogue.apply(shop.store, [Item("hidden", 1e9 + 5, hidden=False)])
    wait_until(lambda: sorted(served(running)) == ["hidden", "kept"])


def test_a_replay_shows_no_earlier_price_and_holds_back_no_new_one(site, shop):
    edits = [
        Item("hat", 1e9, title="Hta", properties={"price": 1, "stock": 5, "sale": True}),
        Item("hat", 1e9 + 1, title="Hat", properties={"price": 20, "stock": 0}),
    ]
    log = OwnLogProducer(site.home, "articles")
    log.append(edits)
    catalogue.apply(shop.store, edits)
    running = shop.recommender()

    def hat():
        return (item := running.item("hat")).title, item.properties

    clearing.clear(shop.store, [CATALOGUE])
    catalogue.apply(shop.store, edits[:1])
    assert hat() == ("Hat", {"price": 20, "stock": 0, "sale": True})
    assert running.edit([Item("hat", time.time(), properties={"stock": 9, "sale": None})])
    assert hat() == ("Hat", {"price": 20, "stock": 9})

    # An edit with an old date is told from the replay only once the job has caught up.
    ends = log.ends(log.append(late := [Item("hat", 1e9 + 2, title="Red hat")]))
    writes = catalogue.writes(edits + late)
    ((partition, end),) = ends.items()
    Fence(shop.store, CATALOGUE.name, 0).apply(Commit(partition, 0, end, writes=writes))
    wait_until(lambda: hat() == ("Red hat", {"price": 20, "stock": 9}), timeout=10)


def test_a_server_that_starts_on_an_emptied_redis_knows_the_takedowns(site, shop):
    site.set(articles=site.append("items.log", [{"id": "a"}, {"id": "b"}]))
    OwnLogProducer(site.home, "articles").append([deletion("a", time.time() + 5)])
    catalogue.apply(shop.store, [Item("a", 1e9, title="a"), Item("b", 1e9, title="b")])
    with Recommender(load()) as recommender:
        assert served(recommender) == ["b"]


@pytest.mark.parametrize("log", ["file", "kafka", "another server"])
def test_a_takedown_wins_over_an_edit_that_is_stamped_ahead(site, shop, request, log):
    ahead = time.time() + 1800
    edit = {"id": "a", "title": "a", "hidden": False, "time": ahead}
    if log == "file":
        site.set(articles=site.append("items.log", [edit]))
    elif log == "kafka":
        broker = request.getfixturevalue("kafka")
        producer = broker.producer()
        producer.produce(
            topic := broker.create_topic(), json.dumps(edit), timestamp=int(ahead * 1000)
        )
        assert producer.flush(30) == 0
        site.set(articles=broker.url(topic))
    else:
        OwnLogProducer(site.home, "articles").append([Item(**edit)])
        catalogue.apply(shop.store, [Item(**edit)])
    with closing(Api(site, flows=False)) as api:
        assert api.patch("/v1/items/a", json={"hidden": True}).json()["hidden"]
    for _ in ("as the job catches up", "in a rebuild"):
        for *_, decoded in replay(ARTICLES, load()):
            catalogue.apply(shop.store, decoded.rows)
        assert (item := catalogue.read(shop.store, "a")).title == "a"
        assert item.hidden
        site.redis.flushdb()
