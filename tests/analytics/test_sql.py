"""Which SQL a view may use, and the life of a view."""

import re
import sys
from datetime import date, datetime

import pytest

from recsys.analytics.sql import views
from recsys.errors import SettingsError
from recsys.events.clock import QUORUM
from recsys.settings import load
from tests.analytics import flows, oracle
from tests.analytics.flows import DAY, NOON
from tests.support.manual import blocks

DAILY = """CREATE VIEW daily AS
SELECT time::DATE AS day, count(*) AS n, count(DISTINCT user) AS users
FROM events GROUP BY day;"""


def click(user, after=0, **more):
    return {"user": user, "item": "a", "time": NOON + after, **more}


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("SELECT item, row_number() OVER () FROM events", "window function"),
        ("SELECT median(value) FROM events", "median()"),
        ("SELECT string_agg(item, ',') FROM events", "agg()"),
        ("SELECT stddev(value) FROM events", "stddev()"),
        ("SELECT sum(DISTINCT value) FROM events", "sum(DISTINCT"),
        ("SELECT item FROM events GROUP BY 1 HAVING count(*) > 1", "HAVING"),
        ("SELECT item FROM events ORDER BY 1", "ORDER BY"),
        ("SELECT item FROM events LIMIT 1", "LIMIT"),
        ("SELECT DISTINCT item FROM events", "DISTINCT"),
        ("SELECT item FROM events UNION SELECT user FROM events", "UNION"),
        ("WITH e AS (FROM events) SELECT count(*) FROM e", "WITH"),
        ("SELECT count(*) FROM (FROM events)", "subquery"),
        ("SELECT count(*) FROM events WHERE item IN (SELECT 'a')", "subquery"),
        ("SELECT item, count(*) FROM events GROUP BY ROLLUP (item)", "ROLLUP"),
        ("SELECT count(*) FROM events JOIN attributions USING (user)", "JOIN to attributions"),
        ("SELECT count(*) FROM events a FULL JOIN events b USING (user)", "FULL JOIN"),
        ("SELECT count(*) FROM events, attributions", "CROSS JOIN"),
        ("SELECT count(*) FROM events WHERE time > now()", "now()"),
        ("SELECT count(*) FROM events WHERE time > current_date", "current_date"),
        ("SELECT count(*) FROM events WHERE random() < 0.5", "random()"),
        ("SELECT unnest([1, 2]) FROM events", "unnest()"),
        ("SELECT count(*) FROM events USING SAMPLE 10", "SAMPLE"),
        ("SELECT sum(amont) FROM paid_orders", "amont"),
        ("SELECT count(*) FROM evnets", "evnets is not a log"),
        ("SELECT * FROM read_text('views.sql')", "disabled"),
        ("SELECT * FROM v", "v -> v"),
        ("SELEC 1", "syntax error"),
        ("SELECT 1; DROP TABLE events", "only CREATE VIEW"),
    ],
)
def test_anything_else_is_refused_by_name(site, query, named):
    flows.define(site, f"CREATE VIEW v AS {query}")
    with pytest.raises(SettingsError, match=re.escape(named)):
        views.load(load())


def test_a_refused_view_stops_the_dataflow_at_start_with_one_line(site):
    flows.define(site, "CREATE VIEW v AS SELECT median(value) FROM events")
    flow = site.run_flow("views", check=False)
    assert flow.returncode == 1
    assert re.fullmatch(r"error: the view v: the aggregate median\(\) is not .*\n", flow.output)


def test_sql_as_people_write_it_equals_duckdb(site):
    sql = """
    -- Comments, any letter case, and names in quotes.
    create or replace view Totals(events, "the ""mean"" value") as (
        select count(*), round(avg(value), 2) from EVENTS);
    CREATE VIEW nothing AS SELECT count(*), sum(value), min(item) FROM events WHERE false;
    CREATE VIEW hidden_key AS SELECT count(*) AS n FROM events GROUP BY user;
    CREATE VIEW only_keys AS SELECT upper(user) || '!' AS shout FROM events GROUP BY user;
    CREATE VIEW listing AS SELECT user, value * 2 AS twice
        FROM events WHERE twice IS NULL OR twice > 0;
    CREATE VIEW everything AS SELECT * FROM events;
    CREATE VIEW nulls AS SELECT variant, value, count(variant), max(value), min(-value), sum(value),
        count(DISTINCT (user, item)) AS pairs FROM events GROUP BY (variant, value);
    CREATE VIEW buckets AS SELECT time_bucket(INTERVAL 5 MINUTE, time) AS start, hour(time) AS h,
        date_trunc('month', time) AS month, 1 + count(*) AS more, more * 2 AS most
        FROM events GROUP BY ALL;
    CREATE VIEW constant AS SELECT 'all' AS scope, 7 AS seven, count(DISTINCT user)
        FROM events GROUP BY 1, 2;
    CREATE VIEW nested AS SELECT [user, item] AS pair, length(user) > 1 AS long, count(1)
        FROM events GROUP BY 1, 2;
    """
    events = [
        click(user, n * 200, value=value)
        for n, (user, value) in enumerate(
            [("a", 1.5), ("a", -2), ("b, 'c'", None), ("b, 'c'", None), ("é:{x}", 1e-3)]
        )
    ]
    names = re.findall(r"(?i)view (\w+)(?= AS|\()", sql)
    flows.define(site, sql)
    flows.run(site, "views", events=events)
    assert len(names) == 10
    assert flows.found(site, names) == oracle.expected(
        oracle.database({"events": events}), sql, names
    )


def test_query_prints_exact_money_as_json_numbers_and_as_a_table(site):
    flows.define(
        site,
        "CREATE VIEW gmv AS SELECT time::DATE AS day, sum(amount) gmv FROM paid_orders GROUP BY 1",
    )
    paid = [{"order_id": 1, "payment_id": n, "amount": n / 10, "time": NOON} for n in (1, 2)]
    flows.run(site, "orders", "views", orders=[{"order_id": "1", "time": NOON}], payments=paid)
    assert site.recsys("query", "gmv", "--json").stdout == '[{"day":"2025-01-01","gmv":0.3}]\n'
    assert site.recsys("query", "GMV").stdout.split() == ["day", "gmv", "2025-01-01", "0.3"]
    assert "try gmv, visitors_by_day" in site.recsys("query", "gvm", check=False).stderr


def test_a_changed_view_fills_itself_from_the_archive_and_its_old_state_goes(site):
    flows.define(site, DAILY + "CREATE VIEW gone AS SELECT count(*) FROM events")
    flows.run(site, "all", events=[click("a"), click("b", action="share")])
    (site.folder / "events.log").unlink()
    flows.define(site, DAILY.replace("GROUP", "WHERE action = 'share' GROUP"))
    assert "not been filled" in flows.result(site, "daily").warnings[0]
    site.set(events=None)
    flows.run(site, "views")
    assert flows.result(site, "daily").warnings == []
    assert flows.rows(site, "daily") == [(date(2025, 1, 1), 1, 1)]
    assert len({key.split(b":")[2] for key in site.redis.keys("recsys:*:view-*")}) == 1


def test_late_events_land_in_their_period_and_results_outlive_working_state(site):
    flows.define(site, DAILY)
    flows.run(site, "views", events=[click("a"), click("b", 5 * DAY), click("c"), click("a")])
    assert flows.rows(site, "daily")[0] == (date(2025, 1, 1), 3, 2)
    flows.run(site, "views", events=[click("b", 30 * DAY)] * QUORUM)
    assert len(flows.state_keys(site)) == 1
    flows.run(site, "views", events=[click("a"), click("d", -400 * DAY)])
    assert flows.rows(site, "daily")[:2] == [(date(2023, 11, 28), 1, 1), (date(2025, 1, 1), 4, 2)]
    assert "not in the distinct counts" in flows.result(site, "daily").warnings[0]


def test_a_day_starts_at_midnight_in_the_sites_zone(site):
    site.set(timezone="Pacific/Auckland")
    flows.define(
        site, "CREATE VIEW v AS SELECT date_trunc('day', time), min(time) FROM events GROUP BY 1"
    )
    flows.run(site, "views", events=[click("a")])
    assert flows.rows(site, "v") == [(datetime(2025, 1, 2), datetime(2025, 1, 2, 1))]


def test_an_expression_that_fails_for_one_row_is_null_there(site):
    flows.define(site, "CREATE VIEW v AS SELECT sum(user::INT), count(*) FROM events")
    flows.run(site, "views", events=[click("1"), click("one"), click("2")])
    assert flows.rows(site, "v") == [(3, 3)]


def test_sketches_count_in_sql_and_follow_a_click_that_moves_a_row(site):
    counts = "approx_count_distinct(user), bloom_count_distinct(user)"
    flows.define(
        site,
        f"""CREATE VIEW e AS SELECT {counts} FROM events;
        CREATE VIEW a AS SELECT {counts} FROM attributions WHERE NOT clicked""",
    )
    flows.run(site, "all", events=[click(user, action="exposure") for user in "abc"])
    flows.run(site, "all", events=[click("a", 1)])
    assert (flows.rows(site, "e"), flows.rows(site, "a")) == ([(3, 3)], [(2, 2)])


def test_the_manuals_example_of_a_users_own_dataflow(site):
    code, reading = blocks("docs/analytics.md", "python")
    assert len(code.splitlines()) < 25
    (site.folder / "shares.py").write_text(code)
    site.append("recsys.toml", ["[dimensions.articles]", 'source = "articles.csv"'])
    site.append("articles.csv", ["id,author", "a,ann"])
    shares = [click(user, action="share", id=name) for user, name in ("x1", "x1", "x2", "y3")]
    flows.add(site, events=[*shares, click("z")])
    for _ in range(2):
        site.run_flow("shares:flow")
    program = site.spawn([sys.executable, "-c", reading])
    program.wait(60)
    assert "'author': 'ann', 'shares': 3, 'people': 2" in program.output
