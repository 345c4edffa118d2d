"""A whole installation, with models, imports, log files and dimensions, outlasts a backup."""

import shutil

import pytest

from tests.upgrade.test_release_0_1_0 import assert_same


@pytest.mark.slow
def test_a_backup_restores_a_lost_data_folder_and_redis(installation, release, tmp_path):
    site = installation.site
    installation.receive_later_records()
    site.recsys("backup", tmp_path / "backup")
    shutil.rmtree(site.home)
    site.redis.flushdb()
    site.recsys("restore", tmp_path / "backup")
    assert_same(installation.answers(), release["later"])
    assert_same(site.json("models"), release["models"])
    assert site.json("import", "events", "history.csv")["added"] == 0
    site.recsys("verify")
