"""What the analytics keep in Redis: for a distinct count, and over a month of traffic."""

import re
from collections import Counter

import msgspec
import pytest

from bench.support.inputs import log_files
from recsys.demo import generate
from recsys.runtime.catch_up import catch_up
from recsys.settings import load
from tests.support.sales import sales_lines

pytestmark = pytest.mark.timeout(1800)

DAY, MB = 86400, 1 << 20
AGGREGATES = {
    "exact": 'count(DISTINCT "user")',
    "HyperLogLog": 'approx_count_distinct("user")',
    "Bloom": 'bloom_count_distinct("user")',
}
#: The first pattern that fits a key names its kind.
KINDS = {
    "event ids": r"recsys:job:.*:id",
    "joins": r"recsys:join:",
    "distinct members": r"recsys:summary:[^:]*:\d+:(m\d+:|work)",
    "results": r"recsys:summary:",
    "other": "",
}


def memory(client):
    """Bytes by kind of key."""
    found = Counter()
    keys = list(client.scan_iter(count=10_000))
    pipeline = client.pipeline(transaction=False)
    for key in keys:
        pipeline.memory_usage(key, samples=0)
    for key, size in zip(keys, pipeline.execute(), strict=True):
        name = key.decode(errors="replace")
        found[next(kind for kind in KINDS if re.match(KINDS[kind], name))] += size or 0
    return found


@pytest.mark.parametrize("users", [10**4, 10**5, 10**6, 10**7])
@pytest.mark.parametrize("way", AGGREGATES)
def test_error_and_memory(benchmark, site, figures, way, users):
    """Each user acts once, and the first tenth of them again."""
    numbers = [*range(users), *range(users // 10)]
    line = b'{"user":"reader-%d","item":"1","time":1735700000}'
    events = log_files(f"users-{users}", lambda: (line % number for number in numbers))
    sql = f"CREATE VIEW v AS SELECT {AGGREGATES[way]} AS n FROM events"
    site.set(events=events / "*.log", views=site.append("views.sql", [sql]))
    site.set(analytics_bloom_capacity=users, analytics_bloom_error=0.01)
    benchmark.pedantic(site.run_flow, args=["views"], rounds=1)

    [found] = site.json("query", "v")
    error, size = found["n"] / users - 1, memory(site.redis)["distinct members"]
    row = {"error %": 100 * error, "bytes": size, "bytes a member": size / users}
    figures["distinct counts"][f"{way}, {users:,} users"] = row
    if way == "HyperLogLog":
        sketches = site.redis.keys("recsys:summary:*:m[0-9]:*")
        row["string bytes"] = sum(map(site.redis.strlen, sketches))
        assert abs(error) <= 0.03
        assert 0 < row["string bytes"] <= 12_304  # 16,384 registers of 6 bits, and a header.
    elif way == "Bloom":
        assert -0.01 <= error <= 0
        assert size <= 1.5 * users + 4096
    else:
        assert error == 0


def test_working_state_levels_off_over_thirty_days(benchmark, site, figures):
    news = generate.News(readers=5_000, articles=6_000, seconds=30 * DAY)
    sql = """CREATE VIEW buyers AS SELECT seller_id, date_trunc('day', time) AS day,
        count(DISTINCT order_id) AS orders, sum(amount) AS gmv FROM paid_orders GROUP BY 1, 2"""
    # Small batches, as live traffic gives: state expires by the time at which its batch came.
    site.set(views=site.append("views.sql", [sql]), stream_batch_records=4000)
    site.set(**{name: site.append(f"{name}.log", []) for name in ("events", "orders", "payments")})
    site.start_flow("all").wait_until(lambda: site.redis.exists("recsys:alive:hot"))
    days = {}

    def month():
        for day in range(1, 31):
            start = news.start + (day - 1) * DAY
            events = generate.events(news, 40_000, ids=True, period=(start, start + DAY))
            site.append("events.log", map(msgspec.json.encode, events))
            for name, log in zip(
                ("orders", "payments"), sales_lines(5_000, start=start), strict=True
            ):
                site.append(f"{name}.log", log)
            catch_up(load())
            if day % 5 == 0:
                days[day] = memory(site.redis)

    benchmark.pedantic(month, rounds=1)
    for day, sizes in days.items():
        figures["Redis MB over 30 days"][f"day {day}"] = {k: sizes[k] / MB for k in KINDS}
    for kind in ("event ids", "joins", "distinct members"):
        assert 0 < days[30][kind] <= 1.15 * max(days[15][kind], days[20][kind])
