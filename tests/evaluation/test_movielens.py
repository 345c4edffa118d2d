import csv

import pytest


@pytest.mark.slow
def test_real_films_from_import_to_lists(site, real_data):
    folder = real_data / "ml-latest-small"
    site.recsys("import", "events", folder / "ratings.csv")
    site.recsys("import", "items", folder / "movies.csv")
    site.recsys("train")
    with (folder / "ratings.csv").open() as ratings, (folder / "movies.csv").open() as movies:
        rated = {row["movieId"] for row in csv.DictReader(ratings) if row["userId"] == "1"}
        titles = {row["movieId"]: row["title"].strip() for row in csv.DictReader(movies)}
    picks = site.json("recommend", 1)["items"]
    assert len({pick["id"] for pick in picks} - rated) == 10
    assert [pick["title"] for pick in picks] == [titles[pick["id"]] for pick in picks]
    assert "Toy Story 2 (1999)" in site.recsys("similar", 1, "-n", 5).stdout
