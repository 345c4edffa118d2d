"""Imports and their ledger, on machines that share only the topics."""

import random
from collections import Counter
from contextlib import suppress

import pytest

from recsys.errors import ConflictError
from recsys.importing.ledger import list_imports, open_ledger
from recsys.logs.kafka_sender import KafkaSender
from tests.importing.imported import Folder
from tests.support.api import Api
from tests.support.lists import scores
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow


def importer(machine):
    folder = Folder(machine.folder.parent)
    folder.settings = machine.load()
    return folder


def table(rows):
    return "\n".join(["user,item,time", *(",".join(map(str, row)) for row in rows)])


def test_an_import_that_is_killed_at_any_send_is_finished_by_another_machine(
    machine, kafka, topics, monkeypatch
):
    monkeypatch.setattr("recsys.importing.events.BATCH_ROWS", 4)
    chance, send, left, posted = random.Random(1), KafkaSender.send, [0], Counter()

    def dying(sender, messages, *place):
        left[0] -= 1
        if left[0] != 0:
            return send(sender, messages, *place)
        # Any of the messages may have got through, and another producer's lie among them.
        for message in messages:
            if chance.random() < 0.6:
                send(sender, [message], *place)
            kafka.send(topics["events"], [{"user": "live", "item": "x", "time": 1e9}])
            posted["live", "x", 1e9] += 1
        raise KeyboardInterrupt

    monkeypatch.setattr(KafkaSender, "send", dying)
    imported = Counter()
    for kill_at in range(1, 7):
        rows = [(f"u{kill_at}", f"i{n}", 10**9 + n) for n in range(8)]
        left[0] = kill_at
        with suppress(KeyboardInterrupt):
            importer(machine()).import_events(table(rows), f"{kill_at}.csv")
        left[0] = 0
        (folder := importer(machine())).import_events(table(rows), f"{kill_at}.csv")
        imported.update(rows)
        assert Counter(folder.events("user", "item", "time")) == imported + posted
    assert posted.total() > 8

    for each in list_imports(folder.settings):
        folder.undo(each.id)
    assert Counter(folder.events("user", "item", "time")) == posted


def test_of_two_sites_that_import_at_once_one_is_refused(machine):
    ours, theirs = importer(machine(1)), importer(machine(2))
    with open_ledger(ours.settings) as ledger:
        theirs.import_events(table([("ann", "a", 10**9)]))
        with pytest.raises(ConflictError, match="another import"), ledger.database:
            ledger.begin("events", "late.csv")
    assert [each.rows for each in list_imports(ours.settings)] == [1]
    assert ours.import_events(None).added == 0


def test_an_import_and_its_undo_reach_a_second_site(machine, tmp_path):
    first, standby = Api(machine()), Api(machine(2))
    good, bad, items = (tmp_path / f"{name}.csv" for name in ("good", "bad", "items"))
    good.write_text(table((f"u{n}", "a", 1.7e9 + n) for n in range(3)))
    bad.write_text(table((f"u{n}", "b", 1.7e9 + n) for n in range(30_000)))
    items.write_text("id,title\n" + "".join(f"i{n},Title {n}\n" for n in range(5000)) + "a,Hat\n")
    for kind, path in (("events", good), ("events", bad), ("items", items)):
        machine().recsys("import", kind, path)
    assert scores(first.site.redis) == {"a": 3, "b": 30_000}
    wait_until(lambda: scores(standby.site.redis) == {"a": 3, "b": 30_000}, "the second site")
    wait_until(lambda: standby.get("/v1/items/a").json().get("title") == "Hat", "the catalogue")

    there = machine(2)
    assert [each["rows"] for each in there.json("imports")] == [3, 30_000, 5001]
    assert there.json("import", "events", bad)["added"] == 0
    there.recsys("import", "undo", 2)
    assert scores(standby.site.redis) == {"a": 3}
    wait_until(lambda: scores(first.site.redis) == {"a": 3}, "the undo at the first site")
    wait_until(lambda: "b" not in first.recommended("stranger"), "the first site's server")
    assert [each["id"] for each in machine().json("imports")] == [1, 3]
