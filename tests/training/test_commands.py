"""`recsys train` and `recsys models`, as a user runs them."""

import pytest

from recsys.algorithms.fit import fit
from recsys.maintenance.erase import erase
from recsys.settings import load
from recsys.store import connect
from recsys.training import versions
from tests.training import planted


def test_train_list_and_roll_back(small_site):
    site = small_site
    assert site.json("models") == []
    first = site.json("train", "--model", "als-explicit", "--rank", 6, "--seed", 3)
    assert first["parameters"] == {"rank": 6, "iterations": 10, "regularization": 0.1, "seed": 3}
    second = site.json("train", "--model", "tags")
    listed = [(each["version"], each["kind"], each["live"]) for each in site.json("models")]
    assert listed == [(second["version"], "tags", True), (first["version"], "als-explicit", False)]
    assert first["version"] in site.recsys("models", "rollback").stdout
    assert f"{first['version']}  live" in site.recsys("models").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "recsys import events"),
        (["train", "--rank", 0], "--rank"),
        (["train", "--model", "tags", "--engine", "spark"], "not tags"),
        (["models", "rollback", "../.."], "there is no model"),
        (["export", "lists.csv"], "run `recsys train` first"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(site, arguments, message):
    result = site.recsys(*arguments, check=False)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_a_user_erased_during_training_is_not_published(small_site):
    settings = load()
    model = fit(planted.interactions(planted.rows(bad=2)), settings.training)
    with connect(settings) as store:
        erase(settings, store, "u7")
    versions.publish(settings, model)
    assert set(model.users.ids) - set(versions.live(settings).users.ids) == {"u7"}
