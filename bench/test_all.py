"""`dataflows.all` beside one Flink job that counts, counts visitors and attributes clicks.

Both read the same file of bench/test_pipeline.py, and are checked against DuckDB. Flink is warm,
takes checkpoints and discards its output. Ours also keeps profiles, trends, the joined log and the
archive.
"""

from functools import partial
from itertools import count

import duckdb
import pytest

from bench.support.peers import Flink, flink_files
from bench.support.race import Contender, race
from bench.support.targets import at_least
from bench.test_hot import check_lists, recount
from bench.test_pipeline import EVENTS, served_lists
from recsys.analytics import summaries
from recsys.analytics.summaries import built_in
from recsys.settings import load
from recsys.store import connect

pytestmark = pytest.mark.timeout(1800)

#: The watermark keeps filters out of the source, so that all the queries share one scan.
TABLE = """CREATE TABLE events (`user` STRING, item STRING, items ARRAY<STRING>, action STRING,
    channel STRING, request_id STRING, `variant` STRING, `time` DOUBLE,
    ts AS TO_TIMESTAMP_LTZ(CAST(`time` * 1000 AS BIGINT), 3), WATERMARK FOR ts AS ts) """
#: The groups of each count of visitors, in the order of `built_in.visitors`.
DAY, HOUR = "FLOOR(`time` / 86400)", "FLOOR(`time` / 3600)"
VISITORS = [DAY, *(f"{by}, {period}" for by in ("channel", "item") for period in (DAY, HOUR))]
#: By whether a line holds a list: the items that it shows, and whether `c` clicks one of them.
SHOWN = {
    False: ("1", "ARRAY_CONTAINS(ARRAY[e.item], c.item)"),
    True: ("CARDINALITY(items)", "ARRAY_CONTAINS(e.items, c.item)"),
}


def query(as_lists):
    """Rows of (kind, n). Flink joins a list as one row, and writes no row for an item shown.

    Its join keeps all state, and is keyed by request: an interval join, or a key for each item, is
    slower.
    """
    width, on_item = SHOWN[as_lists]
    clicks, shown = (f"FROM events WHERE action = '{each}'" for each in ("click", "exposure"))
    keys, items = "`user`, request_id, `time`", "items" if as_lists else "item"
    parts = {
        "hot": f"count(*) {clicks} GROUP BY channel, item",
        **{n: f"count(DISTINCT `user`) {clicks} GROUP BY {by}" for n, by in enumerate(VISITORS)},
        "impressions": f"sum({width}) {shown} GROUP BY `variant`",
        "clicks": f"""count(*) FROM (SELECT {keys}, {items}, `variant` {shown}) e
            JOIN (SELECT {keys}, item {clicks}) c
            ON c.`user` = e.`user` AND c.request_id = e.request_id AND {on_item}
            AND ABS(c.`time` - e.`time`) <= 3600 GROUP BY e.`variant`""",
    }
    union = " UNION ALL ".join(f"SELECT '{kind}', {sql}" for kind, sql in parts.items())
    return f"SELECT * FROM ({union}) AS results (kind, n)"


@pytest.fixture(scope="module")
def totals():
    """The sum of `n` for each kind, by DuckDB over the file with a line for each item."""
    database = duckdb.connect()
    database.execute(f"CREATE TABLE events AS FROM read_json('{served_lists()}/*.log')")
    sql = query(False).replace("`", '"')
    return dict(database.sql(f"SELECT kind, sum(n) FROM ({sql}) GROUP BY kind").fetchall())


def test_beside_flink(benchmark, site, own_redis, totals, figures, tmp_path):
    folder, rounds = served_lists(as_lists=True), count()
    site.use(own_redis)

    def ours():
        site.set(home=site.folder / f"home-{next(rounds)}", events=folder / "*.log")
        site.run_flow("all")

    def check():
        check_lists(own_redis, recount(served_lists(), "channel", "item", "action"))
        [report] = site.json("experiments")
        [arm] = report["arms"]
        assert (arm["impressions"], arm["clicks"]) == (totals["impressions"], totals["clicks"])
        with connect(settings := load()) as store:
            for number, summary in enumerate(built_in.visitors(settings)):
                groups = summaries.read(summary, settings, store).groups
                assert sum(n for [n] in groups.values()) == totals[str(number)]

    sql = query(as_lists=True)
    with Flink(tmp_path / "flink") as flink:
        run = partial(flink.run, TABLE + flink_files(folder), config=flink.checkpoints("2 s"))
        plan = run(f"EXPLAIN {sql}").partition("Optimized Execution Plan")[2]
        assert plan.count("TableSourceScan") == 1, "Flink would read the file more than once"
        assert dict(run(f"SELECT kind, sum(n) FROM ({sql}) GROUP BY kind")) == totals
        sink = "CREATE TABLE sink (kind STRING, n BIGINT) WITH ('connector' = 'blackhole')"
        theirs = Contender(partial(run, sink, f"INSERT INTO sink {sql}"), pids=[flink.pid])
        contenders = {"recsys": Contender(ours, check), "Flink": theirs}
        table = benchmark.pedantic(race, [contenders, own_redis, [folder], EVENTS])
    figures["dataflows.all beside Flink"] = table
    benchmark.extra_info.update(table)
    at_least("our lead", table["Flink"]["our lead"], 2, reached=1.56)
