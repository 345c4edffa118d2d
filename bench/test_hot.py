"""`dataflows.hot` beside Flink, Spark and a plain loop, on the same generated click traces.

Ours starts cold each round and writes exactly once to a Redis with an AOF. The peers are warm.
"""

import json
import os
from functools import partial
from itertools import islice
from statistics import median

import duckdb
import pytest

from bench.support.inputs import busy_site, into_memory, lines_of, log_files, topic_of, trace_files
from bench.support.meter import metered, peak_memory
from bench.support.peers import CORES, Flink, Spark, flink_files, flink_topic
from bench.support.targets import at_least
from recsys.demo.generate import event_lines
from tests.faults.lists import stored_lists

pytestmark = pytest.mark.timeout(1800)

EVENTS = int(os.environ.get("RECSYS_TEST_EVENTS", 8_000_000))
ROUNDS = 3
MB = 1 << 20

FLINK_COUNTS = """SELECT channelId, param.articleId, count(*) AS n FROM traces
    WHERE param.action NOT IN ('exposure', 'read') GROUP BY channelId, param.articleId"""


def recount(folder, channel="channelId", item="param.articleId", action="param.action"):
    counts = duckdb.sql(
        f"""SELECT 'ch:' || {channel} || ':hot', {item}, count(*) FROM read_json('{folder}/*.log')
        WHERE coalesce({action}, 'click') NOT IN ('exposure', 'read') GROUP BY ALL"""
    )
    return {(key, member): count for key, member, count in counts.fetchall()}


@pytest.fixture(scope="module")
def traces():
    return trace_files(EVENTS)


@pytest.fixture(scope="module")
def expected(traces):
    return recount(traces)


class Race:
    """Runs contenders on one input, checks their results, and keeps each one's median usage."""

    def __init__(self, site, server, logs, expected):
        site.use(server)
        self.site, self.server, self.logs, self.expected = site, server, logs, expected
        self.usages = {}

    def _round(self, name, run, *pids):
        self.server.client.flushall()
        into_memory(self.logs)
        with metered(self.server.process.pid, *pids) as usage:
            run()
        self.usages.setdefault(name, []).append(usage)

    def _check(self):
        assert stored_lists(self.server.client, "hot") == self.expected

    def ours(self, benchmark, events):
        def run(processes):
            flow = partial(self.site.run_flow, "hot", events=events, processes=processes)
            self._round("recsys" if processes == CORES else "recsys, one process", flow)

        run(1)
        self._check()
        benchmark.pedantic(run, args=[CORES], rounds=ROUNDS)
        self._check()

    def flink(self, folder, source):
        """Flink has no Redis connector, so its output is discarded; and it takes no checkpoints."""
        table = "CREATE TABLE traces (channelId INT, param ROW<action STRING, articleId STRING>) "
        sink = "CREATE TABLE hot (c INT, i STRING, n BIGINT) WITH ('connector' = 'blackhole')"
        totals = f"SELECT count(*), sum(n), sum(n * n) FROM ({FLINK_COUNTS})"
        scores = self.expected.values()
        with Flink(folder) as flink:
            warm_up = flink.run(table + source, totals)
            assert warm_up == [[len(scores), sum(scores), sum(n * n for n in scores)]]
            job = partial(flink.run, table + source, sink, f"INSERT INTO hot {FLINK_COUNTS}")
            for _ in range(ROUNDS):
                self._round("Flink", job, flink.pid)

    def spark(self, folder, job):
        with Spark(folder) as spark:
            job(spark)
            for _ in range(ROUNDS):
                self._round("Spark", partial(job, spark), spark.pid)
        self._check()

    def table(self, judged_by):
        """A row for each contender, with our speed over its speed."""
        medians = {
            name: {kind: median(getattr(u, kind) for u in usages) for kind in ("wall", "cpu")}
            for name, usages in self.usages.items()
        }
        return {
            name: {
                "events/s": EVENTS / seconds["wall"],
                "events/CPU s": EVENTS / seconds["cpu"],
                "our lead": seconds[judged_by] / medians["recsys"][judged_by],
                "rounds (s)": " ".join(f"{getattr(u, judged_by):.2f}" for u in self.usages[name]),
            }
            for name, seconds in medians.items()
        }


def plain_loop(lines, client):
    for line in lines:
        trace = json.loads(line)
        if trace["param"]["action"] not in ("exposure", "read"):
            client.zincrby(f"ch:{trace['channelId']}:hot", 1, trace["param"]["articleId"])


def test_from_files(benchmark, site, own_redis, traces, expected, figures, tmp_path):
    race = Race(site, own_redis, traces, expected)
    race.ours(benchmark, traces / "*.log")
    race.flink(tmp_path / "flink", flink_files(traces))
    race.spark(tmp_path / "spark", lambda spark: spark.hot_from_files(traces, own_redis.url))
    table = figures[f"hot: {EVENTS:,} events from files, by wall time"] = race.table("wall")

    sample = list(islice(lines_of(traces / "0.log"), 100_000))
    with metered() as loop:
        plain_loop(sample, own_redis.client)
    speed = len(sample) / loop.wall
    table["plain loop"] = {"events/s": speed, "our lead": table["recsys"]["events/s"] / speed}

    benchmark.extra_info.update(table)
    at_least("our lead over a plain loop", table["plain loop"]["our lead"], 40)
    lead = min(table[peer]["our lead"] for peer in ("Flink", "Spark"))
    at_least("our lead over the faster peer", lead, 2, reached=1.66)


def test_from_kafka(benchmark, site, own_redis, kafka, traces, expected, figures, tmp_path):
    """Judged by the CPU time of the job and Redis, since the broker shares their cores."""
    topic = topic_of(kafka, traces)
    race = Race(site, own_redis, kafka.folder, expected)
    race.ours(benchmark, kafka.url(topic))
    race.flink(tmp_path / "flink", flink_topic(kafka, topic))
    race.spark(tmp_path / "spark", lambda spark: spark.hot_from_topic(kafka, topic, own_redis.url))
    table = figures[f"hot: {EVENTS:,} events from Kafka, by CPU time"] = race.table("cpu")
    benchmark.extra_info.update(table)
    lead = min(table[peer]["our lead"] for peer in ("Flink", "Spark"))
    at_least("our lead over the faster peer", lead, 2, reached=1.17)


@pytest.mark.parametrize("ids", [False, True])
def test_ids(benchmark, site, own_redis, figures, ids):
    """Our own event form without exposures, all within one retention, so every id is kept."""
    folder = log_files(
        f"actions-{EVENTS}-{'ids' if ids else 'plain'}",
        lambda: event_lines(busy_site(), EVENTS, ids=ids, exposures=False),
    )
    site.use(own_redis)
    into_memory(folder)
    empty = own_redis.client.info("memory")["used_memory"]

    def run():
        with metered(own_redis.process.pid) as usage:
            flow = site.start_flow("hot", events=folder / "*.log", processes=CORES, follow=False)
            with peak_memory([process.pid for process in flow.processes]) as peaks:
                flow.wait()
        return usage, max(peaks.values())

    usage, peak = benchmark.pedantic(run, rounds=1)
    stored = own_redis.client.info("memory")["used_memory"] - empty
    counts = recount(folder, "channel", "item", "action")
    assert stored_lists(own_redis.client, "hot") == counts
    row = {
        "events/s": EVENTS / usage.wall,
        "events/CPU s": EVENTS / usage.cpu,
        "peak MB a process": peak / MB,
        "Redis MB": stored / MB,
    }
    if ids:
        row["Redis bytes an id"] = stored / sum(counts.values())
    figures[f"hot: {EVENTS:,} events in our own form"]["with ids" if ids else "no ids"] = row
    benchmark.extra_info.update(row)
