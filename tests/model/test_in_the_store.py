"""Model versions on a real S3 server, with a new data folder for each call."""

from itertools import count

import pytest
from msgspec.structs import replace

from recsys.errors import InputError, UnavailableError
from recsys.model.registry import ModelRegistry
from recsys.object_store import ObjectStore
from recsys.settings import load
from recsys.store import connect
from recsys.store.live_model import LiveModel
from recsys.training import versions
from tests.model.test_tiers import USERS, marked, served
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def machine(site, bucket, monkeypatch):
    """Gives the settings of a machine with an empty data folder."""
    site.set(archive=bucket.archive, training_keep=2)
    monkeypatch.setattr(versions, "claim", lambda store: None)  # Spares the test a control topic.
    numbers = count()
    return lambda: replace(load(), home=site.folder / f"machine-{next(numbers)}")


def test_versions_are_published_pruned_rolled_back_and_erased_from_anywhere(site, bucket, machine):
    with connect(machine()) as store:
        server = LiveModel(store)
        assert server.refresh() is None
        made = [versions.publish(machine(), marked(mark)).version for mark in (1, 2, 3)]
        assert served(server) == (3, 3)
        assert {name.split("/")[1] for name in bucket.names()} == {"live.json", *made[1:]}
        assert len(bucket.holding(USERS[0])) == 3  # The bucket keeps the pruned version.

        versions.forget(machine(), USERS[:1])
        assert not bucket.holding(USERS[0])
        versions.rollback(machine())
        assert [served(server, user) for user in USERS[:2]] == [(2, None), (2, 2)]
        site.redis.flushdb()
        assert served(server) == (2, 2)
        assert not list(site.folder.glob("machine-*/models"))


def test_a_server_asks_the_store_once_a_minute_and_starts_without_it(site, bucket, machine):
    versions.publish(machine(), marked(1))
    now = 0
    with connect(machine()) as store:
        server = LiveModel(store, lambda: now)
        server.refresh()
        # A publisher that dies before it tells Redis.
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(versions, "_sync_saved", lambda *_: None)
            versions.publish(machine(), marked(2))
        before, now = len(bucket.requests), 59
        assert served(server) == (1, 1) and len(bucket.requests) == before
        now = 60
        assert served(server) == (2, 2)

        bucket.away = True
        late = LiveModel(store)
        assert served(late) == (2, 2)
        assert "unavailable" in late.problem
        with pytest.raises(UnavailableError):
            versions.publish(machine(), marked(3))
        bucket.away = False
        wait_until(lambda: late.refresh() and not late.problem)


def test_a_half_written_version_is_unseen_and_an_erasure_removes_it(bucket, machine, monkeypatch):
    write = ObjectStore.write
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            ObjectStore, "write", lambda *given: 1 / 0 if "json" in given[1] else write(*given)
        )
        versions.publish(machine(), marked(1))
    assert versions.versions(machine()) == (None, []) and bucket.holding(USERS[0])
    with pytest.raises(InputError, match="no earlier model"):
        versions.rollback(machine())
    versions.forget(machine(), USERS[:1])
    assert not bucket.holding(USERS[0])


def test_one_machine_keeps_the_versions_that_its_data_folder_has(site, bucket):
    first = versions.publish(load(), marked(1)).version
    site.set(archive=bucket.archive)
    second = versions.publish(load(), marked(2)).version
    assert ModelRegistry(load()).versions() == [second, first] and not bucket.names()

    site.recsys("backup", site.folder / "backup")
    site.set(home=site.folder / "new")
    site.recsys("restore", site.folder / "backup")
    assert f"models/{first}/users.vec" in bucket.names()
    assert versions.rollback(load()).version == first
