"""A generated site of 100,000 items and a million users, each with a history, and its ALS model.

It is built by the product's own dataflows, once, and kept in the user's cache.
"""

import shutil
import time
from contextlib import closing, contextmanager

import msgspec
import numpy as np

from recsys.algorithms.fit import fit
from recsys.demo.generate import News
from recsys.demo.generate.news import DAY
from recsys.events.records import Event
from recsys.logs.own import OwnLog
from recsys.settings import load
from recsys.settings.training import Training
from recsys.store import connect
from recsys.store.jobs import FORMAT_VERSION
from recsys.training import versions
from recsys.training.train import interactions
from tests.support.api import Api
from tests.support.maven import CACHE
from tests.support.redis_servers import RedisServer
from tests.support.site import Site

ITEMS, USERS = 100_000, 1_000_000
#: The first users have long histories. The others have five clicks on average.
HEAVY_USERS, HEAVY_CLICKS = 2_500, 200
FOLDER = CACHE / f"large-site-{FORMAT_VERSION}"
_encode = msgspec.json.Encoder().encode_lines


def clicks(news):
    """Batches, in order of time. Half of a user's clicks go to a topic that they like."""
    rng = np.random.default_rng(0)
    counts = np.where(np.arange(USERS) < HEAVY_USERS, HEAVY_CLICKS, rng.geometric(0.2, USERS))
    users = rng.permutation(np.repeat(np.arange(USERS), counts))
    appeal = rng.lognormal(0, 1.5, ITEMS)
    rows = rng.choice(ITEMS, len(users), p=appeal / appeal.sum())
    liked = np.where(rng.random(len(users)) < 0.5, news.tastes[users, 0], -1)
    for topic in np.unique(news.topics):
        pull = appeal * (news.topics == topic)
        rows[liked == topic] = rng.choice(ITEMS, (liked == topic).sum(), p=pull / pull.sum())
    rows[:ITEMS] = np.arange(ITEMS)
    times = np.linspace(news.start, news.end, len(users)).round(3)
    for part in np.array_split(np.arange(len(users)), 50):
        items = [news.items[row] for row in rows[part].tolist()]
        columns = zip(users[part].tolist(), items, times[part].tolist(), strict=True)
        yield [Event(str(u), item.id, t, channel=item.channels[0]) for u, item, t in columns]


def write_logs(site):
    news = News(readers=USERS, articles=ITEMS, start=time.time() - 30 * DAY, seconds=30 * DAY)
    OwnLog(site.home, "articles").append(_encode(news.items))
    for batch in clicks(news):
        OwnLog(site.home, "events").append(_encode(batch))


def stream(site):
    site.start_flow("all", follow=False).wait(1800)


def train(site):
    settings = load(site.variables())
    versions.publish(settings, fit(interactions(settings), Training(iterations=4)))


def build(*steps):
    with (
        RedisServer(FOLDER / "redis", "rdbcompression no", aof=False) as redis,
        Site(FOLDER / "site", redis_url=redis.url) as site,
    ):
        for step in steps:
            step(site)
        with connect(load(site.variables()), timeout=300) as patient:
            patient.client.save()
    (FOLDER / "done").touch()


@contextmanager
def running(folder, **options):
    """A copy of the site, with a Redis that keeps an AOF, `dataflows.all` and the API."""
    if not (FOLDER / "done").exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        build(write_logs, stream, train)
    shutil.copytree(FOLDER, folder, dirs_exist_ok=True)
    with (
        RedisServer(folder / "redis", aof=False) as redis,
        Site(folder / "site", redis.client, redis_url=redis.url) as site,
    ):
        stream(site)  # A job that has changed since the site was built fills itself anew.
        redis.client.config_set("appendonly", "yes")
        with closing(Api(site, **options)) as api:
            api.server.wait_until(lambda: not redis.client.info()["aof_rewrite_in_progress"])
            yield api
