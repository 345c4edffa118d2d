"""What is done through one machine holds on another, and at a second site."""

import shutil
import time
from pathlib import Path

import pytest

from tests.support.api import Api
from tests.support.processes import wait_until
from tests.support.residue import files_holding, keys_holding

pytestmark = pytest.mark.slow
PLACEMENT = '[placements.home]\nlist = "hot"\n'


def api(machine, **options):
    (machine.folder / "recsys.toml").write_text(PLACEMENT)
    return Api(machine, **options)


def holds(machine, user):
    """What has the id in the site's Redis and archive."""
    archive = Path(machine.settings["archive"].removeprefix("file://"))
    return files_holding(archive, user) + keys_holding(machine.redis, user)


def history(client, user):
    return sorted(client.ids(f"/v1/users/{user}/history"))


def test_edits_merges_pins_and_erasures_reach_every_machine_of_both_sites(machine):
    first, other, standby = api(machine()), api(machine(), flows=False), api(machine(2))
    for item in "abcd":
        other.add(item, title=item.upper())
    clicks = {"ann-1": "ab", "guest-1": "c", "bob-1": "ad", "guest-2": "b"}
    first.apply(*({"user": user, "item": item} for user in clicks for item in clicks[user]))
    wait_until(lambda: history(standby, "guest-2") == ["b"], "the second site")
    for each in (first, standby):
        each.site.recsys("backup", each.site.folder / "copy")  # It brings the archive up to date.
        assert holds(each.site, "bob-1")

    assert other.post("/v1/users/ann-1/merge", json={"from": "guest-1"}).status_code == 200
    assert other.post("/v1/users/bob-1/merge", json={"from": "guest-2"}).status_code == 200
    assert first.post("/v1/users/ann-1/merge", json={"from": "guest-2"}).status_code == 409
    assert other.put("/dashboard/hidden", json={"item": "a", "hidden": True}).status_code == 200
    assert "a" not in first.ids("/v1/placements/home")
    pins = [{"item": "d", "position": 1, "until": None}]
    assert other.put("/v1/placements/home/pins", json=pins).status_code == 200
    erasure = other.post("/v1/erasures", json={"users": ["bob-1"]}).json()["id"]
    other.server.stop()
    shutil.rmtree(other.site.home)
    other.start()

    def check(client):
        wait_until(lambda: client.read(f"/v1/erasures/{erasure}")["done"], "the erasure")
        wait_until(lambda: history(client, "ann-1") == ["a", "b", "c"], "the merge")
        listed = client.ids("/v1/placements/home")
        assert listed[0] == "d" and sorted(listed) == ["b", "c", "d"]
        changes = client.read("/dashboard/changes", n=10)
        assert [each["item"]["id"] for each in changes] == ["d", "a"]
        assert history(client, "bob-1") == []
        assert not holds(client.site, "bob-1") and not holds(client.site, "guest-2")
        assert holds(client.site, "ann-1")
        assert not list(client.site.home.glob("log/*/*.jsonl"))

    for client in (first, other, standby):
        check(client)

    # The first site is lost. The second goes on, also after a rebuild.
    for client in (first, other):
        client.server.stop()
    first.flow.kill()
    standby.apply({"user": "cy", "item": "b", "time": time.time()})
    machine(2).recsys("rebuild")
    assert sorted(standby.ids("/v1/placements/home")) == ["b", "c", "d"]
    assert not holds(standby.site, "bob-1")
    standby.site.recsys("verify")
