"""The generated installation that release 0.1.0 wrote: how to store it, open it and question it.

The script that made it and the tests both use this module, so that the release and today's code
get the same questions. It uses only what the release's manual documents.
"""

import json
import sys
import tarfile
from itertools import chain
from pathlib import Path

from recsys import Recommender
from recsys.score import Index
from tests.support.api import Api

ARCHIVE = Path(__file__).with_name("installation-0.1.0.tar.xz")
ANSWERS = Path(__file__).with_name("answers-0.1.0.json")

CHANNELS = ["news", "sport", "food"]
USERS = [f"user-{number}" for number in range(0, 120, 11)]
ERASED_USER = "erased-reader"
#: Among the most clicked items, so that each would be on many lists.
HIDDEN_ITEM, DELETED_ITEM, EXPIRED_ITEM = "item-0", "item-1", "item-2"
VIEWS = [
    "actions",
    "readers_by_day",
    "purchases",
    "clicks_by_variant",
    "clicks_without_exposure",
    "sales_by_region",
    "top_region",
    "unpaid",
    "visitors_by_day",
    "visitors_by_channel_day",
    "visitors_by_channel_hour",
    "visitors_by_item_day",
    "sales_by_seller_day",
]


def dump_redis(client):
    """The commands that write every key again, with bytes as Latin-1 text.

    Unlike an RDB file, they load into Redis 7.0 and Valkey alike, and no key expires while stored.
    """
    return [
        [part.decode("latin-1") if isinstance(part, bytes) else str(part) for part in command]
        for key in sorted(client.keys())
        for command in _commands_that_write(key, client)
    ]


def _commands_that_write(key, client):
    match client.type(key):
        case b"string":
            yield "SET", key, client.get(key)
        case b"list":
            yield "RPUSH", key, *client.lrange(key, 0, -1)
        case b"set":
            yield "SADD", key, *sorted(client.smembers(key))
        case b"hash":
            yield "HSET", key, *chain(*client.hgetall(key).items())
        case b"zset":
            yield "ZADD", key, *chain(*map(reversed, client.zrange(key, 0, -1, withscores=True)))
        case b"stream":
            entries, info = client.xrange(key), client.xinfo_stream(key)
            if not entries:
                yield "XADD", key, "MAXLEN", 0, "0-1", "", ""
            for id, fields in entries:
                yield "XADD", key, id, *chain(*fields.items())
            yield "XSETID", key, info["last-generated-id"], "ENTRIESADDED", info["entries-added"]
        case b"none":  # It has just expired.
            return
        case other:
            raise NotImplementedError(f"{key} is a {other}")
    if (seconds := client.ttl(key)) >= 0:
        yield "EXPIRE", key, seconds


def load_redis(client, commands):
    pipeline = client.pipeline()
    for name, *parts in commands:
        pipeline.execute_command(name, *(part.encode("latin-1") for part in parts))
    pipeline.execute()


class Installation:
    """The stored files and Redis keys, put into an empty `site`. No dataflow has run yet.

    The site's settings must also be this process's, as those of the `site` fixture are.
    """

    def __init__(self, site):
        self.site = site
        with tarfile.open(ARCHIVE) as archive:
            archive.extractall(site.folder, filter="tar")
        dump = site.folder / "redis.json"
        load_redis(site.redis, json.loads(dump.read_text()))
        dump.unlink()
        self._api = None

    @property
    def api(self):
        """A client of `recsys serve`, which starts on first use and runs no dataflow."""
        self._api = self._api or Api(self.site, flows=False, ready=False)
        return self._api

    def receive_later_records(self):
        """Add to each log file what came after the upgrade: `later/` in the archive."""
        for path in (self.site.folder / "later").iterdir():
            self.site.append(f"logs/{path.name}", path.read_bytes().splitlines())

    def run_dataflows(self):
        """Run the built-in dataflows and the user's own to the end of the logs."""
        flows = [self.site.start_flow(name, follow=False) for name in ("all", "shares:flow")]
        for flow in flows:
            flow.wait()

    def answers(self):
        """`{question: answer}` for all that must stay exactly as it was."""
        return self.lists() | self.figures()

    def lists(self):
        """Stored state, and the lists that have a single source."""
        found = {}
        for channel in CHANNELS:
            for key in (f"ch:{channel}:hot", f"ch:{channel}:new"):
                scores = self.site.redis.zrange(key, 0, -1, withscores=True)
                found[key] = [[item.decode(), score] for item, score in scores]
        with Recommender() as recommender:
            for channel in CHANNELS:
                for name in ("hot", "new", "trending"):
                    found[f"{name} {channel}"] = _scored(getattr(recommender, name)(channel))
            for user in USERS[:4]:
                found[f"embedding {user}"] = _scored(
                    recommender.recommend(user, source="embedding")
                )
            for user in [*USERS[:4], ERASED_USER]:
                latest = {}  # 0.1.0 gave the last action on each item.
                for step in recommender.history(user, 1000).items:
                    latest.setdefault(step.id, step)
                steps = list(latest.values())[:100]
                found[f"history {user}"] = [[s.id, s.action, s.time, s.value] for s in steps]
            for item in ("item-7", "item-20"):
                found[f"similar {item}"] = _scored(recommender.similar(item, n=5))
            found["arms"] = [[user, recommender.recommend(user).variant] for user in USERS]
            found["live model"] = [recommender.recommend(USERS[0]).model]
        items = (HIDDEN_ITEM, EXPIRED_ITEM, "item-7", "posted/é")
        found["items"] = [self.api.read(f"/v1/items/{id.replace('/', '%2F')}") for id in items]
        return found

    def figures(self):
        found = {"experiments": self.site.json("experiments")}
        for view in VIEWS:
            found[f"view {view}"] = sorted(self.api.read(f"/v1/views/{view}"), key=_values)
        return found

    def shares(self):
        """The results of the user's own dataflow, read as the manual reads them."""
        reader = self.site.spawn([sys.executable, "print_shares.py"])
        assert reader.wait() == 0, reader.output
        return sorted(json.loads(reader.output.splitlines()[-1]), key=_values)

    def blended(self):
        """For each user, [item, the model's part of its score] down their ordinary list."""
        with Recommender() as recommender:
            pages = [recommender.recommend(user, explain=True) for user in USERS]
        return [[[pick.id, pick.why.get("embedding", 0)] for pick in page.items] for page in pages]

    def index(self):
        """The ids of the index file, and the nearest to two of them."""
        index = Index.load(self.site.folder / "items.index")
        found = [sorted(index.ids())]
        for query in index.vectors(["vector-5", "added"]):
            ids, scores = index.search(query, k=5)
            found += zip(ids.tolist(), scores.tolist(), strict=True)
        return [list(row) for row in found]


def _scored(page):
    assert not page.degraded
    return [[pick.id, pick.score] for pick in page.items]


def _values(row):
    return [str(value) for value in row.values()]
