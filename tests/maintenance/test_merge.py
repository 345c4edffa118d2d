import shutil
from contextlib import closing

from msgspec.structs import replace

from recsys.analytics import history
from recsys.events.records import Event
from recsys.logs.control import ControlLog, Merge
from recsys.logs.producers import events_producer
from recsys.maintenance.erase import erase
from recsys.maintenance.merge import merge
from recsys.maintenance.rebuild import rebuild
from recsys.maintenance.verify import verify
from recsys.runtime.catch_up import catch_up
from recsys.settings import load
from recsys.store import connect, profiles
from recsys.store.keys import ranking
from recsys.training.train import interactions
from tests.support.api import Api
from tests.support.residue import files_holding, keys_holding, traces


def test_a_guests_history_is_the_users_until_either_is_erased(site):
    def items(user):
        return sorted(each["id"] for each in api.read(f"/v1/users/{user}/history")["items"])

    def merged(user, guest):
        return api.post(f"/v1/users/{user}/merge", json={"from": guest})

    with closing(Api(site)) as api, connect(load()) as store:
        api.apply({"user": "person-ann", "item": "a"}, {"user": "bob", "item": "z"})
        api.post("/v1/events", json=[{"user": f"person-{n}", "item": n} for n in "bc"])
        assert merged("person-b", "person-c").status_code == 200
        assert merged("person-ann", "person-b").json() == {"user": "person-ann", "applied": True}
        assert (items("person-ann"), items("person-b"), items("person-c")) == ([*"abc"], [], [])
        assert merged("person-c", "person-ann").json() == {"user": "person-ann", "applied": True}
        assert merged("bob", "person-b").status_code == 409
        assert api.post("/v1/users/bob/merge", json={"form": "x"}).status_code == 400

        api.apply({"user": "person-c", "item": "d"})
        assert items("person-ann") == [*"abcd"]
        assert (report := verify(load(), store)).ok, report
        rebuild(load())
        assert (items("person-ann"), items("person-c")) == ([*"abcd"], [])
        assert sorted(interactions(load()).users) == ["bob", "person-ann"]

        assert api.delete("/v1/users/person-c").status_code == 204
        assert traces(site, "person-") == []
        api.apply({"user": "person-c", "item": "e"})
        assert (items("person-ann"), items("person-c")) == ([], ["e"])
        remaining = history.events(load()).select('"user", item').fetchall()
        assert sorted(remaining) == [("bob", "z"), ("person-c", "e")]
        assert (report := verify(load(), store)).ok, report


def test_on_a_cluster_a_job_finishes_a_merge_that_was_only_logged(site, cluster):
    site.use(cluster)
    guests = [f"person-{n}" for n in range(20)]
    post = events_producer(load()).append
    post(
        [
            Event(guest, guest[7:], 1e9, action)
            for guest in guests
            for action in ("exposure", "like")
        ]
    )
    catch_up(load())
    with connect(load()) as store:
        assert "is the user's" in site.recsys("merge", "person-ann", "--from", guests[0]).stdout
        ControlLog(load()).append(*(Merge(guest, "person-ann") for guest in guests[1:]))
        post([Event(guests[1], "late", 1e9)])
        catch_up(load())
        actions = profiles.decode(store.client.get(store.name(ranking.profile("person-ann"))))
        assert {action.item for action in actions} == {*map(str, range(20)), "late"}
        assert merge(load(), store, "person-ann", guests[1])

        post([Event(guest, guest[7:], 1e9 + 1) for guest in guests])
        erase(load(), store, "person-ann")
        catch_up(load())
        assert files_holding(site.home, "person-") + keys_holding(store.client, "person-") == []
        assert (report := verify(load(), store)).ok, report


def test_a_process_that_saw_an_erasure_has_the_merges_of_one_that_starts_after_it(site):
    control = ControlLog(load())
    with connect(load()) as store:
        merge(load(), store, "b", "c")
        merge(load(), store, "ann", "b")
        erase(load(), store, "ann")
    later = ControlLog(replace(load(), home=shutil.copytree(site.home, site.folder / "copy")))
    assert len(control.merges().users) == 2
    assert control.merges().users == later.merges().users
