"""One answer for events that share an id: in Redis, in Python and in SQL."""

from collections import Counter
from itertools import count

import duckdb
import msgspec
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.analytics import history
from recsys.events.repeats import Repeats, keys
from recsys.settings import load
from recsys.store import Write, connect
from recsys.store.fence import Commit, Fence
from recsys.store.keys import streams
from tests.support.lists import scores

HOUR, DAY, START = 3600, 86400, 1.7e9


def apply(store, job, at, rows):
    """Add 1 to an item for each (id, item, time)."""
    ids, items, times = zip(*rows, strict=True)
    args = [arg for item in items for arg in (1, item)]
    write = Write("zincr", [streams.hot(job)], args, ids=keys(ids, items), times=times)
    Fence(store, job, DAY).apply(Commit("p", at, at + 1, writes=[write]))


def by_sorting(rows):
    counts, last = Counter(), {}
    for id, item, time in sorted(rows):
        if time - last.get((id, item), -DAY - 1) > DAY:
            last[id, item] = time
            counts[item] += 1
    return counts


def test_the_count_depends_on_neither_order_nor_batches(site):
    copy = st.tuples(st.sampled_from("xy"), st.sampled_from("ab"), st.integers(0, 12))
    jobs = (f"job{n}" for n in count())

    @settings(max_examples=80, deadline=None, derandomize=True, database=None)
    @given(st.lists(copy, min_size=1, max_size=30, unique=True), st.integers(1, 8))
    def check(copies, size):
        rows, job = [(id, item, START + 8 * HOUR * n) for id, item, n in copies], next(jobs)
        for at, start in enumerate(range(0, len(rows), size)):
            apply(store, job, at, rows[start : start + size])
        repeats, right = Repeats(DAY), by_sorting(rows)
        assert scores(site.redis, f"ch:{job}:hot") == right
        assert Counter(row[1] for row in rows if repeats.counts(row[:2], row[2])) == right
        table = pa.table(list(zip(*rows * 2, strict=True)), ["id", "item", "time"])
        once = database.register("log", table).sql(history.without_repeats("log", load()))
        assert Counter(item for _, item, _ in once.fetchall()) == right

    with connect(load()) as store, duckdb.connect() as database:
        check()


def test_an_id_that_never_stops_coming_keeps_little_and_counts_daily(site):
    rows, repeats = [("x", "a", START + HOUR * n) for n in range(600)], Repeats(DAY)
    with connect(load()) as store:
        apply(store, "job", 0, rows)
    assert scores(site.redis, "ch:job:hot") == by_sorting(rows) == {"a": 24}
    assert sum(repeats.counts("x", time) for _, _, time in rows) == 24
    assert len(site.redis.hvals("recsys:job:job:ids")[0].split()) <= 16


def test_an_id_stored_without_its_item_still_stops_a_retry(site):
    site.redis.hset("recsys:job:job:ids", "x", int(START))
    with connect(load()) as store:
        expiry = store.name(streams.job("job", "id-expiry"))
        site.redis.zadd(expiry, {msgspec.msgpack.encode(["x"]) + b"\0": START})
        apply(store, "job", 0, [("x", "a", START + 5), ("y", "b", START)])
    assert scores(site.redis, "ch:job:hot") == {"b": 1}


def test_copies_at_0_20_and_40_hours_count_twice_and_order_lines_each_count(site):
    sql = "CREATE VIEW n AS SELECT count(*) AS n, count(DISTINCT time) AS times FROM events;"
    shown = "CREATE VIEW shown AS SELECT count(*) AS n FROM attributions;"
    site.set(views=site.append("views.sql", [sql, shown]))
    rows = [f"e,u,again,click,{START + HOUR * hours:.0f}" for hours in (0, 20, 40)]
    rows += [f"o,v,{item},purchase,{START:.0f}" for item in ("cup", "pot", "tea", "tea")]
    rows += [f"s,w,seen,exposure,{START + HOUR * hours:.0f}" for hours in (0, 20, 40)]
    site.recsys("import", "events", site.append("e.csv", ["event_id,user,item,action,time", *rows]))
    site.run_flow("all")
    right = {"again": 2, "cup": 1, "pot": 1, "tea": 1}
    assert scores(site.redis) == right
    trained_on = Counter(item for (item,) in history.events(load()).select("item").fetchall())
    assert trained_on == right | {"seen": 2}
    assert site.json("query", "n") == [{"n": 7, "times": 2}]
    assert site.json("query", "shown") == [{"n": 2}]
    site.recsys("verify")
