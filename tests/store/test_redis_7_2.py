"""Redis 7.2.0 to 7.2.4 writes a Lua number that ends in eight zeros with an exponent."""

import pyarrow as pa
import pytest

from recsys.analytics import summaries
from recsys.analytics.summaries import Measure, Summary
from recsys.analytics.summaries.erased import ErasedMembers
from recsys.analytics.summaries.writes import additions
from recsys.logs.control import ControlLog
from recsys.settings import load
from recsys.store import Write, connect, inspection, jobs
from recsys.store.fence import Commit, Fence
from recsys.store.keys import analytics
from tests.support import conda
from tests.support.redis_servers import RedisServer

ROUND = 100_000_000


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    binary = conda.program("redis-server", "7.2.4", "redis-server")
    with RedisServer(tmp_path_factory.mktemp("redis"), aof=False, binary=binary) as server:
        assert server.client.eval("return redis.call('ECHO', 1800000000)", 0) == b"1.8e+9"
        yield server


@pytest.fixture
def store(site, server):
    site.use(server)
    server.client.flushall()
    with connect(load()) as store:
        yield store


def apply(store, writes, offset=0, records=1, sweeps=(), time=0):
    commit = Commit("p", offset, offset + 1, records, time, writes, {"p": 1}, times=[time] * 100)
    assert Fence(store, "job", 0, sweeps).apply(commit) == [offset + 1]


@pytest.mark.parametrize("start", [18 * ROUND, 9 * ROUND])
def test_a_period_that_starts_at_a_round_time_is_read(store, start):
    summary = Summary("s", (), {"rows": Measure("count"), "n": Measure("exact", "user")}, 3600)
    table = pa.table({"user": ["ann", "bob", "ann"], "time": [start + 1.0] * 3})
    apply(
        store,
        additions(summary, table, store.settings, 1, ErasedMembers(ControlLog(store.settings))),
    )
    assert summaries.read(summary, store.settings, store).groups == {(start,): [3, 2]}
    assert inspection.periods(store, "s", ":open") == {start}


def test_such_a_period_closes_and_stays_closed(store):
    summary, start = Summary("s", (), {"n": Measure("exact", "user")}, 3600), 9 * ROUND
    expiry = [Write("summary_expiry", [analytics.summary("s")], [0, False, summary.parts])]
    for offset, user in enumerate(["ann", "late"]):
        table = pa.table({"user": [user], "time": [start + 1.0]})
        writes = additions(
            summary, table, store.settings, 1, ErasedMembers(ControlLog(store.settings))
        )
        apply(store, writes, offset, sweeps=expiry, time=start + 7200)
    assert summaries.read(summary, store.settings, store).groups == {(start,): [1]}
    assert inspection.members(store, "s", start, "m0") == 0


def test_round_counts_and_bit_positions_stay_integers(store):
    store.client.hset("recsys:summary:s:0:m0", "", ROUND - 1)
    runs, hashes, size = [0, 0, 0, 1], [ROUND, 0], [ROUND + 1, 1]
    args = ["m0", "bloom", runs, [""], [1], hashes, size]
    apply(store, [Write("summary_distinct", [analytics.summary("s")], args)], records=ROUND)
    summary = Summary("s", (), {"n": Measure("bloom", "user")})
    assert summaries.read(summary, store.settings, store).groups == {(0,): [ROUND]}
    assert jobs.counts(store, "job").records == ROUND
