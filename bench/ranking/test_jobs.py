"""The speed of `profiles` and `trends`, start-up included, into a Redis with an AOF."""

import pytest

from bench.support.inputs import busy_site, log_files
from bench.support.meter import metered
from tests.support.traces import event_lines

pytestmark = pytest.mark.timeout(1800)
CLICKS = 2_000_000


@pytest.fixture(scope="module")
def clicks():
    return log_files(f"clicks-{CLICKS}", lambda: event_lines(busy_site(), CLICKS, exposures=False))


@pytest.mark.parametrize("flow", ["profiles", "trends"])
def test_a_flood_of_clicks(benchmark, figures, site, own_redis, clicks, flow):
    site.use(own_redis)
    with metered(own_redis.process.pid) as usage:
        benchmark.pedantic(site.run_flow, [flow], {"events": clicks / "*.log"}, rounds=1)
    assert site.json("status", events=clicks / "*.log")["jobs"][0]["records"] == CLICKS
    figures["Clicks a second, one process"][flow] = {
        "by the clock": CLICKS / usage.wall,
        "by CPU time, Redis's included": CLICKS / usage.cpu,
        "Redis MB": own_redis.client.info("memory")["used_memory"] >> 20,
    }
