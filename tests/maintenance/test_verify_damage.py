"""`verify` passes a healthy site, and fails after any damage to any job's keys."""

import fnmatch
import json
import time
from contextlib import contextmanager, suppress

import msgspec
import pytest

from recsys.declarations.registry import all_jobs
from recsys.maintenance import verify as verifying
from recsys.settings import load
from recsys.store import connect
from recsys.store.keys import streams
from tests.support.redis_servers import RedisServer
from tests.support.site import Site

VIEWS = """
CREATE VIEW acts AS SELECT item, count(*) FROM events GROUP BY 1;
CREATE VIEW paid AS SELECT seller_id, sum(amount) FROM paid_orders GROUP BY 1;"""
#: Keys that hold no results: a random mark, two queues that have been read, and advice.
NO_RESULTS = (
    "*:catalogue:epoch",
    "*:popular:changes",
    "*:join:*:outbox",
    "*:trends:unknown",
)


@pytest.fixture(scope="module")
def healthy(tmp_path_factory):
    """A site on which every built-in job has results, with its settings and a connection."""
    folder, now = tmp_path_factory.mktemp("damage"), time.time() - 60
    events = [
        {"user": f"u{n}", "item": f"i{n % 2}", "action": action, "time": now + step, "value": 2}
        | {"request_id": f"r{n}", "variant": "trial:A", "placement": "home", "id": f"{n}-{step}"}
        for n in range(4)
        for step, action in enumerate(["exposure", "click", "purchase"])
    ]
    sold = [{"order_id": n, "seller_id": "s", "amount": 0.02, "time": now} for n in range(2)]
    items = [{"id": f"i{n}", "title": "A", "properties": {"price": 2}} for n in range(2)]
    with RedisServer(folder / "redis", aof=False) as redis, Site(folder, redis.client) as site:
        logs = {"events": events, "articles": items, "orders": sold, "payments": sold}
        site.set(**{name: site.append(f"{name}.log", lines) for name, lines in logs.items()})
        site.set(redis_url=redis.url, views=site.append("views.sql", [VIEWS]))
        site.append("recsys.toml", ["[placements.home]", "max_shows = 2"])
        site.run_flow("all")
        settings = load(site.variables(), folder)
        with connect(settings) as store:
            yield site, settings, store


@contextmanager
def restored(client):
    """Put every key back afterwards."""
    dumps = {key: client.dump(key) for key in client.scan_iter()}
    try:
        yield
    finally:
        pipeline = client.pipeline().flushdb()
        for key, dump in dumps.items():
            pipeline.restore(key, 0, dump)
        pipeline.execute()


def changed(value):
    """Another value of the same form, where that is known, so that it still decodes."""
    if value.isdigit():
        return int(value) + 1
    if value[:1] == b"[":
        return value.replace(b'"i', b'"x', 1)
    if b"\xfe" in value[-1:]:
        return value.replace(b"\xff1", b"\xff2", 1)
    with suppress(msgspec.DecodeError):
        return msgspec.msgpack.encode(_increased(msgspec.msgpack.decode(value)))
    return bytes(byte ^ 1 for byte in value)


def _increased(node):
    if isinstance(node, list):
        return list(map(_increased, node))
    if isinstance(node, dict):
        return {name: _increased(value) for name, value in node.items()}
    return node + 1 if type(node) in (int, float) else node


def entry(client, key):
    """The greatest field or member of a key, which passes over a field of bookkeeping."""
    readers = {b"hash": client.hkeys, b"set": client.smembers}
    return max(readers.get(client.type(key), lambda key: client.zrange(key, 0, -1))(key))


def delete_key(client, key):
    return client.delete(key)


def wrong_type(client, key):
    return client.delete(key) and client.rpush(key, "x")


def delete_entry(client, key):
    removers = {b"hash": client.hdel, b"set": client.srem, b"zset": client.zrem}
    return client.type(key) in removers and removers[client.type(key)](key, entry(client, key))


def alter_value(client, key):
    match client.type(key):
        case b"hash":
            field = entry(client, key)
            return [client.hset(key, field, changed(client.hget(key, field)))]
        case b"zset" if key.startswith(b"ch:") or key.endswith(b":arms"):
            return client.zincrby(key, 1, entry(client, key))
        case b"string" if not key.endswith(b":head"):
            return client.set(key, changed(client.get(key)))


def garble_value(client, key):
    match client.type(key):
        case b"hash":
            return [client.hset(key, entry(client, key), b"\xc1junk")]
        case b"string":
            return client.set(key, b"\xc1junk")


def add_entry(client, key):
    match client.type(key):
        case b"hash":
            field = entry(client, key)
            return client.hset(key, field + b"0", changed(client.hget(key, field)))
        case b"set":
            return client.sadd(key, "stray")
        case b"zset" if key.startswith(b"ch:"):
            return client.zadd(key, {"stray": 1})


def add_key(client, key):
    other = key.replace(b":default:", b":stray:").replace(b":u:", b":u:stray")
    return other != key and client.copy(key, other)


def keys_of(job, client):
    """One of each kind of key that the job declares."""
    names = sorted(key.decode("latin-1") for key in client.scan_iter())
    mine = [n for n in names if any(fnmatch.fnmatch(n, each) for each in job.keys)]
    mine = [n for n in mine if not any(fnmatch.fnmatch(n, each) for each in NO_RESULTS)]
    kinds = {(n.count(":"), *n.split(":")[:2], n.rstrip("0123456789")[-3:]): n for n in mine}
    return [name.encode("latin-1") for name in kinds.values()]


@pytest.fixture
def passes(healthy, monkeypatch):
    """Runs `verify` on one job alone, and once, which saves most of the time."""
    _, settings, store = healthy
    monkeypatch.setattr(verifying, "_ATTEMPTS", 1)

    def run(job):
        monkeypatch.setattr(verifying, "all_jobs", lambda *_: [job])
        return verifying.verify(settings, store).ok

    return run


def test_every_built_in_job_is_checked_and_found_sound(healthy):
    site, settings, store = healthy
    report = site.json("verify")
    assert (report["ok"], report["failed"]) == (True, {})
    assert all(report["checked"][job.name] for job in all_jobs(settings, store))


@pytest.mark.parametrize(
    "damage", [delete_key, wrong_type, delete_entry, alter_value, garble_value, add_entry, add_key]
)
def test_damage_to_any_key_of_any_job_is_found(healthy, passes, damage):
    site, settings, store = healthy
    found = {}
    for job in all_jobs(settings, store):
        for key in keys_of(job, site.redis):
            with restored(site.redis):
                if damage(site.redis, key):
                    found[key] = not passes(job)
    assert found
    missed = [key for key in found if not found[key]]
    assert not missed, str(missed)


BOOKKEEPING = {
    "a cursor moved back": lambda r, cursor, _: r.hset(cursor, entry(r, cursor), 0),
    "a cursor moved on": lambda r, cursor, _: r.hincrby(cursor, entry(r, cursor), 10**6),
    "a cursor in no log": lambda r, cursor, _: r.hset(cursor, "stray.own.1", 5),
    "no cursors": lambda r, cursor, _: r.delete(cursor),
    "no state": lambda r, _, state: r.delete(state),
    "neither": lambda r, cursor, state: r.delete(cursor, state),
    "half a batch": lambda r, _, state: r.hset(state, "dirty", 1),
    "another fingerprint": lambda r, _, state: r.hset(state, "fingerprint", "x"),
    "a watermark in the future": lambda r, _, state: r.hset(state, "watermark", 2 * time.time()),
}


@pytest.mark.parametrize("damage", BOOKKEEPING)
def test_damage_to_the_bookkeeping_of_any_job_is_found(healthy, passes, damage, monkeypatch):
    site, settings, store = healthy
    monkeypatch.setattr("recsys.logs.feed.time.sleep", lambda _: None)
    missed = []
    for job in all_jobs(settings, store):
        with restored(site.redis):
            keys = (streams.job(job.name, part).name for part in ("cursor", "state"))
            BOOKKEEPING[damage](site.redis, *keys)
            missed += [job.name] * passes(job)
    assert missed == []


@pytest.mark.parametrize("pattern", ["recsys:u:*", "*"], ids=["evicted profiles", "an empty Redis"])
def test_the_command_exits_1(healthy, pattern):
    site, *_ = healthy
    with restored(site.redis):
        site.redis.delete(*site.redis.keys(pattern))
        result = site.recsys("verify", "--json", check=False)
    assert (result.returncode, json.loads(result.stdout)["ok"]) == (1, False)


def test_a_lost_file_of_any_joined_log_is_found(healthy, monkeypatch):
    site, settings, store = healthy
    monkeypatch.setattr("recsys.logs.feed.time.sleep", lambda _: None)
    for folder in site.home.glob("archive/*/*-join"):
        file = next(folder.rglob("*.parquet"))
        hidden = file.rename(site.folder / "hidden")
        try:
            assert not verifying.verify(settings, store).ok, folder
        finally:
            hidden.rename(file)


def test_a_damaged_file_of_the_archive_is_found(healthy):
    site, settings, store = healthy
    file = next(site.home.glob("archive/*/events/*/*.parquet"))
    content = file.read_bytes()
    file.write_bytes(content[:100])
    try:
        assert "archive" in {each.job for each in verifying.verify(settings, store).differences}
    finally:
        file.write_bytes(content)
