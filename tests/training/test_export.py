import csv
import sys
import time
from collections import defaultdict

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from recsys.algorithms.fit import fit
from recsys.algorithms.interactions import from_columns
from recsys.errors import InputError, RecsysError
from recsys.export.exporting import export_lists, export_vectors
from recsys.export.to_database import write_database
from recsys.export.top_lists import top_lists
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings import load
from recsys.settings.training import Training
from recsys.training import versions
from tests.support.databases import execute
from tests.training import planted

SELECT = "SELECT user_id, item_id, r.rank, score FROM recommendations r ORDER BY user_id, r.rank"
WITHDRAWN = {"i0", "i1"}


def by_user(rows):
    lists = defaultdict(list)
    for user, item, rank, _ in sorted(rows, key=lambda row: row[2]):
        lists[user].append(item)
        assert rank == len(lists[user])
    return lists


def in_memory(*arguments, **options):
    rows = top_lists(*arguments, **options).to_pydict().values()
    return by_user(zip(*rows, strict=True))


@pytest.fixture
def expected(rated_site):
    """Publishes a model, withdraws two items, and gives the top 10 by float64 brute force."""
    rows = planted.rows()
    model, random = fit(planted.interactions(rows), Training()), np.random.default_rng(0)
    for matrix in model.items.matrix, model.users.matrix:  # Other topics all score about 0: ties.
        matrix += random.normal(0, 0.05, matrix.shape)
    versions.publish(load(), model)
    edits = [{"id": "i0", "hidden": True}, {"id": "i1", "expires": time.time() - 60}]
    rated_site.append("items.log", [*edits, {"id": "i2", "expires": time.time() + 3600}])
    scores, lists = model.users.matrix.astype(float) @ model.items.matrix.astype(float).T, {}
    for user, own in zip(model.users.ids, scores, strict=True):
        barred = WITHDRAWN | {item for who, item, *_ in rows if who == user}
        ranked = (model.items.ids[row] for row in np.argsort(-own))
        lists[user] = [item for item in ranked if item not in barred][:10]
    return lists


def publish_vectors(items, users):
    pair = (Vectors(list(each), np.array(list(each.values()), "f4")) for each in (items, users))
    return versions.publish(load(), Model(Info("imported"), *pair))


def test_files_hold_each_users_best_unseen_items(rated_site, expected):
    for name in ("a.csv", "a.TSV", "a.parquet", "a.jsonl", "a.json", "it's.csv.gz"):
        assert export_lists(load(), name).rows == 10 * planted.USERS
        read = {"a.TSV": duckdb.read_csv, "it's.csv.gz": duckdb.read_csv}.get(name)
        assert (
            by_user((read(name) if read else duckdb.sql(f"FROM '{name}'")).fetchall()) == expected
        )
    assert rated_site.json("export", "a.db", "-n", 3)["rows"] == 3 * planted.USERS
    assert by_user(execute("sqlite:///a.db", SELECT)) == {u: v[:3] for u, v in expected.items()}


def test_a_database_table_is_replaced_and_its_views_stay(expected, database):
    export_lists(load(), database, 20)
    execute(database, "CREATE VIEW everything AS SELECT * FROM recommendations")
    export_lists(load(), database)
    assert by_user(execute(database, "SELECT * FROM everything")) == expected


@pytest.mark.parametrize("deployment", ["own_redis", "cluster"])
def test_redis_gets_a_sorted_set_a_user_for_a_day(expected, request, deployment):
    server = request.getfixturevalue(deployment)
    server.client.zadd("user:u1:recs", {"stale": 99})
    server.client.expire("user:u1:recs", 3600)
    export_lists(load(), server.url)
    for user, items in expected.items():
        assert server.client.zrevrange(f"user:{user}:recs", 0, -1) == [i.encode() for i in items]
    assert 23 * 3600 < server.client.ttl("user:u1:recs") <= 24 * 3600


def test_a_list_that_has_become_empty_is_deleted_from_redis(site):
    publish_vectors({"a": [1]}, {"u": [1]})
    export_lists(load(), site.settings["redis_url"])
    assert site.redis.zrange("user:u:recs", 0, -1) == [b"a"]
    site.set(articles=site.append("items.log", [{"id": "a", "hidden": True}]))
    export_lists(load(), site.settings["redis_url"])
    assert not site.redis.exists("user:u:recs")


def test_vectors_are_exported_as_text_that_gives_them_back_exactly(rated_site, expected):
    redis, model = rated_site.redis, versions.live(load())
    redis.set("i2vEmb:i0", "1 2")
    redis.set("uEmb:u1", "1 2", ex=3600)
    export_vectors(load(), rated_site.settings["redis_url"])
    export_vectors(load(), "out")
    items = model.items.without(WITHDRAWN)
    for prefix, name, vectors in ("i2vEmb", "items", items), ("uEmb", "users", model.users):
        texts = [redis.get(f"{prefix}:{id}").decode() for id in vectors.ids]
        np.testing.assert_array_equal(np.array([t.split(" ") for t in texts], "f4"), vectors.matrix)
        lines = (rated_site.folder / "out" / f"{name}.txt").read_text().splitlines()
        assert lines == [f"{id}:{text}" for id, text in zip(vectors.ids, texts, strict=True)]
    assert redis.ttl("uEmb:u1") > 23 * 3600
    assert not redis.exists("i2vEmb:i0", "i2vEmb:i1")


def test_ids_stay_text_in_a_spreadsheet(site):
    ids = ["=1+1", "+1", "-1+2", "@SUM(A1)", "\t=1", " =1", "-7", "007", 'a,"b"\nc']
    publish_vectors({id: [1, place] for place, id in enumerate(ids)}, {"=cmd": [1, 0]})
    export_lists(load(), "lists.csv")
    with (site.folder / "lists.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["user_id"] for row in rows} == {"'=cmd"}
    assert [row["item_id"] for row in rows] == [f"'{id}" for id in ids[:6]] + ids[6:]


def test_ids_stay_distinct_text_in_a_database(database):
    ids = ["a", "A", "a ", "007", "7", "'); DROP TABLE x; --", "%s", "\\N\t\n", "新闻📰", "x" * 512]
    table = pa.table({"user_id": ids, "item_id": ids, "rank": [1] * 10, "score": [0.5] * 10})
    write_database(f"{database}?table=My Lists", table)
    quote = "`" if database.startswith("mysql") else '"'
    stored = execute(database, f"SELECT * FROM {quote}My Lists{quote}")
    assert sorted(stored) == sorted((id, id, 1, 0.5) for id in ids)


def test_a_mysql_table_without_transactions_is_refused(expected, mariadb):
    columns = "user_id TEXT, item_id TEXT, `rank` INT, score DOUBLE"
    execute(mariadb, f"CREATE TABLE recommendations ({columns}) ENGINE = MyISAM")
    with pytest.raises(InputError, match="ENGINE = InnoDB"):
        export_lists(load(), mariadb)


# Writes one batch of rows, says so, and waits to be killed.
STALLED_EXPORT = """
import sys, time
from recsys import cli
from recsys.export import to_database as module

def stalling(write):
    return lambda *arguments: (write(*arguments), print("stalled", flush=True), time.sleep(60))

module._ROWS_AT_ONCE = 500
module._copy, module._insert = stalling(module._copy), stalling(module._insert)
cli.main()
"""


def test_readers_see_the_old_table_during_an_export_and_after_it_is_killed(
    rated_site, expected, database
):
    export_lists(load(), database)
    export = rated_site.spawn([sys.executable, "-c", STALLED_EXPORT, "export", database, "-n", 5])
    export.wait_until(lambda: "stalled" in export.output, "half an export")
    assert by_user(execute(database, SELECT)) == expected
    export.stop()
    assert by_user(execute(database, SELECT)) == expected
    export_lists(load(), database, 1)
    assert len(execute(database, SELECT)) == planted.USERS


@pytest.mark.parametrize(
    ("destination", "message"),
    [
        ("lists.xlsx", "cannot tell the format"),
        ("missing/lists.csv", "there is no folder"),
        ("ftp://user:secret@127.0.0.1/lists.csv", r"user:\*\*\*@"),
    ],
)
def test_a_bad_destination_is_refused_first(site, destination, message):
    with pytest.raises(RecsysError, match=message):
        export_lists(load(), destination)


def test_users_who_acted_after_training_are_folded_in():
    rows = planted.rows()
    model = fit(planted.interactions(rows), Training())
    later = [(user, f"i{n}", 2e9, "purchase", None) for user in ("new", "u0") for n in (1, 5, 9)]
    later += [("u0", item, 2e9, "dislike", None) for who, item, *_ in rows if who == "u0"]
    lists = in_memory(model, planted.interactions(rows + later[::-1]), 5)
    assert {planted.topic(item) for item in lists["new"] + lists["u0"]} == {1}


def test_short_lists_are_filled_by_popularity_but_never_with_seen_items():
    items = Vectors(["a", "b"], np.array([[1, 0], [0, 1]], "f4"))
    model = Model(Info("imported"), items, Vectors(["zero"], np.zeros((1, 2), "f4")))
    events = from_columns(list("uuuuvw"), list("abcddd"), range(6))
    lists = in_memory(model, events, 3, listed=["e", "gone"], withdrawn={"gone"})
    assert (lists["zero"], lists["u"]) == (["d", "a", "b"], ["e"])


def test_an_export_with_no_rows_empties_its_destination(site, database):
    publish_vectors({"a": [1]}, {"u": [1]})
    export_lists(load(), database)
    site.set(articles=site.append("items.log", [{"id": "a", "hidden": True}]))
    assert export_lists(load(), database).rows == export_lists(load(), "lists.csv").rows == 0
    assert execute(database, SELECT) == []
    assert (site.folder / "lists.csv").read_text() == "user_id,item_id,rank,score\n"


@pytest.mark.parametrize("through", ["folder", "redis"])
def test_exported_vectors_can_be_imported_again(site, through):
    publish_vectors({"a:b": [0.1, 2], "007": [1e-8, -3]}, {"zoë k": [1, 1 / 3]})
    before, place = (
        versions.live(load()),
        site.settings["redis_url"] if through == "redis" else "out",
    )
    export_vectors(load(), place)
    publish_vectors({"other": [1]}, {"other": [1]})
    site.recsys("import", "vectors", place)
    after = versions.live(load())
    for old, new in (before.items, after.items), (before.users, after.users):
        assert sorted(new.ids) == sorted(old.ids)
        np.testing.assert_array_equal(new.matrix[new.find(old.ids)], old.matrix)


def test_an_export_leaves_out_unpublished_items_and_those_expired_at_zero(site):
    publish_vectors({"a": [1], "later": [2], "expired": [3]}, {"u": [1]})
    edits = [{"id": "later", "published": time.time() + 7 * 86400}, {"id": "expired", "expires": 0}]
    site.set(articles=site.append("items.log", edits))
    export_lists(load(), site.settings["redis_url"])
    assert site.redis.zrange("user:u:recs", 0, -1) == [b"a"]
