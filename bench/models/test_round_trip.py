"""MovieLens from a real database server, through training, and back into it."""

import csv
from collections import defaultdict

from bench.support.meter import metered
from tests.support.databases import (  # noqa: F401
    database,
    execute,
    mariadb,
    mariadb_server,
    postgres,
    postgres_server,
    sqlite,
)

# ruff: noqa: F811


def test_movielens_goes_from_a_database_through_training_and_back(
    site, real_data, database, figures
):
    with (real_data / "ml-latest-small" / "ratings.csv").open() as file:
        ratings = list(csv.DictReader(file))
    execute(
        database, "CREATE TABLE ratings (user_id INT, movie_id INT, rating REAL, timestamp INT)"
    )
    values = ",".join(f"({','.join(row.values())})" for row in ratings)
    execute(database, f"INSERT INTO ratings VALUES {values}")
    row = figures["ml-latest-small from a database and back, seconds"][database.split(":")[0]] = {}
    for command in (
        ["import", "events", database, "--table", "ratings"],
        ["train"],
        ["export", database],
    ):
        with metered() as usage:
            site.recsys(*command)
        row[command[0]] = usage.wall
    seen, lists = defaultdict(set), defaultdict(set)
    for row in ratings:
        seen[row["userId"]].add(row["movieId"])
    for user, item in execute(database, "SELECT user_id, item_id FROM recommendations"):
        lists[user].add(item)
    assert {user: len(items - seen[user]) for user, items in lists.items()} == dict.fromkeys(
        seen, 10
    )
