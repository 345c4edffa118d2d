"""Files, Redis and a server's memory, against real servers."""

import shutil
import threading

import numpy as np
import pytest
from msgspec.structs import replace

from recsys import settings as configuration
from recsys.errors import InputError, UnavailableError
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.store import connect
from recsys.store import models as redis_models
from recsys.store.live_model import LiveModel
from recsys.training import versions

HOUR = 3600
USERS = ["alice@example.com", "a:b{c}*", "007", "7"]


def marked(mark, items=3):
    """A model whose every value is `mark`, so that a mixture of two shows."""
    ids = [f"i{number}" for number in range(items)]
    vectors = (Vectors(names, np.full((len(names), 4), mark, "f4")) for names in (ids, USERS))
    return Model(Info("imported", metrics={"mark": mark}), *vectors)


def publish(mark, **options):
    return versions.publish(configuration.load(), marked(mark), **options).version


@pytest.fixture
def server(site):
    """Makes the holder of a server, which by default has the site's files."""
    stores = []

    def start(home=None):
        stores.append(connect(replace(configuration.load(), home=home or site.home)))
        return LiveModel(stores[-1])

    yield start
    for store in stores:
        store.close()


def served(holder, user="7"):
    """The marks of the items and of a user's vector."""
    model = holder.refresh()
    with connect(configuration.load()) as store:
        vector = redis_models.user_vectors(store, model.info.version, [user])[user]
    return model.items.matrix[0, 0], None if vector is None else vector[0]


def let_time_pass(redis, seconds):
    for name in redis.scan_iter(count=1000):
        if (left := redis.ttl(name)) >= 0:
            redis.expire(name, left - seconds)


def test_a_server_without_files_gets_the_whole_model_from_redis(site, server, tmp_path):
    model = marked(1, items=100_000).with_info(ranking={"half_life": 3.0})
    info = versions.publish(configuration.load(), model)
    loaded = server(tmp_path / "elsewhere").refresh()
    assert (loaded.info, loaded.items.ids) == (info, model.items.ids)
    np.testing.assert_array_equal(loaded.items.matrix, model.items.matrix)


@pytest.mark.parametrize("deployment", ["own_redis", "cluster"])
def test_publishing_and_rolling_back_reach_a_running_server(site, server, request, deployment):
    site.use(request.getfixturevalue(deployment))
    holder = server(site.folder / "elsewhere")
    assert holder.refresh() is None
    for mark in (1, 2, 3):
        newest = publish(mark)
        assert served(holder) == (mark, mark)
    for mark in (2, 1):
        versions.rollback(configuration.load())
        assert served(holder) == (mark, mark)
    with pytest.raises(InputError, match="no earlier model"):
        versions.rollback(configuration.load())
    versions.rollback(configuration.load(), newest)
    assert served(holder) == (3, 3)


def test_swaps_under_load_never_mix_two_versions(site, server):
    publish(1)
    holder, replies = server(site.folder / "elsewhere"), set()
    publisher = threading.Thread(target=lambda: [publish(mark) for mark in range(2, 9)])
    publisher.start()
    try:
        while publisher.is_alive():
            replies.add(served(holder))
    finally:
        publisher.join()
    replies.add(served(holder))
    assert (8, 8) in replies
    assert all(user in (item, None) for item, user in replies)


def test_retention_spares_the_live_model_and_the_one_before_it(site):
    site.set(training_keep=3)
    live = [publish(mark) for mark in (1, 2, 3, 4)]
    refused = [publish(mark, activate=False) for mark in (5, 6, 7)]
    version, stored = versions.versions(configuration.load())
    assert version == live[3]
    assert [each.info.version for each in stored] == [refused[2], live[3], live[2]]
    assert {name.split(b":")[1].decode() for name in site.redis.scan_iter("*:items")} == {*live[2:]}


def test_user_vectors_expire_but_items_do_not_and_keys_is_never_called(site):
    site.redis.config_resetstat()
    version = publish(1)
    assert {"cmdstat_keys", "cmdstat_scan"}.isdisjoint(site.redis.info("commandstats"))
    assert site.redis.ttl(f"recsys-model:{version}:items") == -1
    lives = [site.redis.ttl(name) for name in site.redis.scan_iter("*:users:*")]
    assert lives and all(23 * HOUR < left <= 24 * HOUR for left in lives)


def test_the_same_vectors_published_at_hour_23_are_there_at_hour_25(site):
    publish(1)
    let_time_pass(site.redis, 23 * HOUR)
    version = publish(1)
    let_time_pass(site.redis, 2 * HOUR)
    with connect(configuration.load()) as store:
        assert redis_models.user_vectors(store, version, ["7"])["7"][0] == 1


def test_the_last_model_is_served_after_two_days_without_training(site, server):
    publish(1)
    running = server(site.folder / "elsewhere")
    for _ in range(8):
        let_time_pass(site.redis, 6 * HOUR)
        assert served(running) == (1, 1)
    let_time_pass(site.redis, 48 * HOUR)
    assert served(server(site.folder / "elsewhere")) == (1, None)
    assert served(server()) == (1, 1)


def test_a_lost_redis_is_filled_again_from_the_files(site, server):
    publish(1)
    holder = server()
    site.redis.flushdb()
    assert served(holder) == (1, 1)
    assert served(server(site.folder / "elsewhere")) == (1, 1)


def test_a_model_trained_while_redis_is_down_goes_live_when_it_is_back(site, server, own_redis):
    site.use(own_redis)
    publish(1)
    holder = server()
    holder.refresh()
    own_redis.kill()
    assert holder.refresh().info.metrics == {"mark": 1}
    assert "unavailable" in holder.problem
    with pytest.raises(UnavailableError, match="is saved"):
        publish(2)
    assert server().refresh().info.metrics == {"mark": 2}
    own_redis.start()
    assert served(holder) == (2, 2)


def test_a_publisher_that_dies_midway_leaves_the_old_model_live(site, server, monkeypatch):
    publish(1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(redis_models, "_upload_users", lambda *_: 1 / 0)
        publish(2)
    assert served(server(site.folder / "elsewhere")) == (1, 1)
    assert served(server()) == (2, 2)


def test_a_damaged_version_leaves_the_last_good_one_in_place(site, server):
    publish(1)
    holder = server()
    holder.refresh()
    version = publish(2)
    path = site.home / "models" / version / "items.vec"
    path.write_bytes(path.read_bytes().replace(b"i1", b"x1"))
    assert served(server()) == (2, 2)  # Redis's copy is sound.
    site.redis.hset(f"recsys-model:{version}:items", 0, b"nonsense")
    assert served(holder) == served(server()) == (1, 1)
    assert "damaged" in holder.problem
    publish(3)
    assert served(holder) == (3, 3)
    with pytest.raises(InputError, match="damaged"):
        versions.rollback(configuration.load())


def test_an_older_home_does_not_undo_a_newer_homes_model(site, server):
    publish(1)
    holder = server()
    site.set(home=shutil.copytree(site.home, site.folder / "trainer"))
    publish(2)
    assert served(holder) == (2, 2)


def test_a_forgotten_user_is_gone_from_every_tier_and_version(site, server):
    published, gone = [publish(mark) for mark in (1, 2)], USERS[0]
    site.redis.zadd(f"user:{gone}:recs", {"i1": 1})
    versions.forget(configuration.load(), [gone])
    with connect(configuration.load()) as store:
        assert [redis_models.user_vectors(store, v, [gone]) for v in published] == [
            {gone: None}
        ] * 2
    assert not site.redis.exists(f"user:{gone}:recs")
    assert not any(gone.encode() in path.read_bytes() for path in site.home.glob("models/*/*"))
    site.redis.flushdb()
    versions.rollback(configuration.load())
    assert [served(server(), user)[1] for user in USERS] == [None, 1, 1, 1]


def test_restoring_mends_a_redis_that_came_back_from_a_backup(site, server):
    version = publish(1)
    backup = {name: site.redis.dump(name) for name in site.redis.scan_iter("*:users:*")}
    versions.forget(configuration.load(), ["7"])
    for name, content in backup.items():
        site.redis.restore(name, 0, content, replace=True)
    site.redis.delete(f"recsys-model:{version}:items")
    versions.restore(configuration.load())
    assert [served(server(site.folder), user) for user in ("7", "007")] == [(1, None), (1, 1)]


def test_zero_vectors_are_not_published(site, server):
    model = marked(1)
    model.items.matrix[1] = model.users.matrix[3] = 0
    versions.publish(configuration.load(), model)
    assert served(server(), USERS[3]) == (1, None)
    assert server().refresh().items.ids == ["i0", "i2"]


@pytest.mark.parametrize(
    ("ids", "values", "message"),
    [
        (["a", "b"], [[1] * 4, [np.nan] * 4], "item 'b' holds NaN"),
        (["a", "a"], [[1] * 4] * 2, "item 'a' has two"),
        (["a"], [[1] * 3], "3 dimensions, but users have 4"),
        (["a"], [[0] * 4], "at least one item"),
    ],
)
def test_bad_vectors_are_refused_and_change_nothing(site, server, ids, values, message):
    publish(1)
    bad = Model(Info("imported"), Vectors(ids, np.array(values)), marked(2).users)
    with pytest.raises(InputError, match=message):
        versions.publish(configuration.load(), bad)
    assert served(server()) == (1, 1)
