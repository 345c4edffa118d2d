"""Every part of the product agrees on what an action means."""

import pytest

from recsys import Recommender
from recsys.errors import SettingsError
from recsys.events.actions import BUILT_IN, MAX_UNKNOWN, vocabulary
from recsys.settings import load
from recsys.training.train import interactions
from tests.support.lists import clicks, scores

NO_LIKES = ("dislike", "not_interested", "thumbs_down", "remove_from_cart", "meh")


def test_exposures_and_dislikes_are_no_likes_anywhere(site):
    site.append("recsys.toml", ["[actions]", "Watch = 2", "meh = -1", '"it\'s shown" = 0'])
    events = clicks("liked", 1, action="watch") + clicks("odd", 2, first=10, action="zoom")
    for action in (*NO_LIKES, "impression", "it's shown"):
        events += clicks(action, 5, action=action)
    report = site.json("import", "events", site.append("events.jsonl", events))

    assert scores(site.redis) == {"liked": 1, "odd": 2}
    with Recommender(load()) as recommender:
        assert {step.id for step in recommender.history("u0").items} == {"liked", *NO_LIKES}
        assert {pick.id for pick in recommender.recommend("new").items} == {"liked", "odd"}
    likes = interactions(load()).likes()
    assert dict(zip([likes.items[code] for code in likes.item], likes.weight, strict=True)) == {
        "liked": 2,
        "odd": 1,
    }
    site.recsys("verify")
    assert report["sources"][0]["unknown_actions"] == {"zoom": 2}
    assert "zoom (2)" in site.recsys("status").stdout


def test_low_ratings_count_in_hot_but_do_not_trend(site):
    rows = [f"a{n},poor,1,{1_700_000_000 + n}" for n in range(7)]
    rows += [f"b{n},great,5,{1_700_000_000 + n}" for n in range(3)]
    site.recsys("import", "events", site.append("r.csv", ["user,item,rating,time", *rows]))
    assert scores(site.redis) == {"poor": 7, "great": 3}
    with Recommender(load()) as recommender:
        assert recommender.recommend("new").items[0].id == "great"


def test_a_new_user_gets_a_list_when_every_rating_is_one(site):
    rows = [f"a{n},{item},1,{1_700_000_000 + n}" for n, item in enumerate("xyyy")]
    site.recsys("import", "events", site.append("r.csv", ["user,item,rating,time", *rows]))
    with Recommender(load()) as recommender:
        assert [pick.id for pick in recommender.recommend("new").items] == ["y", "x"]


def test_unknown_names_are_bounded():
    counts = {}
    BUILT_IN.count_unknown(counts, ["click", *(f"a{n}" for n in range(500)), "a0"])
    assert (len(counts), counts["a0"]) == (MAX_UNKNOWN, 2)


def test_the_order_of_the_setting_does_not_change_the_repr(tmp_path):
    one = load({"RECSYS_ACTIONS_A": "2", "RECSYS_ACTIONS_B": "0"}, tmp_path)
    other = load({"RECSYS_ACTIONS_B": "0.0", "RECSYS_ACTIONS_A": "2"}, tmp_path)
    assert repr(vocabulary(one)) == repr(vocabulary(other)) != repr(BUILT_IN)


def test_the_apis_own_exposures_cannot_become_likes(tmp_path):
    with pytest.raises(SettingsError, match="must be 0"):
        load({"RECSYS_ACTIONS_EXPOSURE": "1"}, tmp_path)
