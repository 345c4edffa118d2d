"""Importing vectors."""

import numpy as np
import pytest

import recsys
from recsys import settings
from recsys.importing.vectors import import_vectors
from recsys.tables.sources import expand
from recsys.tables.table import ReadOptions
from recsys.training import versions

ITEMS, USERS = {"1": [1, 0], "2": [0, 1]}, {"1": [2, 3], "9": [4, 5]}


def run(*sources, **options):
    found = [source for each in sources for source in expand(str(each))]
    return import_vectors(settings.load(), found, ReadOptions(), **options)


def live():
    model = versions.live(settings.load())
    return [dict(zip(v.ids, v.matrix.tolist(), strict=True)) for v in (model.items, model.users)]


@pytest.fixture
def files(site):
    site.append("emb/item2vecEmb.csv", ["1:1 0", "2:0 1"])
    site.append("emb/userEmb.csv", ["1:2 3", "9:4 5", "idle:0 0"])


@pytest.mark.parametrize("commands", [["emb"], ["emb/i*", "emb/u*"], ["emb/u*", "emb/i*"]])
def test_item_and_user_files_come_together_or_in_either_order(files, commands):
    for command in commands:
        assert not run(command).failed
    assert live() == [ITEMS, USERS]
    assert (run("emb").added, run("emb").model) == (0, None)


def test_files_whose_names_tell_nothing_are_not_mixed(site):
    np.save("a.npy", np.eye(2))
    np.save("b.npy", np.ones((1, 2)))
    assert "--side users" in run("a.npy", "b.npy").sources[0].error
    assert versions.live(settings.load()) is None
    run("a.npy")
    run("b.npy", side="users")
    assert live() == [{"0": [1, 0], "1": [0, 1]}, {"0": [1, 1]}]


def test_an_erased_user_is_cleared_from_waiting_vectors(files):
    run("emb/userEmb.csv")
    recsys.erase("9")
    run("emb/item2vecEmb.csv")
    assert live() == [ITEMS, {"1": [2, 3]}]


@pytest.mark.parametrize("server", ["own_redis", "cluster"])
def test_redis_strings(site, server, request):
    theirs = request.getfixturevalue(server)
    for key, value in {"i2vEmb:1": "1 0", "i2vEmb:2": "0.0 1.0", "i2vEmb:3": "x"}.items():
        theirs.client.set(key, value)
    theirs.client.set("uEmb:1", "2 3")
    theirs.client.hset("uEmb:other", "a", "b")
    assert run(theirs.url).rejected == 1
    assert live() == [ITEMS, {"1": [2, 3]}]
