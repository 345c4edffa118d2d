"""No model that learned from an undone import is live, or can become so."""

import numpy as np
import pytest

from recsys.errors import InputError
from recsys.importing.ledger import open_ledger
from recsys.importing.undo import retract
from recsys.maintenance import undo
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings import load
from recsys.training import train, versions
from tests.importing.imported import Folder


@pytest.fixture
def imported(site, monkeypatch):
    """Import 1 is right, and import 2 has the item `wrong`."""
    monkeypatch.setattr(undo, "rebuild", lambda _: None)
    monkeypatch.setattr(undo, "SERVERS_SECONDS", 0)
    folder = Folder(site.folder)
    folder.settings = load()
    for name, items in (("right", "abc"), ("wrong", ["wrong"])):
        rows = [f"u{n},{item},{10**9 + n}" for n in range(5) for item in items]
        folder.import_events("\n".join(["user,item,time", *rows]), f"{name}.csv")


def publish(kind):
    vectors = Vectors(["a", "wrong"], np.eye(2, dtype=np.float32))
    return versions.publish(load(), Model(Info(kind), vectors, vectors)).version


def stored():
    return [each.info.version for each in versions.versions(load())[1]]


def test_a_rollback_passes_over_the_versions_that_learned_from_it(imported):
    vectors, *_ = publish("imported"), publish("als"), publish("als")
    assert undo.undo_import(load(), 2).model == "retrained"
    assert "wrong" not in versions.live(load()).items.ids
    assert len(stored()) == 2
    assert versions.rollback(load()).version == vectors


def test_they_go_also_when_another_model_is_live(imported):
    _, vectors = publish("als"), publish("imported")
    assert undo.undo_import(load(), 2).model is None
    assert stored() == [vectors]


def test_a_training_that_fails_is_reported_and_withdraws_nothing(imported, site):
    live = publish("als")
    site.set(training_regularization=1e6)
    with pytest.raises(InputError, match=r"lower the regularization.*undo the import again"):
        undo.undo_import(load(), 2)
    assert versions.versions(load())[0] == live


def test_a_training_that_an_undo_overtakes_starts_again(imported, monkeypatch):
    def undo_meanwhile(settings):
        with open_ledger(settings) as ledger:
            retract(settings, ledger, ledger.imports()[1])

    monkeypatch.setattr(train, "_live", undo_meanwhile)  # Called once the events have been read.
    train.train(load())
    assert sorted(versions.live(load()).items.ids) == ["a", "b", "c"]
