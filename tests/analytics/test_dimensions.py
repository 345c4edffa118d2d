"""Looking up dimension rows, from files and databases."""

from decimal import Decimal

import pytest

from recsys.analytics.dimensions import sources
from recsys.analytics.sql import views
from recsys.errors import SettingsError
from recsys.settings import load
from tests.analytics import flows
from tests.analytics.flows import NOON
from tests.support.databases import execute

BY_REGION = """CREATE VIEW regions AS SELECT s.region, sum(amount) AS gmv, sum(amount * fee) AS fees
FROM paid_orders p LEFT JOIN sellers s ON p.seller_id = s.id GROUP BY 1;"""


def declare(site, name, source, *lines):
    site.append("recsys.toml", [f"[dimensions.{name}]", f'source = "{source}"', *lines])


def sell(site, *sellers, after=0):
    names = [f"{seller}-{after}" for seller in sellers]
    orders = [
        {"order_id": n, "seller_id": s, "time": NOON + after}
        for n, s in zip(names, sellers, strict=True)
    ]
    payments = [{"order_id": name, "amount": 10, "time": NOON + after} for name in names]
    flows.run(site, "orders", "views", orders=orders, payments=payments)
    return flows.rows(site, "regions")


def test_a_missing_row_drops_nothing_and_a_rebuild_meets_the_rows_that_were_used(site):
    file = site.append("sellers.csv", ["ID;Region;Fee", "1;north;0.5", "2;south;0.25"])
    declare(site, "sellers", "sellers.csv")
    flows.define(site, BY_REGION)
    assert sell(site, "1", "3") == [("north", 10, 5), (None, 10, None)]
    file.write_text("id,region,fee\n1,west,0.1\n3,west,0.1\n")
    before = [("north", 10, 5), ("west", 20, 2), (None, 10, None)]
    assert sell(site, "1", "3", after=60) == before
    assert site.json("verify")["ok"]
    file.write_text("id,region,fee\n1,east,0.9\n")
    site.recsys("rebuild")
    assert flows.rows(site, "regions") == before


def test_a_row_is_taken_back_from_the_group_that_it_went_into(site):
    file = site.append("sellers.csv", ["id,region,fee", "1,north,0.5", "2,south,0.5"])
    declare(site, "sellers", file)
    flows.define(site, BY_REGION)
    sell(site, "1")
    file.write_text("id,region,fee\n1,west,0.5\n2,south,0.5\n")
    flows.run(site, "all", orders=[{"order_id": "1-0", "seller_id": "2", "time": NOON - 1}])
    assert flows.rows(site, "regions") == [("south", 10, 5)]


@pytest.mark.parametrize("on_demand", ["true", "false"])
def test_a_sql_table_is_loaded_whole_or_fetched_on_demand(site, database, on_demand):
    execute(
        database,
        "CREATE TABLE shops (id INTEGER PRIMARY KEY, region VARCHAR(9), fee DECIMAL(3, 2))",
        "INSERT INTO shops VALUES (7, '007', 0.25), (8, NULL, 0.5)",
    )
    declare(site, "sellers", database, 'table = "shops"', f"on_demand = {on_demand}")
    flows.define(site, BY_REGION)
    found = sell(site, "7", "07", "8", "x' OR 1=1 --")
    assert found == [("007", 10, Decimal("2.5")), (None, 30, 5)]


def test_a_running_view_sees_a_changed_file_and_outlasts_a_broken_one(site):
    file = site.append("items.csv", ["item,section", "a,old"])
    declare(site, "items", file, "refresh_seconds = 0")
    flows.define(
        site,
        "CREATE VIEW v AS SELECT section, count(*) FROM events JOIN items USING (item) GROUP BY 1",
    )
    flows.add(site, events=[])
    flow = site.start_flow("views")
    steps = [
        ("a,old", [("old", 1)]),
        ("a,new", [("new", 1), ("old", 1)]),
        ("a,one\na,other", [("new", 2), ("old", 1)]),
    ]
    for second, (lines, right) in enumerate(steps):
        file.with_suffix(".new").write_text(f"item,section\n{lines}\n")
        file.with_suffix(".new").replace(file)
        flows.add(site, events=[{"user": "u", "item": "a", "time": NOON + second}])
        flow.wait_until(lambda right=right: flows.rows(site, "v") == right)
    assert "two rows where item is" in flow.output


def test_dimensions_chain_take_several_keys_and_serve_views_over_views(site):
    declare(site, "slots", site.append("slots.csv", ["channel,item,desk", "c,a,7", "d,a,8"]))
    declare(site, "desks", site.append("desks.csv", ["id,name,floor", "7,home,2", "8,world,3"]))
    flows.define(
        site,
        """CREATE VIEW floors AS SELECT floor + 1, n FROM names JOIN desks USING (name);
        CREATE VIEW names AS SELECT name, count(*) AS n FROM events e
        JOIN slots s ON s.item = lower(e.item) AND e.channel = s.channel JOIN desks d ON d.id = desk
        WHERE floor < 3 GROUP BY 1""",
    )
    flows.run(site, "views", events=[{"user": "u", "item": "A", "channel": c} for c in "ccde"])
    assert flows.rows(site, "floors") == [(3, 2)]


def test_bad_dimensions_are_named(site):
    declare(site, "sellers", "sellers.csv")
    flows.define(site, BY_REGION)
    with pytest.raises(SettingsError, match=r"the dimension sellers: .*sellers\.csv"):
        views.load(load())
    site.append("sellers.csv", ["id,region,fee", "1,north,1", "1,south,1"])
    with pytest.raises(SettingsError, match="two rows where id is"):
        flows.run(site, "views")
    flows.define(site, BY_REGION.replace("= s.id", "= s.id AND fee > 1"))
    with pytest.raises(SettingsError, match="JOIN condition fee > 1"):
        views.load(load())


def test_an_inner_join_gives_the_answer_of_sql(site):
    declare(site, "items", site.append("items.csv", ["item,section", "a,news", "b,"]))
    counts = "SELECT section, count(*) FROM events e"
    flows.define(
        site,
        f"""CREATE VIEW plain AS {counts} JOIN items USING (item) GROUP BY 1;
        CREATE VIEW kept AS {counts} LEFT JOIN items USING (item) GROUP BY 1;
        CREATE VIEW inner_ AS {counts} INNER JOIN items i ON i.item = e.item
        WHERE e.item = 'c' OR e.item = 'b' GROUP BY 1""",
    )
    flows.run(site, "views", events=[{"user": "u", "item": item} for item in "abcc"])
    assert flows.rows(site, "plain") == [("news", 1), (None, 1)]
    assert flows.rows(site, "kept") == [("news", 1), (None, 3)]
    assert flows.rows(site, "inner_") == [(None, 1)]


@pytest.mark.parametrize("option", ["table=shops", "query=SELECT * FROM shops"])
def test_rows_on_demand_come_from_the_table_or_query_that_the_url_names(site, database, option):
    execute(database, "CREATE TABLE shops (id INTEGER)", "INSERT INTO shops VALUES (7), (8)")
    declare(site, "sellers", f"{database}?{option}", "on_demand = true")
    assert sources.fetched("sellers", load(), "id", [8]).to_pylist() == [{"id": 8}]
