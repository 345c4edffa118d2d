"""Erasures that meet a running job, a full Redis or disk, a kill, an import or an export."""

import errno
import signal
import sys
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from recsys import files
from recsys.analytics import figures
from recsys.declarations.following import ControlFollower
from recsys.declarations.ranking import profiles_job
from recsys.errors import UnavailableError
from recsys.events.records import Event
from recsys.experiments.sums import place
from recsys.export.exporting import export_vectors
from recsys.logs.archive import Archive
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import EVENTS
from recsys.logs.pending_erasures import pending_erasures
from recsys.logs.producers import events_producer
from recsys.maintenance.erase import accept, erase, erase_again, finish
from recsys.maintenance.rebuild import rebuild
from recsys.maintenance.verify import verify
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.runtime.catch_up import catch_up
from recsys.settings import load
from recsys.store import Write, arms, connect, fence
from recsys.store.keys import operations
from recsys.training import versions
from tests.support.api import Api
from tests.support.processes import wait_until
from tests.support.residue import files_holding, keys_holding, traces

USER = "erase-me-1234"


def post(*events):
    made = [Event(**{"time": time.time(), **each}) for each in events]
    events_producer(load()).append(made)


def shown_and_clicked(user, item):
    return [
        {"user": user, "item": item, "action": a, "variant": "b"} for a in ("exposure", "click")
    ]


@contextmanager
def full(redis):
    redis.config_set("maxmemory", 1)
    try:
        yield
    finally:
        redis.config_set("maxmemory", 0)


def test_a_span_that_was_decoded_before_the_tombstone_is_refused(site, store):
    job = profiles_job(load())
    writer = ControlFollower(job, load(), store)
    writer.catch_up()
    erase(load(), store, USER)
    stale = fence.Commit("p", 0, 1, 1, writes=[Write("profile", (), [f"recsys:u:{USER}", "[],"])])
    assert fence.Fence(store, job.name, 0).apply(stale, writer.mark) == [-1]
    assert traces(site, USER) == []
    writer.catch_up()
    assert fence.Fence(store, job.name, 0).apply(fence.Commit("p", 0, 1), writer.mark) == [1]


def test_events_on_both_sides_of_an_erasure_count_as_in_a_rebuild(site, request):
    views = {
        "upper": "SELECT upper(user) AS who, count(*) AS n FROM events GROUP BY 1",
        "by_user": "SELECT user, count(*) AS n FROM attributions GROUP BY 1",
        "items": "SELECT user, count(DISTINCT item) AS n FROM events GROUP BY 1",
        "people": "SELECT item, count(DISTINCT user) AS n FROM events GROUP BY 1",
    }
    site.set(views=site.append("v.sql", [f"CREATE VIEW {n} AS {q};" for n, q in views.items()]))
    shown, clicked = shown_and_clicked(USER, "7")
    post(shown, {"user": USER, "item": "7"}, *shown_and_clicked("7", "7"), shown | {"item": "b"})
    catch_up(load())
    post(clicked | {"item": "b"}, shown)  # The jobs read these two only after the erasure.
    with connect(load()) as store:
        erase(load(), store, USER, "7")
        assert traces(site, USER) + traces(site, USER.upper()) == []
        post({"user": "7", "item": "7"})
        catch_up(load())
        assert traces(site, USER) + traces(site, USER.upper()) == []
        people = figures.view_rows(load(), store, "people").rows
        assert sorted(people, key=str) == [{"item": "7", "n": 3}, {"item": "b", "n": 1}]
        [[sums]] = (each.values() for each in arms.sums(store).values())
        assert (sums.users, sums.shown.sum()) == (2, 4)
        report = verify(load(), store)
        assert (report.ok, report.differences) == (True, [])


def test_on_a_full_redis_erase_verify_and_rebuild_work(site, own_redis):
    site.use(own_redis)
    with closing(Api(site)) as api, connect(load()) as store:
        api.apply(*shown_and_clicked(USER, "a"), {"user": "stays", "item": "a"})
        with full(site.redis):
            assert api.post("/v1/events", json={"user": USER, "item": "b"}).status_code == 202
            time.sleep(0.1)  # The jobs now hold that event decoded, and wait for memory.
            assert api.delete(f"/v1/users/{USER}").status_code == 204
            assert traces(site, USER) == []
            assert verify(load(), store).differences == []
        api.apply({"user": "stays", "item": "c"})
        assert traces(site, USER) == []
        assert api.ids("/v1/channels/default/hot") == ["a", "c", "b"]

        site.redis.set("ch:junk:hot", bytes(8 << 20))  # A rebuild deletes it, which makes room.
        site.redis.config_set("maxmemory", site.redis.info()["used_memory"] - (1 << 20))
        rebuild(load())
        assert api.ids("/v1/channels/default/hot") == ["a", "c", "b"]


def test_with_redis_down_an_erasure_is_accepted_and_finishes_after_a_kill(site, own_redis):
    site.use(own_redis)
    post({"user": USER, "item": "a"}, {"user": "erase-too", "item": "a"})
    catch_up(load())
    with closing(Api(site, flows=False)) as api:
        own_redis.kill()
        reply = api.delete(f"/v1/users/{USER}")
        assert (reply.status_code, reply.json()["done"]) == (202, False)
        assert "Redis is unavailable" in reply.json()["problem"]
        many = api.post("/v1/erasures", json={"users": ["erase-too", 7]})
        assert many.status_code == 202
        api.server.stop()
        own_redis.start()
        api.start()
        for each in (reply, many):
            wait_until(lambda each=each: api.read(each.headers["location"])["done"])
        assert traces(site, "erase-") == []
        assert api.get("/v1/erasures/unknown").status_code == 404
        assert api.post("/v1/erasures", json={"users": []}).status_code == 400


_KILLED = """
import os, pathlib, signal, sys
from recsys.cli import main
replace, suffix = pathlib.Path.replace, sys.argv.pop()
def dying(path, target):
    if target.suffix == suffix:
        os.kill(os.getpid(), signal.SIGKILL)
    return replace(path, target)
pathlib.Path.replace = dying
main()
"""


@pytest.mark.parametrize("file", [".jsonl", ".parquet"])
def test_a_killed_erasure_leaves_no_copy_and_the_next_one_finishes_it(site, store, file):
    post({"user": "erase-first", "item": "a"}, {"user": USER, "item": "a"})
    archive_now(EVENTS, load())
    killed = site.spawn([sys.executable, "-c", _KILLED, "erase", "erase-first", file])
    assert killed.wait(60) == -signal.SIGKILL
    assert any(path.name.startswith(".") for path in files_holding(site.home, USER))
    erase(load(), store, USER)
    assert traces(site, "erase-") == []


def test_older_rows_that_come_after_an_erasure_are_logged_without_the_id(site, store):
    erase(load(), store, USER)
    post({"user": USER, "item": "a", "time": 1e9})
    site.recsys(
        "import", "events", site.append("old.csv", ["user,item,time", f"{USER},b,1000000000"])
    )
    vectors = site.append("users.csv", [f"{USER}:1 2", "stays:3 4"])
    site.recsys("import", "vectors", vectors, "--side", "users")
    assert traces(site, USER) == []
    assert files_holding(site.home, "stays")


def test_a_redis_that_has_lost_an_erasure_is_filled_anew(site, store):
    post({"user": USER, "item": "a"}, {"user": "stays", "item": "a"})
    catch_up(load())
    backup = {key: site.redis.dump(key) for key in site.redis.scan_iter()}
    erase(load(), store, USER)
    site.redis.flushdb()
    for key, value in backup.items():
        site.redis.restore(key, 0, value)
    catch_up(load())
    assert traces(site, USER) == []
    assert site.redis.exists("recsys:u:stays")


def test_an_erasure_reaches_old_models_and_a_redis_that_was_exported_to(site, store, own_redis):
    for _ in range(2):
        both = Vectors([USER, "stays"], np.eye(2, dtype=np.float32))
        versions.publish(load(), Model(Info("imported"), Vectors(["a", "b"], both.matrix), both))
    own_redis.client.config_set("appendfsync", "always")  # Or the kill may lose the export.
    export_vectors(load(), own_redis.url)
    assert keys_holding(own_redis.client, USER)
    own_redis.kill()
    with pytest.raises(UnavailableError, match="exported to"):
        erase(load(), store, USER)
    own_redis.start()
    finish(load(), store)
    assert traces(site, USER) + keys_holding(own_redis.client, USER) == []
    assert own_redis.client.exists("uEmb:stays")


def test_the_password_of_an_export_is_in_no_file_and_expires(site, store, own_redis):
    users = Vectors([USER, "second", "stays"], np.eye(3, dtype=np.float32))
    versions.publish(load(), Model(Info("imported"), Vectors([*"abc"], users.matrix), users))
    own_redis.client.execute_command("ACL SETUSER exporter on >test-only-password ~* +@all")
    url = own_redis.url.replace("//", "//exporter:test-only-password@")
    export_vectors(load(), url)
    assert files_holding(site.home, "test-only-password") == []
    [key] = keys_holding(site.redis, "test-only-password")
    assert 0 < site.redis.ttl(key) <= 86400
    erase(load(), store, USER)
    assert sorted(own_redis.client.keys("uEmb:*")) == [b"uEmb:second", b"uEmb:stays"]

    site.redis.delete(key)
    with pytest.raises(UnavailableError, match="export to it again"):
        erase(load(), store, "second")
    export_vectors(load(), url)
    finish(load(), store)
    assert own_redis.client.keys("uEmb:*") == [b"uEmb:stays"]


def test_files_that_are_put_back_are_scrubbed_by_digest(site, store):
    post({"user": USER, "item": "a"})
    archive_now(EVENTS, load())
    earlier = {path: path.read_bytes() for path in files_holding(site.home, USER)}
    erase(load(), store, USER)
    for path, content in earlier.items():
        path.write_bytes(content)
    erase_again(load())
    assert (len(earlier), traces(site, USER)) == (2, [])


def test_an_erasure_opens_only_the_files_that_are_new_or_hold_the_user(site, store, monkeypatch):
    for number in range(5):
        post({"user": f"user-{number}", "item": "a"})
        archive_now(EVENTS, load())
    erase(load(), store, "nobody")
    opened, load_file = set(), Archive.load

    def noting(archive, part, *columns):
        opened.add(part.start)
        return load_file(archive, part, *columns)

    monkeypatch.setattr(Archive, "load", noting)
    erase(load(), store, "user-1", "user-3")
    assert opened == {1, 3}
    assert traces(site, "user-1") + traces(site, "user-3") == []


@pytest.mark.parametrize("variants", [250, 20_000])
def test_an_erasure_reaches_every_arm_in_few_commands(site, store, variants):
    busier = [(f"v{n}", "stays", 2, 0) for n in range(variants)]
    writes = arms.adding([*busier, ("least", USER, 1, 0)])
    fence.Fence(store, "experiments", 0).apply(fence.Commit("p", 0, 1, writes=writes))
    members = store.name(operations.arm_users("variant", "least")), place(USER).digest
    assert site.redis.sismember(*members)
    before = site.redis.info()["total_commands_processed"]
    erase(load(), store, USER)
    assert site.redis.info()["total_commands_processed"] - before < 2000
    assert not site.redis.sismember(*members)


def test_a_full_disk_gives_a_clear_error_and_the_erasure_is_not_lost(site, store, monkeypatch):
    post({"user": USER, "item": "a"})
    accept(load(), store, [USER])

    def no_room(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(files, "sync", no_room)
        for step in (lambda: finish(load(), store), lambda: erase(load(), store, "another")):
            with pytest.raises(UnavailableError, match=r"cannot write under .*No space left"):
                step()
    assert len(pending_erasures(load()).ids()) == 1
    assert "No erasure is pending" in site.recsys("erase").stdout
    assert traces(site, USER) == []


def test_a_job_that_is_slow_to_forget_holds_up_no_other_and_loses_nothing(site, store):
    flow = site.start_flow("all")
    post({"user": USER, "item": "a"})
    flow.wait_until(lambda: site.redis.exists(f"recsys:u:{USER}"))
    with files.locked(site.home / "erasures" / "job-hot.lock"):
        accept(load(), store, [USER])
        post({"user": "stays", "item": "a"})
        flow.wait_until(lambda: site.redis.exists("recsys:u:stays"))
        assert site.redis.zscore("ch:default:hot", "a") in (None, 1)
    flow.wait_until(lambda: site.redis.zscore("ch:default:hot", "a") == 2)
    finish(load(), store)
    assert traces(site, USER) == []


_SHOUTING = """
import pyarrow.compute as pc
from bytewax.dataflow import Dataflow
from recsys import stream

flow = Dataflow("mine")
rows = stream.table("rows", stream.read("events", flow, stream.EVENTS), ["user"])
rows = stream.transform("loud", rows, lambda t: t.append_column("who", pc.utf8_upper(t["user"])))
summary = stream.Summary("loud", ("who",), {"n": stream.Measure("count")})
stream.summarise("sum", rows, [summary], job="loud")
"""


def test_a_users_own_summary_that_holds_the_id_in_capitals_starts_over(site, store):
    post({"user": USER, "item": "a"})
    site.append("mine.py", [_SHOUTING])
    site.run_flow("mine:flow")
    erase(load(), store, "another")
    assert keys_holding(site.redis, USER.upper())
    erase(load(), store, USER)
    assert keys_holding(site.redis, USER.upper()) == []
