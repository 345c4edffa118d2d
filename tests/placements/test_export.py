"""`recsys export --placement`."""

import csv

import pytest

from recsys.errors import InputError
from recsys.events.items import Item
from recsys.export.placement_lists import export_placement
from recsys.serve.pins import Pin
from recsys.settings import load
from tests.support.databases import execute
from tests.support.shop import LONG_AGO, Shop

SETTINGS = """
[placements.email]
list = "new"
n = 2
filter = "price < $most"
var.most = 100
fields = ["price", "url", "sizes", "rank"]
"""


@pytest.fixture
def shop(site):
    (site.folder / "recsys.toml").write_text(SETTINGS)
    with Shop(load()) as shop:
        shop.edit(
            [
                Item("dear", LONG_AGO, properties={"price": 500}),
                Item("hat", LONG_AGO - 1, title="=1+1", properties={"price": 2.5, "url": "@x"}),
                Item("cap", LONG_AGO - 2, title="Cap", properties={"price": 3, "sizes": ("S",)}),
                Item("tie", LONG_AGO - 3, properties={"price": 4, "rank": 7}),
            ]
        )
        shop.click("ann", "hat")
        shop.recommender().set_pins("email", [Pin("tie", 1)])
        yield shop


def test_a_spreadsheet_gets_each_users_list_with_titles_and_fields_as_text(shop, site):
    site.append("users.txt", ["ann", "+bob", "ann"])
    done = site.recsys("export", "out.csv", "--placement", "email", "--users", "users.txt")
    assert "No history is known for 1 of them" in done.stdout
    with (site.folder / "out.csv").open() as file:
        rows = [row[:3] + row[4:] for row in csv.reader(file)]
    assert rows == [
        ["user_id", "item_id", "rank", "title", "price", "url", "sizes", "properties.rank"],
        ["ann", "tie", "1", "", "4.0", "", "", "7"],
        ["ann", "cap", "2", "Cap", "3.0", "", "[S]", ""],
        ["'+bob", "tie", "1", "", "4.0", "", "", "7"],
        ["'+bob", "hat", "2", "'=1+1", "2.5", "'@x", "", ""],
    ]


def test_a_database_gets_the_lists_of_all_who_have_acted(shop, site, database):
    site.set(events=site.append("events.log", [{"user": "ann", "item": "hat", "time": LONG_AGO}]))
    for _ in range(2):
        assert export_placement(load(), database, "email", var={"most": 3.5}).users == 1
    query = "SELECT user_id, item_id, title, price, url, sizes FROM recommendations"
    assert execute(database, query) == [("ann", "cap", "Cap", 3, None, '["S"]')]
    execute(database, "ALTER TABLE recommendations DROP COLUMN url")
    with pytest.raises(InputError, match="lacks the columns url"):
        export_placement(load(), database, "email")


def test_nobody_can_write_to_a_guest_so_guests_get_no_list(shop, site):
    users = ["ann", "order:1001", "session:7", "guest-0a1b"]
    events = [{"user": user, "item": "hat", "time": LONG_AGO} for user in users]
    site.set(events=site.append("events.log", events))
    export_placement(load(), str(site.folder / "out.csv"), "email")
    with (site.folder / "out.csv").open() as file:
        assert {row["user_id"] for row in csv.DictReader(file)} == {"ann"}
