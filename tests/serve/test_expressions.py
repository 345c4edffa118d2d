"""Filters against DuckDB: the expressions themselves, then every list."""

import random
import time

import numpy as np
import pytest

from recsys.errors import InputError
from recsys.events.columns import Events
from recsys.events.items import Item, merge_edits
from recsys.events.records import Event
from recsys.serve import allowed
from recsys.serve.context import RequestContext
from recsys.serve.history import user_history
from recsys.serve.request import Request
from recsys.serve.state import scope
from recsys.serve.state.ranking_state import RankingState
from recsys.settings.ranking import Ranking
from recsys.store import popular
from recsys.store.profiles import Action
from tests.support.filters import TEXTS, Oracle, random_edit, random_filter, random_number
from tests.support.shop import ids

NOW = 1_700_000_000
NOBODY = user_history("", ())


def context_of(state, user=NOBODY, now=NOW, **options):
    return RequestContext(state, user, Request(**options), Ranking(), now)


def passing(state, filter, **options):
    rows = context_of(state, filter=filter, **options).allowed_rows()
    return {state.items.ids[row] for row in rows}


@pytest.fixture(params=["listed", "by candidate", "cached"])
def any_form(request, monkeypatch):
    """Each of the ways in which a large catalogue is filtered."""
    if request.param == "by candidate":
        monkeypatch.setattr(allowed, "_FEW_ROWS", 0)
    monkeypatch.setattr(scope, "_USES", 1 if request.param == "cached" else 10**9)
    monkeypatch.setattr(scope, "_FLIPPED", 6)


def test_a_filter_selects_what_duckdb_selects_as_items_change(any_form):
    draw, state, edits = random.Random(1), RankingState(), []
    filters = [random_filter(draw) for _ in range(120)]
    for step in range(3):
        edits += [random_edit(draw, NOW, whole=not step) for _ in range(20 if step else 80)]
        items = list(merge_edits(edits).values())
        state.edit(items)
        oracle = Oracle(items, NOW)
        for filter, var in filters:
            assert passing(state, filter, var=var) == oracle.select(filter, var), (filter, var)


def test_a_number_is_what_duckdb_computes():
    draw, state = random.Random(2), RankingState()
    items = list(merge_edits(random_edit(draw, NOW, whole=True) for _ in range(60)).values())
    state.edit(items)
    oracle, rows = Oracle(items, NOW), state.items.find([item.id for item in items])
    for _ in range(100):
        expression = random_number(draw, 2)
        expected = oracle.values(expression)
        np.testing.assert_allclose(context_of(state).numbers(expression, rows), expected)


def test_every_list_is_full_of_what_duckdb_selects(shop, recommender, any_form):
    draw, now = random.Random(3), time.time()
    edits = [random_edit(draw, now, whole=True, channels=("c",)) for _ in range(120)]
    shop.edit(edits)
    known = sorted({edit.id for edit in edits})
    acted = set(draw.sample(known, 40))
    clicks = [(f"u{draw.randrange(30)}", id) for id in sorted(acted) * 3]
    events = [Event(user, id, now - at, channel="c") for at, (user, id) in enumerate(clicks)]
    shop.send(events)
    popular.add(shop.settings.zone, additions := popular.Additions(), Events(events))
    shop.apply(popular.writes(additions))
    vectors = {id: [draw.random(), draw.random() - 0.5] for id in known[10:]}
    shop.publish(vectors, recommender=recommender)
    seen, everything = {id for user, id in clicks if user == "u1"}, set(known)
    among = draw.sample(known, 30)
    lists = {
        "recommend": (lambda **o: recommender.recommend("u1", **o), everything - seen),
        "again": (lambda **o: recommender.recommend("u1", seen="only", **o), seen),
        "among": (lambda **o: recommender.recommend("u1", among=among, **o), set(among)),
        "embedding": (
            lambda **o: recommender.recommend("u1", source="embedding", fill=False, **o),
            vectors.keys() - seen,
        ),
        "similar": (lambda **o: recommender.similar(known[20], **o), everything - {known[20]}),
        "together": (lambda **o: recommender.together(known[:2], **o), set(known[2:])),
        "hot": (lambda **o: recommender.hot("c", **o), acted),
        "trending": (lambda **o: recommender.trending("c", **o), acted),
        "popular": (lambda **o: recommender.popular(**o), acted),
        "new": (lambda **o: recommender.new("c", **o), everything),
    }
    filters = [random_filter(draw) for _ in range(20)]
    for _ in range(2):
        oracle = Oracle(merge_edits(edits).values(), now)
        for filter, var in filters:
            selected = oracle.select(filter, var)
            for name, (call, pool) in lists.items():
                page = call(n=5, filter=filter, var=var)
                assert set(ids(page)) <= selected & pool, (name, filter, var)
                assert len(set(ids(page))) == min(5, len(selected & pool)), (name, filter, var)
                assert not page.degraded
                if name in ("embedding", "hot", "trending", "popular", "new"):
                    scores = [each.score for each in call(n=200).items if each.id in selected]
                    assert [each.score for each in page.items] == scores[:5], (name, filter, var)
        changes = [random_edit(draw, now + 1) for _ in range(30)]
        shop.edit(changes := [edit for edit in changes if edit.id in everything])
        edits += changes


@pytest.fixture
def state():
    state = RankingState()
    state.edit(
        [
            Item(f"i{at}", 0, properties={"name": text, "price": at, "countries": ("DE",)})
            for at, text in enumerate(TEXTS)
        ]
    )
    return state


def test_hostile_text_stays_a_value(state):
    for at, text in enumerate(TEXTS):
        assert passing(state, "name = $x", var={"x": text}) == {f"i{at}"}
    with pytest.raises(InputError, match="must be a number"):
        passing(state, "price < $x", var={"x": "1 OR true"})


@pytest.mark.parametrize(
    ("filter", "message"),
    [
        ("price < 5 AND colour = 'red'", "character 15: `colour` is a property that no item has"),
        ("price < 5 AND", "character 11: cannot parse `AND`"),
        ('name = "red"', "single quotes"),
        ("name = 'red", "still open"),
        ("name < 5", "character 8: `5` is a number, where text is needed"),
        ("price < $max", "give it as var.max"),
        ("name = $item.brand", "no item has"),
        ("read_text('notes.txt') = name", "character 10: the only functions"),
        ("id IN (SELECT id FROM other)", "character 8: `SELECT`"),
        ("id IN (FROM other)", "`FROM`"),
        ("other.price = 1", "is not something"),
        ("true; DROP TABLE items", "character 5: `;`"),
        ("name LIKE 'a%'", "is not something"),
        ("current_user = name", "character 1|is not something"),
        ("name::int = 1", "`::`"),
        ("price = ?", "`\\?`"),
        ("-- nothing", "no expression"),
        ("published > now() - INTERVAL 1 MONTH", "days or weeks"),
        ("(" * 500 + "price" + ")" * 500, "nested"),
        ("NOT " * 1900 + "price", "nested|terms|cannot parse"),
        ("-" + " -" * 1900 + "price", "nested|terms|cannot parse"),
        ("+".join(["price"] * 1000), "nested|terms"),
        (" OR ".join(["price = 1"] * 200), "more than 200 terms"),
        ("(" * 15 + "price" + " = 1)" * 15, "terms"),
        ("x" * 8001, "longer than 8,000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_filter_is_refused_with_its_place(state, filter, message):
    with pytest.raises(InputError, match=message):
        passing(state, filter)


def test_any_jumble_of_words_is_answered_or_refused(state):
    words = "price name countries $x $item . $user ( ) ( ) , 1 'a' NULL true AND OR NOT IN IS "
    words += "BETWEEN DISTINCT FROM CASE WHEN THEN ELSE END now() coalesce INTERVAL DAY DATE "
    words += "published = < + - * / % $ IF ANY AT 1e999 0x1 '' e'a'"
    draw, answered = random.Random(4), 0
    for _ in range(4000):
        filter = " ".join(draw.choices(words.split(), k=draw.randint(1, 6)))
        try:
            passing(state, filter, var={"x": "1"})
            answered += 1
        except InputError:
            pass
        except Exception as error:
            raise AssertionError(filter) from error
    assert answered > 50


def test_a_property_has_the_type_of_most_items(any_form):
    state = RankingState()

    def put(**sizes):
        state.edit([Item(id, 0, properties=size and {"size": size}) for id, size in sizes.items()])

    put(a=42, b=43, c="42")
    assert passing(state, "size = '42'") == {"a"}
    assert passing(state, "size IS NULL") == {"c"}
    put(b="M")
    assert passing(state, "size = '42'") == {"c"}
    put(a=None, b=None, c=None)
    with pytest.raises(InputError, match="no item has"):
        passing(state, "size = '42'")


def test_user_item_and_now_are_the_request_s(state, any_form):
    state.edit([Item("mine", 0, published=NOW - 100, properties={"name": "ann", "price": 1})])
    assert passing(state, "name = $user", user=user_history("ann", ())) == {"mine"}
    assert passing(state, "name = $user") == set()
    assert passing(state, "price = $item.price", user=user_history("", [Action("i1", 0)])) == {
        "mine"
    }
    recent = "price = 1 AND published > now() - INTERVAL 2 MINUTE"
    assert passing(state, recent) == {"mine"}
    assert passing(state, recent, now=NOW + 21) == set()
