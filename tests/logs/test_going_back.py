"""Logs that go back in time or lose records, and data folders that are mixed up."""

import shutil
import stat
from collections import Counter
from contextlib import closing

import pytest
from msgspec.structs import replace

from recsys import import_events
from recsys.errors import LogError, SettingsError, StoreError
from recsys.events.records import Event
from recsys.logs import own
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import EVENTS
from recsys.logs.own import OwnLog
from recsys.logs.producers import events_producer
from recsys.maintenance.rebuild import rebuild
from recsys.settings import load
from recsys.store import connect, jobs, ownership
from recsys.web.service import Service
from tests.support.history import archived, replayed
from tests.support.lists import clicks, scores


def post(item, count):
    with closing(events_producer(load())) as producer:
        return producer.ends(producer.append([Event(**each) for each in clicks(item, count)]))


def replayed_items():
    return Counter(row.item for row in replayed())


def put_back(copy, folder):
    shutil.rmtree(folder)
    shutil.copytree(copy, folder)


def test_posts_count_after_the_data_folder_is_copied_back(site, tmp_path):
    post("a", 100)
    shutil.copytree(site.home, tmp_path / "copy")
    post("b", 500)
    site.run_flow("hot")
    put_back(tmp_path / "copy", site.home)
    receipt = post("c", 600)
    assert not receipt.keys() & map(bytes.decode, site.redis.hkeys("recsys:job:hot:cursor"))
    site.run_flow("hot")
    assert scores(site.redis) == {"a": 100, "b": 500, "c": 600}
    assert archived() == {"a": 100, "c": 600}
    with pytest.raises(LogError, match="in no log and no archive"):
        rebuild(load())


@pytest.mark.parametrize("in_place", [False, True])
def test_posts_count_when_the_log_is_older_than_the_archive(site, tmp_path, in_place):
    running = events_producer(load())
    post("a", 100)
    shutil.copytree(site.home / "log", tmp_path / "copy")
    running.append([Event(**each) for each in clicks("b", 500)])
    archive_now(EVENTS, load())
    if in_place:
        shutil.copytree(tmp_path / "copy", site.home / "log", dirs_exist_ok=True)
    else:
        put_back(tmp_path / "copy", site.home / "log")
    running.append([Event(**each) for each in clicks("c", 600)])
    assert archived() == replayed_items() == {"a": 100, "b": 500, "c": 600}


@pytest.mark.parametrize("next_writer", ["api", "import"])
def test_a_rollback_without_a_trace_is_noticed_from_redis(site, monkeypatch, next_writer):
    monkeypatch.setattr(OwnLog, "_continues", lambda *_: True)  # As with a file system's snapshot.
    post("a", 100)
    segment = OwnLog(site.home, "events").segment(0)
    snapshot = segment.read_bytes()
    post("b", 500)
    site.run_flow("hot")
    segment.write_bytes(snapshot)
    if next_writer == "api":
        Service(load()).close()
        post("c", 600)
    else:
        monkeypatch.setattr("recsys.runtime.catch_up.catch_up", lambda _: None)
        import_events(site.append("c.jsonl", clicks("c", 600)))
    site.run_flow("hot")
    assert scores(site.redis) == {"a": 100, "b": 500, "c": 600}


def test_restarts_rewrites_and_trimming_begin_no_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(own, "SEGMENT_BYTES", 10)
    idle = OwnLog(tmp_path, "events")
    idle.append([b"first"])
    for _ in range(9):
        OwnLog(tmp_path, "events").append([b"record"])
        OwnLog(tmp_path, "events").rewrite(lambda _, content: content.upper())
    OwnLog(tmp_path, "events").trim(8)
    assert idle.append([b"last"]) == 11
    assert list(idle.scan().values()) == [(8, 11)]


@pytest.mark.parametrize("missing", [0, 1])
def test_the_archive_serves_for_a_deleted_segment(site, monkeypatch, missing):
    monkeypatch.setattr(own, "SEGMENT_BYTES", 10)
    for item in "abc":
        post(item, 5)
    log = OwnLog(site.home, "events")
    archive_now(EVENTS, load())
    log.segment(log.segments()[missing]).unlink()
    rebuild(load())
    assert scores(site.redis) == replayed_items() == {"a": 5, "b": 5, "c": 5}

    shutil.rmtree(site.home / "archive")
    with pytest.raises(LogError, match="in no log and no archive"):
        rebuild(load())
    assert scores(site.redis) == {"a": 5, "b": 5, "c": 5}
    site.set(stream_skip_expired=True)
    assert replayed_items() == {"ab"[1 - missing]: 5, "c": 5}


def test_a_data_folder_that_was_made_beforehand_becomes_private(site):
    site.home.mkdir()
    site.home.chmod(0o755)
    post("a", 1)
    assert stat.S_IMODE(site.home.stat().st_mode) == 0o700


def check_safe(**changes):
    with connect(replace(load(), **changes)) as store:
        jobs.check_safe(store)


def test_a_redis_database_has_one_owner_which_may_move(site, tmp_path):
    site.redis.zadd("ch:default:hot", {"from before owners were recorded": 1})
    check_safe()
    other = replace(load(), home=tmp_path / "other")
    for start in (rebuild, Service, lambda _: check_safe(home=other.home)):
        with pytest.raises(StoreError, match=f"belongs to the installation at .*{site.home}"):
            start(other)
    assert len(scores(site.redis)) == 1
    moved = shutil.move(site.home, tmp_path / "moved")
    check_safe(home=moved)
    site.redis.flushdb()
    check_safe(home=other.home)
    with pytest.raises(StoreError, match="belongs to"):
        check_safe(home=moved)


@pytest.mark.parametrize("other", ["a copy", "a mount on another machine"])
def test_a_data_folder_runs_in_one_place_at_a_time(site, tmp_path, monkeypatch, other):
    monkeypatch.setattr(ownership, "_RUNNING_SECONDS", -1)  # No wait for the dataflow to stop.
    flow = site.start_flow("hot")
    flow.wait_until(lambda: site.redis.exists("recsys:owner:running"), "the dataflow")
    check_safe()
    home = site.home
    if other == "a copy":
        home = shutil.copytree(site.home, tmp_path / "copy")
    else:
        monkeypatch.setattr(ownership, "_boot_id", lambda: "another machine's")
    with pytest.raises(StoreError, match="machines cannot share a data folder"):
        check_safe(home=home)
    flow.kill()
    site.redis.delete("recsys:owner:running")
    check_safe(home=home)


def test_a_database_that_is_not_a_number_is_refused(site):
    with pytest.raises(SettingsError, match="DB is a number"):
        check_safe(redis_url=load().redis_url.replace("/10", "/db10"))


def test_a_redis_that_evicts_keys_with_a_ttl_is_refused(own_redis, site):
    own_redis.client.config_set("maxmemory", "1gb", "maxmemory-policy", "volatile-lru")
    with pytest.raises(StoreError, match="volatile-lru"):
        check_safe(redis_url=own_redis.url)
