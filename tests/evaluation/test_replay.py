from itertools import pairwise

import pytest
from msgspec import structs

from recsys.demo import generate
from recsys.evaluation.action_log import ActionLog
from recsys.evaluation.replay import Replay
from recsys.evaluation.tune import fit_until
from recsys.settings import load
from recsys.settings.ranking import Ranking
from recsys.settings.training import Training
from recsys.training import versions
from tests.evaluation.planted import table
from tests.support.shop import Shop, ids

NEWS = generate.News(1, readers=600, articles=1500)
START = 2500
#: A brand-new item's place depends on the wall clock.
RANKING = {"new_share": 0}


@pytest.fixture(scope="module")
def events():
    return list(generate.events(NEWS, 4000, exposures=False))


def replayed(events, trials=None):
    log = ActionLog(table(events), NEWS.items)
    model = fit_until(log, Training(rank=8), START, None)
    trials = trials or log.trials(START, len(log), 120, 0)
    replay, lists = Replay(log, model), []
    for trial in trials:
        replay.advance(trial.time)
        lists.append(replay.recommend(trial, Ranking(**RANKING)))
    return model, trials, lists


def test_later_events_cannot_change_an_earlier_list(events):
    _, trials, lists = replayed(events)
    moment = trials[60].time
    altered = [
        e if e.time < moment else structs.replace(e, item=trials[60].items[0]) for e in events
    ]
    log = ActionLog(table(altered))
    again = [trial for trial in log.trials(START, len(log), 120, 0) if trial.time <= moment]
    assert [t.user.actions for t in again] == [t.user.actions for t in trials[:61]]
    _, _, changed = replayed(altered, trials)
    assert changed[:61] == lists[:61]
    assert changed[61:] != lists[61:]


def test_a_replay_that_starts_from_a_checkpoint_gives_the_same_lists(events, monkeypatch):
    _, trials, lists = replayed(events)
    published = sum(item.published < trials[0].time for item in NEWS.items)
    monkeypatch.setattr("recsys.evaluation.replay.MANY_ITEMS", published - 5)
    assert published > 20
    assert replayed(events, trials)[2] == lists


def test_a_replay_and_the_live_path_give_the_same_lists(site, events):
    model, trials, lists = replayed(events)
    assert len({tuple(each) for each in lists}) > 50
    items = sorted(NEWS.items, key=lambda item: item.published)
    with Shop(load()) as shop:
        versions.publish(shop.settings, model)
        following = shop.recommender()
        moments = pairwise([0, *(trial.time for trial in trials)])
        for (since, until), trial, expected in zip(moments, trials, lists, strict=True):
            shop.edit([item for item in items if since <= item.published < until])
            shop.send([event for event in events if since <= event.time < until])
            assert ids(following.recommend(trial.user.id, ranking=RANKING)) == expected
        assert ids(shop.recommender().recommend(trial.user.id, ranking=RANKING)) == expected
