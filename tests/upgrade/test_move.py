"""The release's installation moves to several machines, whole."""

import shutil

import pytest

from tests.support.site import Site
from tests.upgrade.installation import ERASED_USER, USERS, dump_redis
from tests.upgrade.test_release_0_1_0 import assert_removed_items_are_on_no_list, assert_same

pytestmark = pytest.mark.slow


def test_a_backup_restores_on_several_machines_and_at_a_second_site(
    installation, release, kafka, bucket, own_redis, tmp_path
):
    site = installation.site
    installation.receive_later_records()
    installation.run_dataflows()
    site.recsys("backup", tmp_path / "backup")

    topics = {name: kafka.create_topic() for name in ("events", "orders", "payments", "control")}
    site.set(archive=bucket.archive, **{name: kafka.url(each) for name, each in topics.items()})
    shutil.rmtree(site.home)
    shutil.rmtree(site.folder / "logs")
    site.recsys("restore", tmp_path / "backup")
    shutil.rmtree(site.home)

    site.run_flow("shares:flow")
    assert_same(installation.answers(), release["later"])
    assert_same(installation.shares(), release["later shares"])
    assert_same(site.json("models"), release["models"])
    assert_removed_items_are_on_no_list(installation)
    assert site.json("import", "events", "history.csv")["added"] == 0
    assert site.json("import", "items", "items.csv")["added"] == 0
    site.recsys("verify")
    assert bucket.holding(USERS[0]) and not bucket.holding(ERASED_USER)
    assert ERASED_USER not in str(dump_redis(site.redis))

    # A second site is refused until it has the history too, which a backup of this one gives it.
    own = {"home": tmp_path / "second", "archive": f"{bucket.archive}-2"}
    with Site(site.folder, **site.settings | own) as second:
        second.use(own_redis)
        assert "restore a backup of the first site" in second.run_flow("hot", check=False).output
        site.recsys("backup", tmp_path / "later")
        second.recsys("restore", tmp_path / "later")
        assert second.json("query", "top_region") == site.json("query", "top_region")
        assert second.json("imports") == site.json("imports") != []
        for channel in ("news", "sport"):
            hot = (
                each.redis.zrange(f"ch:{channel}:hot", 0, -1, withscores=True)
                for each in (site, second)
            )
            assert next(hot) == next(hot) != []
