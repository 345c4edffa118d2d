import msgspec
import pytest
from msgspec import structs

from recsys import progress
from recsys.evaluation import tune
from recsys.evaluation.action_log import ActionLog
from recsys.logs.own import OwnLog
from recsys.serve.blend import Blend
from recsys.settings import load
from recsys.settings.training import Training
from recsys.training import versions
from recsys.training.train import train
from tests.evaluation import planted

SMALL = Training(rank=12, iterations=6)


def tuned(events):
    return tune.tune(ActionLog(planted.table(events)), SMALL)


def test_the_blend_leans_on_what_predicts_each_log(monkeypatch):
    shares = []
    monkeypatch.setattr(progress, "listeners", [lambda _, done: shares.append(done)])
    tastes, chains, fashions = (
        tuned(log(6000)).blend.stored()
        for log in (planted.tastes, planted.chains, planted.fashions)
    )
    assert tastes["arriving.embedding"] > 2 * Blend().stored()["arriving.embedding"]
    assert chains["during.follows_last"] > 2 * tastes["during.follows_last"]
    assert fashions["arriving.popular_5m"] > 2 * tastes["arriving.popular_5m"]
    assert Blend.of(fashions).trending_half_life in ("5m", "30m")
    assert 0 < shares[0] < shares[1] < shares[2] <= max(shares) < 1


@pytest.mark.slow
def test_the_window_is_cut_only_when_old_actions_mislead():
    earlier = [
        event
        for shift in (1, 2, 3)
        for event in planted.tastes(11_000, shift, shift * 10**7, shift)
    ]
    assert tuned([*earlier, *planted.tastes(21_000, start=10**8)]).window < 12_000
    assert tuned(planted.tastes(54_000)).window is None


def test_a_small_log_and_one_without_times_get_the_defaults():
    assert tuned(planted.tastes(500)) == tune.Tuned()
    assert tuned([structs.replace(e, time=1.0) for e in planted.tastes(6000)]) == tune.Tuned()


def test_a_worse_model_is_stored_but_not_published(site):
    settings = structs.replace(load(), training=SMALL)
    OwnLog(settings.home, "events").append(list(map(msgspec.json.encode, planted.tastes(6000))))
    good = train(settings)
    assert Blend.of(good.ranking) != Blend()
    crippled = structs.replace(settings, training=Training(rank=1, iterations=1))
    train(crippled)
    live, stored = versions.versions(settings)
    assert (live, len(stored)) == (good.version, 2)
    assert train(crippled, force=True).version == versions.versions(settings)[0]
    assert train(settings).version == versions.versions(settings)[0]
