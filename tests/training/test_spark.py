"""One Spark session, since it takes seconds to start."""

import numpy as np
import pytest

from recsys.events.records import Event
from recsys.logs.control import ControlLog, Merge, Undo
from recsys.logs.own import OwnLog
from recsys.logs.producers import events_producer
from recsys.settings import load
from recsys.training import versions
from tests.support.maven import require
from tests.training import planted
from tests.training.planted import topic


@pytest.mark.slow
def test_spark_trains_on_the_archive_and_gives_the_same_kind_of_model(small_site):
    pytest.importorskip("pyspark")
    require("java")
    late = 1_800_000_000 - 10**7
    extra = [
        {"user": "erased:x", "item": "i0", "time": late},
        {"user": "shown", "item": "i0", "time": late, "action": "exposure"},
        {"user": "regrets", "item": "i0", "time": late - 1},
        {"user": "regrets", "item": "i0", "time": late, "action": "rate", "value": 1},
        {"user": "guest", "item": "i0", "time": late - 2},
    ]
    small_site.append("events.log", extra)
    events_producer(load()).append([Event("undone", "i0", late)])
    own = OwnLog(small_site.home, "events").partition
    ControlLog(load()).append(Merge("guest", "regrets"), Undo(own, [(0, 1)]))
    small_site.set(archive=f"file://{small_site.folder}/store")  # A URL is an object store.
    info = small_site.json("train", "--engine", "spark", "--rank", 8, "--iterations", 5)
    model, rows = versions.live(load()), planted.rows(bad=2)
    assert (info["scales"], info["metrics"]["pairs"]) == ({"rate": 5}, 10 * planted.USERS)
    assert set(model.users.ids) == {row[0] for row in rows}
    for user, stored in zip(model.users.ids, model.users.matrix, strict=True):
        history = [row for row in rows if row[0] == user]
        seen = model.items.find(row[1] for row in history)
        vector = model.fold_in(seen, [planted.strength(model, *row[3:]) for row in history])
        assert np.linalg.norm(vector - stored) < 0.05 * np.linalg.norm(stored)
        found, _ = model.index.search(vector, 3, exclude=seen)
        assert {topic(model.items.ids[row]) for row in found} == {topic(user)}
