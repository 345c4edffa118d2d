"""Training, publishing, loading, erasing and exporting at two sizes, to show how they grow."""

import time

import numpy as np
import pytest
from msgspec.structs import replace

from bench.models import generated
from recsys.algorithms.fit import fit
from recsys.algorithms.interactions import from_columns
from recsys.export.to_database import write_database
from recsys.export.to_file import write_file
from recsys.export.top_lists import top_lists
from recsys.settings import load
from recsys.settings.training import Training
from recsys.store import connect, exports
from recsys.store.live_model import LiveModel
from recsys.training import versions

pytestmark = pytest.mark.timeout(1800)


@pytest.mark.parametrize("users", [50_000, 500_000])
def test_a_models_life(site, own_redis, figures, users):
    site.use(own_redis)
    settings, table = load(), figures["A model's life, with 10 clicks a user and 10 users an item"]

    def timed(name, function, *arguments):
        start = time.perf_counter()
        result = function(*arguments)
        table.setdefault(f"{name}, s", {})[f"{users:,} users"] = time.perf_counter() - start
        return result

    user, item = generated.clicks(users, users // 10, each=10)
    events = timed("read columns", from_columns, user, item, np.ones(len(user)))
    model = timed("train als", fit, events, Training())
    info = timed("publish", versions.publish, settings, model)
    used = site.redis.info("memory")["used_memory_dataset"]
    table.setdefault("Redis bytes a user", {})[f"{users:,} users"] = used / users
    with connect(replace(settings, home=site.folder)) as store:
        assert timed("load from Redis", LiveModel(store).refresh).info == info
        timed("erase a user", versions.forget, settings, ["7"])
        lists = timed("top 10 for all", top_lists, model, events, 10)
        timed("write CSV", write_file, site.folder / "lists.csv", lists)
        timed("write SQLite", write_database, "sqlite:///lists.db", lists)
        timed("write Redis", exports.write_lists, store, events.users, lists)
    assert len(lists) == users * 10
