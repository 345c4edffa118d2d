"""The control topic keeps every takedown and no erased id, or is refused."""

import json
import time
from contextlib import closing
from itertools import count, product

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AclOperation

from recsys.errors import ConflictError, LogError, RecsysError, SettingsError, StoreError
from recsys.events.items import Item
from recsys.importing.events import import_events
from recsys.logs import archive_check, sites
from recsys.logs.archiving import archive_now
from recsys.logs.control import ControlLog
from recsys.logs.control_messages import TopicStorage
from recsys.logs.control_topic import RECORDS, ControlTopic
from recsys.logs.inputs import ARTICLES, EVENTS
from recsys.logs.own import OwnLog
from recsys.logs.pending_erasures import pending_erasures
from recsys.logs.producers import edits_producer
from recsys.maintenance.erase import accept, erase
from recsys.maintenance.merge import merge
from recsys.serve.state import takedowns
from recsys.store import connect
from recsys.store.ownership import claim
from recsys.tables.sources import expand
from recsys.tables.table import ReadOptions
from tests.stream.test_kafka_permissions import grant
from tests.support.history import replayed
from tests.support.kafka import LIMITED_USER
from tests.support.processes import wait_until
from tests.support.residue import files_holding

pytestmark = pytest.mark.slow


def stored(settings):
    topic = ControlTopic(settings)
    with closing(topic.consumer(RECORDS, 0)) as consumer:
        return b"".join(each.value() or b"" for each in consumer.until(topic.end(RECORDS)))


def test_compaction_removes_erased_ids_and_a_late_site_still_erases_them(
    machine, kafka, topics, tmp_path
):
    ours, late = machine().load(), machine(2).load()
    clicks = [{"user": user, "item": "a", "time": 1e9} for user in ("ann-1", "guest-1", "bob-1")]
    kafka.send(topics["events"], clicks)
    archive_now(EVENTS, late)
    assert files_holding(tmp_path / "store-2", "ann-1")
    with connect(ours) as store:
        merge(ours, store, "ann-1", "guest-1")
        merge(ours, store, "bob-1", "guest-2")
        # So many that the records take several messages.
        erase(ours, store, "ann-1", *(f"other-{number}" for number in range(10_000)))
    assert b"ann-1" in stored(ours)

    at_once = {"min.compaction.lag.ms": "0", "max.compaction.lag.ms": "1", "segment.ms": "1"}
    kafka.configure_topic(topics["control"], at_once)
    control, days = ControlLog(ours), count(1)

    def compacted():
        pending_erasures(ours).tend(next(days) * 86400)
        return not any(id in stored(ours) for id in (b"ann-1", b"guest-1", b"other-"))

    wait_until(compacted, "compaction")
    late = machine(2).load()
    merges = ControlLog(late).merges()
    assert merges.order[1:] == control.merges().order[1:] == ["guest-2"]
    assert ControlLog(late).tombstones() == control.tombstones()
    assert [each.tokens for each in pending_erasures(late).read()] == [{}]
    with connect(late) as store:
        erase(late, store)
    assert not files_holding(tmp_path / "store-2", "ann-1", "guest-1")
    assert files_holding(tmp_path / "store-2", "bob-1")
    assert not pending_erasures(late).ids()


def test_an_erasure_is_finished_by_another_machine(machine, kafka, topics, tmp_path):
    lost, other = machine().load(), machine().load()
    kafka.send(topics["events"], [{"user": "ann-1", "item": "a"}])
    archive_now(EVENTS, lost)
    with connect(lost) as store:
        id = accept(lost, store, ["ann-1"])
    assert pending_erasures(other).ids() == [id] and files_holding(tmp_path, "ann-1")
    with connect(other) as store:
        erase(other, store)
    assert pending_erasures(lost).ids() == [] and not files_holding(tmp_path, "ann-1")


def test_of_two_sites_that_merge_one_guest_the_later_is_refused(machine, monkeypatch):
    ours, theirs, append = machine().load(), machine(2).load(), TopicStorage.append

    def overtaken(storage, lines):
        monkeypatch.undo()
        with connect(theirs) as store:
            merge(theirs, store, "bob", "guest")
        append(storage, lines)

    monkeypatch.setattr(TopicStorage, "append", overtaken)
    with connect(ours) as store, pytest.raises(ConflictError):
        merge(ours, store, "ann", "guest")
    assert ControlLog(machine().load()).merges().users == {"guest": "bob"}


def test_a_takedown_wins_over_an_earlier_edit_from_a_fast_clock_on_any_machine(machine, kafka):
    topic, producer = kafka.create_topic(), kafka.producer()
    ours, reader = (machine(site, articles=kafka.url(topic)).load() for site in (1, 2))
    ahead = time.time() + 1800
    shown = json.dumps({"id": "a", "hidden": False, "time": ahead})
    producer.produce(topic, shown, timestamp=int(ahead * 1000))
    producer.flush()
    takedowns.date_unread_edits(ours)
    with closing(edits_producer(ours)) as edits:
        edits.append([Item("a", time.time(), hidden=True)])
    found = replayed(ARTICLES, reader)
    assert [edit.hidden for edit in sorted(found, key=lambda edit: edit.time)] == [False, True]


def test_an_edit_keeps_its_time_through_a_check_and_a_change_of_settings(machine):
    ours, edit = machine().load(), Item("a", time.time() + 5, hidden=True)
    with closing(edits_producer(ours)) as edits:
        edits.append([edit])
    archive_now(ARTICLES, ours)
    elsewhere = machine(timezone="Europe/Paris").load()
    assert archive_check.problems(ours) == archive_check.problems(elsewhere) == (1, [])
    archive_check.mend(ARTICLES, elsewhere)
    assert replayed(ARTICLES, elsewhere) == [edit]


def test_a_topic_that_could_lose_records_or_has_is_refused(machine, kafka, topics):
    ControlLog(machine().load()).append(sites.Moved("any record", []))
    kafka.configure_topic(topics["control"], {"cleanup.policy": "delete"})
    with pytest.raises(SettingsError, match=r"could lose a takedown.*cleanup\.policy=compact"):
        wait_until(lambda: not ControlLog(machine().load()), "the refusal")
    admin = kafka.admin()
    for done in admin.delete_records([TopicPartition(topics["control"], 0, 1)]).values():
        done.result()
    with pytest.raises(LogError, match="has deleted its first records"):
        ControlLog(machine().load())


def test_a_topic_that_was_made_again_is_refused(machine, kafka, topics):
    sites.join(machine().load())
    kafka.delete_topic(topics["control"])
    kafka.create_topic(topics["control"])
    assert "restore a backup" in machine().run_flow("hot", check=False).output


def test_machines_that_would_diverge_are_refused(machine, kafka):
    def claims(place):
        with connect(place.load()) as store:
            claim(store)

    claims(first := machine())
    claims(machine())
    other_topic = kafka.url(kafka.create_topic())
    for differing in ({"control": None}, {"control": other_topic}, {"archive": "file:///other"}):
        with pytest.raises(StoreError, match="belongs to the installation with control="):
            claims(machine(**differing))
    with pytest.raises(StoreError, match="a second site needs its own"):
        claims(machine(2, archive=first.settings["archive"]))

    OwnLog((unmoved := machine()).home, "events").append([b'{"user":"ann","item":"a"}'])
    assert "holds the history of one machine" in unmoved.recsys("serve", check=False).stderr


def test_the_acls_of_the_manual_suffice(machine, kafka, topics):
    urls = {name: f"kafka://{kafka.secure_address}/{each}" for name, each in topics.items()}
    login = kafka.secure_settings | {"sasl.username": LIMITED_USER}
    lines = [f"{json.dumps(key)} = {json.dumps(value)}" for key, value in login.items()]
    (limited := machine(**urls)).append("recsys.toml", ["[kafka]", *lines])

    def refusal():
        with pytest.raises(RecsysError) as raised:
            ControlTopic(limited.load())
        return str(raised.value)

    assert "needs the ACLs" in refusal()
    for topic, operation in product(topics.values(), (AclOperation.READ, AclOperation.WRITE)):
        grant(kafka, operation, topic)
    grant(kafka, AclOperation.DESCRIBE_CONFIGS, topics["control"])
    wait_until(lambda: "give it 3 partitions" in refusal(), "the ACLs")
    ControlTopic(machine().load())
    limited.append("events.csv", ["user,item", "ann,a"])
    assert import_events(limited.load(), expand(str(limited.folder / "events.csv")), ReadOptions())
    with connect(limited.load()) as store:
        erase(limited.load(), store, "ann")
    found = [row.user for row in replayed(EVENTS, limited.load())]
    assert len(found) == 1 and found != ["ann"]
