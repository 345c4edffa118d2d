from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys.errors import SettingsError, StoreError
from recsys.events.clock import QUORUM
from recsys.settings import load
from recsys.store import Write, connect, jobs
from recsys.store.fence import Commit, Fence
from recsys.store.keys import escape, streams
from tests.support.lists import all_scores, scores

DAY = 86400.0


@pytest.fixture
def fence(store):
    return Fence(store, "job", DAY)


def click(start, item="a", name=None, time=0.0, partition="p", ends=None, live=False):
    guard = {"ids": [name], "times": [time]} if name else {}
    writes = [Write("zincr", [streams.hot("default")], [1, item], **guard)]
    ends = ends or {partition: start + 1}
    return Commit(partition, start, start + 1, 1, time, writes, ends, live, [time] * QUORUM)


def test_a_write_sent_again_after_a_lost_reply_applies_once(site, fence):
    assert fence.apply(click(0)) == fence.apply(click(0)) == [1]
    assert scores(site.redis) == {"a": 1}


def test_a_batch_past_the_cursor_is_refused(site, fence):
    assert fence.apply(click(5)) == [0]
    assert scores(site.redis) == {}


def test_a_key_of_another_type_stops_the_whole_batch(site, fence):
    site.redis.set("ch:b:hot", "theirs")
    writes = [Write("zincr", [streams.hot(channel)], [1, "x"]) for channel in ("default", "b")]
    with pytest.raises(StoreError, match="ch:b:hot holds a string"):
        fence.apply(Commit("p", 0, 1, 1, 0, writes))
    assert scores(site.redis) == {}
    assert fence.apply(click(0)) == [1]


def test_a_half_applied_batch_stops_the_job(fence):
    with pytest.raises(StoreError):
        fence.apply(Commit("p", 0, 1, 1, 0, [Write("zincr", [streams.hot("a")], ["one", "x"])]))
    with pytest.raises(StoreError, match="recsys rebuild"):
        fence.apply(click(1))


def test_an_id_counts_once_across_partitions_within_its_retention(site, fence):
    fence.apply(click(0, name="x"))
    fence.apply(click(0, name="x", time=DAY - 1, partition="q", ends={"p": 2, "q": 1}))
    assert scores(site.redis) == {"a": 1}
    fence.apply(click(1, name="x", time=DAY + 5))
    assert scores(site.redis) == {"a": 2}


def test_ids_are_kept_until_every_partition_has_passed_them(site, fence):
    ends = {"p": 3, "q": 3}
    fence.apply(click(0, name="old", ends=ends))
    fence.apply(click(1, name="new", time=3 * DAY, ends=ends))
    fence.apply(click(0, name="old", partition="q", ends=ends))
    assert scores(site.redis) == {"a": 2}
    fence.apply(click(1, name="new", time=3 * DAY, partition="q", ends=ends))
    assert scores(site.redis) == {"a": 2}
    assert site.redis.hkeys("recsys:job:job:ids") == [b"new"]


def test_after_an_hour_of_silence_two_records_move_the_watermark_but_not_one(site, fence):
    fence.apply(Commit("p", 0, 3, 3, ends={"p": 3}, times=[9 * 3600, 13 * 3600, 18 * 3600]))
    assert site.redis.hget("recsys:job:job:state", "watermark") is None
    two_hours_pass = """for _, name in ipairs(redis.call('HKEYS', KEYS[1])) do
        local time, heard, last = cmsgpack.unpack(redis.call('HGET', KEYS[1], name))
        redis.call('HSET', KEYS[1], name, cmsgpack.pack(time, heard - 7200, last)) end"""
    site.redis.eval(two_hours_pass, 1, "recsys:job:job:clock")
    fence.apply(Commit(ends={"p": 3}))
    assert float(site.redis.hget("recsys:job:job:state", "watermark")) == 13 * 3600


def test_a_posted_id_outlasts_a_jump_of_the_watermark(site, fence):
    fence.apply(click(0, name="dated", live=True))
    fence.apply(click(1, "b", name="now", time=900 * DAY, live=True))
    fence.apply(click(2, name="dated", live=True))
    assert scores(site.redis) == {"a": 1, "b": 1}


def test_an_evicting_redis_and_a_later_format_are_refused(site, own_redis):
    site.use(own_redis)
    with connect(load()) as store:
        jobs.check_safe(store)
        site.redis.set("recsys:format", 3)
        with pytest.raises(StoreError, match="format 3"):
            jobs.check_safe(store)
        site.redis.config_set("maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
        with pytest.raises(StoreError, match="noeviction"):
            jobs.check_safe(store)


def test_a_bad_url_is_named_without_its_password(site):
    site.set(redis_url="http://:hunter2@127.0.0.1")
    with pytest.raises(SettingsError, match="REDIS_URL") as error:
        jobs.check_safe(connect(load()))
    assert "hunter2" not in str(error.value)


CHANNELS = st.sampled_from(["18", "a:b", "a%3Ab", "{r1}", "*", "a\nb", "新闻", "a/b", "X"])


@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(CHANNELS, st.text("ab:{", min_size=1)), max_size=30))
def test_odd_channels_keep_their_own_lists_on_cluster(site, cluster, rows):
    site.use(cluster)
    cluster.client.flushall()
    with connect(load()) as store:
        writes = [Write("zincr", [streams.hot(channel)], [1, item]) for channel, item in rows]
        assert Fence(store, "job", DAY).apply(Commit("p", 0, 9, 9, 0, writes)) == [9] * 16
        assert all_scores(store, streams.hot) == Counter(rows)
        assert len({store.server_of(tag + "key") for tag in store.tags}) == 3


@given(st.text("a%3A:{\n"), st.text("a%3A:{\n"))
@settings(derandomize=True)
def test_escaping_keeps_ids_apart(one, other):
    assert (escape(one) == escape(other)) == (one == other)
    assert not set(escape(one)) & set(":{\n")
