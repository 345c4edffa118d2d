"""Backing up a running installation, and restoring it."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event as Flag

import pytest
from msgspec.structs import replace

from recsys import Recommender
from recsys.analytics import history
from recsys.errors import InputError
from recsys.events.items import CLEARED, Item, deletion
from recsys.logs import archiving, own
from recsys.logs.archive_check import problems
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import EVENTS
from recsys.maintenance.backup import backup
from recsys.maintenance.erase import erase
from recsys.maintenance.restore import restore
from recsys.maintenance.retention import RetentionPass
from recsys.runtime.catch_up import catch_up
from recsys.settings import load
from recsys.store import connect
from tests.model.test_tiers import USERS, publish
from tests.support.history import archived, post
from tests.support.lists import clicks, scores
from tests.support.residue import traces


def test_a_backup_beside_posting_merging_and_trimming_holds_all_up_to_one_moment(
    site, tmp_path, monkeypatch
):
    monkeypatch.setattr(own, "SEGMENT_BYTES", 100)
    monkeypatch.setattr(archiving, "MERGE_FILES", 2)
    site.set(retention_log_minutes=0)
    settings, done, posted = load(), Flag(), [post(site, clicks("a", 1))]

    def work():
        while not done.is_set():
            posted.append(post(site, clicks("a", 3, posted[-1])))
            archive_now(EVENTS, settings)
            RetentionPass(EVENTS, settings)()

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            for number in range(8):
                acknowledged, folder = posted[-1], tmp_path / f"backup-{number}"
                backup(settings, folder)
                copy = replace(settings, home=folder)
                times = sorted(time for (time,) in history.events(copy).select("time").fetchall())
                assert times == [1.7e9 + n for n in range(max(len(times), acknowledged))]
                assert problems(copy)[1] == []
        finally:
            done.set()
        working.result()
    assert len(posted) > 3


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_restore_drops_later_posts_but_keeps_erasures_and_takedowns(site, tmp_path, elsewhere):
    site.set(retention_log_minutes=0, archive=tmp_path / "archive" if elsewhere else None)
    post(site, [Item(id, 1, id) for id in "abcd"], "articles")
    post(site, [*clicks("a", 3), *clicks("b", 2), *clicks("c", 1), *clicks("d", 1, user="leaver")])
    archive_now(EVENTS, load())
    RetentionPass(EVENTS, load())()
    post(site, clicks("d", 1, user="leaver"))
    backup(load(), tmp_path / "backup")

    post(site, clicks("later", 50))
    post(site, [Item("a", 2, hidden=True), deletion("b", 2), Item("c", 2, "Later")], "articles")
    catch_up(load())
    with connect(load()) as store:
        erase(load(), store, "leaver")
    restore(load(), tmp_path / "backup")

    assert scores(site.redis) == {"a": 3, "b": 2, "c": 1, "d": 2}
    with Recommender() as recommender:
        listed = [(item.id, item.title) for item in recommender.hot("default").items]
    assert listed == [("d", "d"), ("c", "c")]
    assert traces(site, "leaver") == []
    post(site, clicks("after", 60))
    assert archived() == {"a": 3, "b": 2, "c": 1, "after": 60}
    assert problems(load())[1] == []


def test_a_damaged_backup_is_refused_before_anything_changes(site, tmp_path):
    post(site, clicks("a", 3))
    backup(load(), tmp_path / "backup")
    with pytest.raises(InputError, match="not empty"):
        backup(load(), tmp_path / "backup")
    with pytest.raises(InputError, match="not a complete backup"):
        restore(load(), tmp_path)
    next((tmp_path / "backup").rglob("*.parquet")).write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        restore(load(), tmp_path / "backup")
    assert len(history.events(load())) == 3


def test_a_restore_does_not_take_down_an_item_that_only_a_lagging_redis_has_as_deleted(
    site, tmp_path
):
    post(site, [Item("a", 1, "A"), deletion("a", 2)], "articles")
    catch_up(load())
    post(site, [Item("a", 3, **CLEARED)], "articles")
    backup(load(), tmp_path / "backup")
    restore(load(), tmp_path / "backup")
    assert [item.hidden for item in history.items(load())] == [False]


def test_an_item_that_was_hidden_at_the_backup_and_deleted_later_stays_deleted(site, tmp_path):
    post(site, [Item("a", 1, "A", hidden=True)], "articles")
    backup(load(), tmp_path / "backup")
    post(site, [deletion("a", 2)], "articles")
    restore(load(), tmp_path / "backup")
    assert [item.deleted for item in history.items(load())] == [True]


@pytest.mark.parametrize("file", ["users.vec", "items.vec"])
def test_a_damaged_old_model_neither_stops_a_restore_nor_keeps_an_erased_user(site, tmp_path, file):
    old, _ = publish(1), publish(2)
    path = site.home / "models" / old / file
    path.write_bytes(path.read_bytes()[:-1])
    backup(load(), tmp_path / "backup")
    with connect(load()) as store:
        erase(load(), store, USERS[0])
    restore(load(), tmp_path / "backup")
    assert traces(site, USERS[0]) == []
