"""`among`, `seen`, `distinct`, `fill` and `fields`, and what `explain` says of them."""

import duckdb
import pytest

from recsys.errors import InputError
from recsys.events.items import Item
from tests.support.shop import ids, soon


@pytest.fixture(autouse=True)
def stock(shop):
    """A is the most popular, and then B. Nobody has acted on D or E."""
    for id, price, family in zip(
        "ABCDE", (1, 2, 3, 4, 5), ("x", "x", "y", None, None), strict=True
    ):
        shop.put(id, title=id.lower(), properties={"price": price, "family": family})
    shop.crowd(A=30, B=20, C=10)


def test_a_change_of_price_holds_in_the_next_request(shop, recommender):
    for price in [9, 1] * 25:  # Often enough for the filter to be cached.
        shop.put("A", properties={"price": price})
        page = recommender.recommend("u", filter="price < 3")
        assert ids(page) == (["A", "B"] if price == 1 else ["B"])


def test_among_gives_back_every_eligible_item(shop, recommender):
    shop.click("u", "C")
    shop.put("B", hidden=True)
    among = ["unheard", "D", "C", "B", "A", "A"]
    for page in recommender.recommend("new", among=among), recommender.hot("default", among=among):
        assert ids(page)[:2] == ["A", "C"]
    assert sorted(ids(recommender.recommend("u", among=among))) == ["A", "C", "D", "unheard"]
    assert ids(recommender.recommend("u", among=among, seen="hide")) == ["A", "D", "unheard"]
    assert ids(recommender.recommend("u", among=among, filter="price > 1")) == ["C", "D"]
    assert ids(recommender.recommend("u", among=among, filter="id > 'D'")) == ["unheard"]
    assert ids(recommender.recommend("u", among=[])) == []
    assert "unheard" not in ids(recommender.recommend("other"))
    first = recommender.recommend("u", 3, among=among)
    second = recommender.recommend("u", 3, among=among, cursor=first.cursor)
    assert (ids(second), second.cursor) == (["unheard"], None)
    with pytest.raises(InputError, match="at most 1000"):
        recommender.recommend("u", among=range(1001))


def test_a_disliked_item_never_comes_back(shop, recommender):
    shop.click("u", "A", "B", "C")
    shop.click("u", "A", "B", action="not_interested")
    shop.click("u", "A")
    shop.click("u", "B", action="purchase")
    assert set(ids(recommender.recommend("u"))) == {"D", "E"}
    assert set(ids(recommender.recommend("u", seen="only"))) == {"B", "C"}
    assert set(ids(recommender.recommend("u", seen="allow"))) == set("BCDE")
    assert set(ids(recommender.recommend("u", among=["A", "B"]))) == {"B"}
    assert "A" not in ids(recommender.similar("A", seen="allow"))


def test_distinct_holds_over_pages_and_spares_items_without_a_value(recommender):
    first = recommender.recommend("u", 1, distinct="family")
    rest = recommender.recommend("u", distinct="family", cursor=first.cursor)
    assert (ids(first), ids(rest), rest.cursor) == (["A"], ["C", "E", "D"], None)
    with pytest.raises(InputError, match="`colour` is a property that no item has"):
        recommender.recommend("u", distinct="colour")


def test_distinct_finds_variety_under_thousands_of_variants(shop, recommender):
    shop.edit([Item(f"v{n}", soon(-n), "Sock") for n in range(2500)])
    shop.crowd(**{f"v{n}": 1 for n in range(2500)})
    for page in (
        recommender.recommend("u", distinct="title"),
        recommender.new("default", distinct="title"),
    ):
        assert sorted(item.title for item in page.items) == ["Sock", *"abcde"]


def test_without_fill_a_short_list_stays_short(recommender):
    assert ids(recommender.recommend("u")) == ["A", "B", "C", "E", "D"]
    assert ids(recommender.recommend("u", fill=False)) == ["A", "B", "C"]
    assert ids(recommender.similar("unheard", fill=False)) == []


def test_explain_names_what_removed_an_item(shop, recommender):
    def removed(**options):
        page = recommender.recommend("u", explain=True, **options)
        return {each.id: each.term or each.reason for each in page.removed}

    assert removed(filter="price > 1 AND family = 'x'", among=list("ABC")) == {
        "A": "price > 1",
        "C": "family = 'x'",
    }
    assert removed(distinct="family") == {"B": "distinct"}
    shop.click("u", "A", action="thumbs_down")
    shop.click("u", "C", "D", "E")
    assert removed(seen="only") == {"A": "disliked", "B": "not_seen"}


def test_a_page_is_a_table_with_a_column_for_each_field(recommender):
    page = recommender.recommend("u", among=["D", "A"], fields=["price", "family"])
    assert page.items[1].properties == {"price": 4, "family": None}
    table = duckdb.from_arrow(page).select("id, title, price, family")
    assert table.fetchall() == [("A", "a", 1, "x"), ("D", "d", 4, None)]
