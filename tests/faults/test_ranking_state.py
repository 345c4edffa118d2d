"""Profiles and trends come through faults equal to a plain reading of the log."""

import json

import pytest

from recsys.demo import generate
from recsys.settings import load
from recsys.store import connect, profiles, trends
from recsys.store.keys import ranking as keys
from tests.faults import faults
from tests.faults.harness import Job, surviving

READERS = 300


def logs(seed, size):
    """Each pair once, so that a lost or doubled batch shows."""
    news = generate.News(seed, readers=READERS, articles=3000)
    pairs = {(e.user, e.item): e.time for e in generate.events(news, size, exposures=False)}
    records = ({"user": user, "item": item, "time": int(at)} for (user, item), at in pairs.items())
    return {"events": [json.dumps(record).encode() for record in records]}


def recount(logs):
    return sorted(tuple(json.loads(line).values()) for line in logs["events"])


def in_profiles(site):
    with connect(load(site.variables())) as store:
        names = {
            name: name.decode().rpartition(":")[2]
            for name in store.scan(keys.profile_name("") + "*")
        }
        stored = {user: profiles.decode(store.client.get(name)) for name, user in names.items()}
    return sorted((user, a.item, a.time) for user, actions in stored.items() for a in actions)


def in_trends(site):
    with connect(load(site.variables())) as store:
        actions, _ = trends.window(store)
    return sorted(zip(actions.users, actions.items, actions.times, strict=True))


@pytest.mark.parametrize(("flow", "results"), [("profiles", in_profiles), ("trends", in_trends)])
def test_each_action_is_kept_once(tmp_path, flow, results):
    job = Job(flow, logs, recount, results, size_per_fault=2000)
    with surviving(job, tmp_path, kinds=[faults.kill_worker, faults.cut_aof, faults.lose_replies]):
        pass
