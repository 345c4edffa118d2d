"""Item properties in SQL views."""

from recsys.events.items import Item
from recsys.logs.producers import OwnLogProducer
from tests.analytics import flows
from tests.analytics.flows import NOON

VIEWS = """CREATE VIEW brands AS SELECT i.brand, count(*) AS clicks, sum(i.price) AS worth
FROM events e LEFT JOIN items i ON e.item = i.id GROUP BY 1;
CREATE VIEW stock AS SELECT id, title, sku, price FROM items WHERE in_stock ORDER BY id;"""


def test_a_view_meets_an_item_s_properties_as_they_were_at_the_event(site):
    def click(*items, after):
        events = [{"user": "u", "item": item, "time": NOON + after} for item in items]
        flows.run(site, "views", events=events)
        return flows.rows(site, "brands")

    edit = OwnLogProducer(site.home, "articles").append
    hat = {"Brand": "Acme", "price": 10, "in_stock": True, "sku": "7", "sizes": ("M",)}
    edit([Item("hat", 5, "Hat", properties=hat), Item("mug", 5, properties={"price": 2.5})])
    edit([Item("cap", 5, properties={"Brand": "Acme", "price": "ask", "in_stock": False})])
    flows.define(site, VIEWS)
    assert click("hat", "mug", "cap", "new", after=0) == [("Acme", 2, 10), (None, 2, 2.5)]
    edit([Item("hat", 9, properties={"price": 20}), Item("hat", 7, properties={"price": 99})])
    edit([Item("new", 9, properties={"Brand": "Zed"})])
    expected = [("Acme", 3, 30), ("Zed", 1, None), (None, 2, 2.5)]
    assert click("hat", "new", after=60) == expected
    assert flows.rows(site, "stock") == [("hat", "Hat", "7", 20)]
    site.recsys("rebuild")
    assert flows.rows(site, "brands") == expected
