import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.analytics import history
from recsys.logs.archiving import archive_now
from recsys.logs.control import ControlLog, Merge, Record, Tombstone, Undo, user_digest
from recsys.logs.feed import replay
from recsys.logs.inputs import ARTICLES, EVENTS
from recsys.logs.merges import Merges
from recsys.logs.own import OwnLog
from recsys.settings import Settings
from tests.support.history import replayed


def logged(home, name, records):
    log = OwnLog(home, name)
    log.append(json.dumps({"time": 1e9, **each}).encode() for each in records)
    return log.partition


@pytest.mark.parametrize("remote", [False, True])
def test_every_reader_leaves_out_what_is_undone_and_history_follows_merges(tmp_path, remote):
    given = Settings(home=tmp_path, archive=f"memory://{tmp_path.name}" if remote else None)
    events = logged(tmp_path, "events", ({"user": f"u{n}", "item": "a"} for n in range(8)))
    items = logged(tmp_path, "articles", ({"id": id} for id in "abc"))
    archive_now(EVENTS, given), archive_now(ARTICLES, given)
    ControlLog(given).append(
        Undo(events, [(1, 3), (6, 99)]), Undo(items, [(0, 1)]), Merge("u0", "u3"), Merge("u3", "u4")
    )
    [(_, _, decoded)] = replay(EVENTS, given)
    assert (decoded.rows.user, decoded.offsets()) == (["u0", "u3", "u4", "u5"], [0, 3, 4, 5])
    assert [item.id for item in replayed(ARTICLES, given)] == ["b", "c"]
    users = history.events(given).select('"user"').fetchall()
    assert sorted(users) == [("u4",), ("u4",), ("u4",), ("u5",)]
    assert [item.id for item in history.items(given)] == ["b", "c"]


def test_a_table_is_anonymised_wherever_its_user_column_is(tmp_path):
    control = ControlLog(Settings(home=tmp_path))
    control.append(Tombstone({user_digest("ann"): "erased:1"}, 10, {"p": 2}))
    users, times = ["ann", "ann", None, "ann", "ann"], [1.0, 99.0, 1.0, 99.0, 1.0]
    table = pa.table({"item": users, "user": users, "time": times, "offset": range(5)})
    rewritten = control.rewrite_table("p", table).to_pydict()
    assert rewritten["user"] == ["erased:1", "erased:1", None, "ann", "erased:1"]
    assert rewritten["item"] == users


def test_other_records_are_read_back_in_order(tmp_path):
    class Note(Record, frozen=True, tag="note"):
        text: str

    reader = ControlLog(Settings(home=tmp_path))
    assert reader.records(Note) == []
    ControlLog(Settings(home=tmp_path)).append(Note("a"), Merge("g", "u"), Note("b"))
    assert reader.records(Note) == [Note("a"), Note("b")]
    assert reader.records(Note, 1) == [Note("b")]


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef"))))
def test_chains_and_cycles_give_each_person_one_user(pairs):
    merges, parent = Merges(user_digest), {}

    def root(id):
        return root(parent[id]) if id in parent else id

    for guest, user in pairs:
        merges.add(guest, user)
        if guest not in parent and root(user) != guest:
            parent[guest] = user
    for id in "abcdef":
        assert merges.user(id) == merges.ids(id)[0] == root(id)
        assert sorted(merges.ids(id)) == [each for each in "abcdef" if root(each) == root(id)]
