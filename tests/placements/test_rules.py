"""Placements in-process: saved requests, boost, pins, max_shows and experiments' overrides."""

import math
import time
from random import Random

import pytest

from recsys import Recommender
from recsys.errors import InputError, SettingsError
from recsys.events.columns import Events
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.serve.pins import Pin, Pins
from recsys.settings import load
from recsys.store import popular, shows
from tests.support.shop import LONG_AGO, Shop, ids

KINDS = ["recommendations", "together", "similar", "popular", "hot", "trending", "new"]
ITEMS = [f"i{number}" for number in range(30)]


@pytest.fixture
def open_shop(site, request):
    """Item `iN` costs N, is in stock unless N ends in 9, and has 60 - 2N users."""

    def open_shop(toml):
        (site.folder / "recsys.toml").write_text(toml)
        shop = Shop(load())
        request.addfinalizer(shop.close)
        facts = [{"price": n, "in_stock": n % 10 != 9, "family": n // 2} for n in range(30)]
        shop.edit([Item(f"i{n}", LONG_AGO - n, properties=facts[n]) for n in range(30)])
        now = time.time() - 100
        clicks = [Event(f"{n}-{k}", f"i{n}", now) for n in range(30) for k in range(60 - 2 * n)]
        shop.send(clicks)
        popular.add(shop.settings.zone, counts := popular.Additions(), Events(clicks))
        shop.apply(popular.writes(counts))
        return shop, shop.recommender()

    return open_shop


def reasons(page):
    return {each.id: each.reason for each in page.removed}


def pages(recommender, name, **options):
    found, cursor = [], None
    while cursor or not found:
        page = recommender.placement(name, cursor=cursor, **options)
        found, cursor = [*found, ids(page)], page.cursor
    return found


def test_every_kind_of_list_is_the_plain_list_and_takes_a_boost_and_pins(open_shop):
    saved = 'n = 4\nfilter = "in_stock AND price > $least"\nfields = ["price"]\nvar.least = 1'
    boost = 'boost = "CASE WHEN price = 20 THEN 1e6 END"'
    shop, recommender = open_shop(
        "".join(
            f'[placements.{name}]\nlist = "{kind}"\n{saved}\n{more}\n'
            for kind in KINDS
            for name, more in ((kind, ""), (f"{kind}-boosted", boost))
        )
    )
    shop.click("u", "i3")
    options = {"filter": "in_stock AND price > 1", "exclude": ["i2", "i3"], "fields": ["price"]}
    plain = {
        "recommendations": recommender.recommend("u", 4, **options),
        "together": recommender.together(["i2"], 4, user="u", **options),
        "similar": recommender.similar("i2", 4, **options),
        "popular": recommender.popular(4, **options),
    } | {kind: getattr(recommender, kind)("default", 4, **options) for kind in KINDS[4:]}
    for kind, expected in plain.items():
        asked = {"user": "u", "items": ["i2"]}
        page = recommender.placement(kind, **asked)
        assert ids(page) == ids(expected) and len(page.items) == 4, kind
        assert all(item.properties == {"price": int(item.id[1:])} for item in page.items)

        recommender.set_pins(f"{kind}-boosted", [Pin("i25", 2), Pin("i29", 1), Pin("i3", 3)])
        page = recommender.placement(f"{kind}-boosted", explain=True, **asked)
        assert ids(page) == ["i20", "i25", *ids(expected)[:2]], kind
        assert page.items[0].why["boost"] == pytest.approx(math.log(1e6), abs=1e-3)
        assert page.items[1].source == "pin"
        named = {"i29": "filter", "i3": "seen", ids(expected)[2]: "boost"}
        named[ids(expected)[3]] = "pin"
        assert reasons(page).items() >= named.items(), kind


def test_a_boost_multiplies_counts_and_adds_its_logarithm_to_the_blend(open_shop):
    boost = 'n = 30\nboost = "CASE WHEN price > 9 THEN price / 8 WHEN price = 0 THEN 0 END"'
    _, recommender = open_shop(
        f'[placements.a]\nlist = "popular"\n{boost}\n[placements.b]\n{boost}'
    )
    factors = {id: n / 8 if n > 9 else 1 if n else 1e-9 for n, id in enumerate(ITEMS)}
    for name, plain, boosted in (
        ("a", recommender.popular(30), lambda score, factor: score * factor),
        ("b", recommender.recommend("u", 30), lambda score, factor: score + math.log(factor)),
    ):
        expected = {each.id: boosted(each.score, factors[each.id]) for each in plain.items}
        page = recommender.placement(name, user="u")
        assert {each.id: each.score for each in page.items} == pytest.approx(expected, abs=1e-3)
        assert [each.score for each in page.items] == sorted(e.score for e in page.items)[::-1]


def test_pins_stand_at_their_positions_over_all_pages_unless_they_may_not_be_shown(open_shop):
    shop, recommender = open_shop('[placements.home]\nlist = "popular"\nfilter = "in_stock"')
    shop.put("i4", hidden=True)
    random, eligible = Random(0), [id for id in ITEMS if id != "i4" and not id.endswith("9")]
    for _ in range(40):
        count, n = random.randrange(8), random.choice([1, 3, 7, 40])
        places = sorted(random.sample(range(1, 35), count))
        pins = list(map(Pin, random.sample([*ITEMS, "unknown"], count), places))
        recommender.set_pins("home", pins)
        pins = [pin for pin in pins if pin.item in eligible]
        expected = [id for id in eligible if id not in [pin.item for pin in pins]]
        for pin in pins:
            expected.insert(pin.position - 1, pin.item)
        assert pages(recommender, "home", n=n) == [expected[at : at + n] for at in range(0, 26, n)]

    recommender.set_pins("home", [Pin("i1", 2), Pin("i4", 1), Pin("i8", 1, time.time() - 1)])
    page = recommender.placement("home", 3, distinct="family", explain=True)
    assert ids(page) == ["i2", "i1", "i5"]
    assert reasons(page).items() >= {"i0": "distinct", "i4": "hidden"}.items()
    assert shop.recommender().pins("home") == [Pin("i4", 1), Pin("i1", 2)]
    assert Pins(shop.settings).changes()[-1].time == pytest.approx(time.time(), abs=60)
    for wrong in ([Pin("a", 0)], [Pin("a", 1), Pin("b", 1)], [Pin("a", 1), Pin("a", 2)]):
        with pytest.raises(InputError, match="pin"):
            recommender.set_pins("home", wrong)


def test_a_caller_can_narrow_the_saved_filter_but_not_undo_it(open_shop):
    _, recommender = open_shop('[placements.a]\nlist = "popular"\nfilter = "price > 25 -- dear"')
    assert ids(recommender.placement("a", filter="price < 28 OR price = 1")) == ["i26", "i27"]
    with pytest.raises(InputError, match="filter"):
        recommender.placement("a", filter="true) OR (true")
    with pytest.raises(InputError, match="no placement 'b'; the settings have a"):
        recommender.placement("b")


def test_the_command_warns_of_an_unknown_user_or_item(open_shop, site):
    shop, _ = open_shop('[placements.product]\nlist = "similar"')
    shop.click("ann", "i1")
    wrong = site.recsys("placement", "product", "--user", "anne", "--items", "typo").stderr
    assert "No history is known for 'anne'" in wrong and "known to be like 'typo'" in wrong
    assert site.recsys("recommend", "ann").stderr == ""


def test_an_item_shown_too_often_gives_way_until_a_day_has_passed_or_the_user_acts(open_shop, site):
    saved = 'list = "popular"\nn = 3\nmax_shows = 2\nseen = "allow"\n'
    shop, recommender = open_shop(f"[placements.home]\n{saved}[placements.other]\n{saved}")
    now = time.time()

    def show(request, ago, *items):
        shown = {"action": "exposure", "request_id": request, "placement": "home"}
        events = Events([Event("u", item, now - ago, **shown) for item in items])
        shop.apply(shows.writes({"home", "other"}, {"exposure"}, events))

    def home(**options):
        return recommender.placement("home", user="u", **options)

    show("yesterday", 25 * 3600, "i0", "i1", "i2")
    for _ in range(2):
        show("repeated", 50, "i0", "i1", "i2")
    assert ids(home()) == ["i0", "i1", "i2"]
    show("second", 40, "i0", "i2")
    assert ids(home()) == ["i1", "i3", "i4"]
    assert reasons(home(explain=True)) == {"i0": "max_shows", "i2": "max_shows"}
    assert ids(home(filter="price < 4")) == ["i1", "i3", "i0"]
    assert ids(home(filter="price < 4", fill=False)) == ["i1", "i3"]
    for name, user in ("other", "u"), ("home", "someone else"):
        assert ids(recommender.placement(name, user=user)) == ["i0", "i1", "i2"]
    shop.send([Event("u", "i2", now - 30)])
    assert ids(home()) == ["i1", "i2", "i3"]
    recommender.set_pins("home", [Pin("i0", 3)])
    assert ids(home()) == ["i1", "i2", "i0"]
    assert 0 < site.redis.ttl("recsys:shows:u") <= 86400


def test_an_arm_overrides_a_placement_and_only_that_placement_carries_its_name(open_shop):
    _, recommender = open_shop("""
        [placements.cart]
        list = "popular"
        n = 2
        [placements.home]
        [experiments.size.control]
        [experiments.size.dear.placements.cart]
        list = "new"
        n = 3
        filter = "price > 10"
    """)
    found = [recommender.placement("cart", user=user) for user in range(20)]
    assert {(page.variant, *ids(page)) for page in found} == {
        ("size:control", "i0", "i1"),
        ("size:dear", "i11", "i12", "i13"),
    }
    assert recommender.placement("home", user=1).variant is None
    assert recommender.recommend(1).variant is None


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('list = "best"', "best.* `placements.a.list`"),
        ("maxshows = 3", "maxshows.* `placements.a`"),
        ("n = 0", "placements.a: n must be from 1"),
        ("days = 3", 'placements.a: days is only for list = "popular"'),
        ('list = "hot"\nsource = "tags"', "placements.a: .* source"),
        ('list = "popular"\naction = "exposure"', "placements.a: the action exposure"),
        ('filter = "price >"', "placements.a: filter, at character"),
        ('boost = "read_csv(1)"', "placements.a: boost"),
        ("ranking.trendin = 1", "placements.a: .*trendin"),
        ('[placements."a b"]', "'a b' cannot name a placement"),
        ("[experiments.x.a]\n[experiments.x.b.placements.c]", "x.b: there is no placement 'c'"),
        ('[experiments.x.a]\n[experiments.x.b]\nplacements.a.boost = "("', "x.b.placements.a: bo"),
        (
            "".join(
                f"[experiments.{x}.a]\n[experiments.{x}.b]\nplacements.a.n = 1\n" for x in "xy"
            ),
            "x and y both change placements.a.n",
        ),
    ],
)
def test_a_wrong_placement_is_named_at_the_start(site, toml, message):
    (site.folder / "recsys.toml").write_text(f"[placements.a]\n{toml}")
    with pytest.raises(SettingsError, match=message):
        Recommender().close()


def test_a_placement_can_save_every_field_of_a_request():
    from recsys.serve.request import Request
    from recsys.settings.placements import Placement

    assert {*Request.__struct_fields__} - {*Placement.__struct_fields__} == {"cursor", "explain"}
