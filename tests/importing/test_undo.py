"""After any imports and undos, killed or not, history is that of the surviving imports alone."""

import sqlite3
from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import count

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys.errors import InputError
from recsys.importing.ledger import list_imports
from recsys.logs.own import OwnLog
from tests.importing.imported import Folder

EVENT = st.tuples(st.sampled_from("uv"), st.sampled_from("xy"), st.integers(1, 2))
ROW = st.tuples(st.sampled_from(["", "A", "B"]), st.sampled_from(["", "1", "2"]))
IMPORT = st.tuples(st.just("events"), st.integers(0, 1), st.lists(EVENT, min_size=1, max_size=8))
IMPORT |= st.tuples(
    st.just("items"),
    st.sampled_from([("title", "price"), ("title", "stock")]),
    st.dictionaries(st.sampled_from("xyz"), ROW, min_size=1),
)
#: A step; the write before which it is killed, if any; and how much of an append gets through.
STEPS = st.tuples(IMPORT | st.integers(0, 9), st.integers(0, 20), st.sampled_from([0, 0.6, 1]))


class Killer:
    """Raises at the nth commit or append, as if the process had died there."""

    def __init__(self, patch):
        self.left, self.share, self.kills = -1, 0, 0
        append, killer = OwnLog.append, self

        class Connection(sqlite3.Connection):
            def __exit__(self, kind, *rest):
                if kind is None and killer.due():
                    self.rollback()
                    raise KeyboardInterrupt
                return super().__exit__(kind, *rest)

        def cut_append(log, lines):
            if not self.due():
                return append(log, lines)
            whole = lines.splitlines() if isinstance(lines, bytes) else list(lines)
            append(log, whole[: int(len(whole) * self.share)])
            raise KeyboardInterrupt

        patch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Connection))
        patch.setattr(OwnLog, "append", cut_append)

    def due(self):
        self.left -= 1
        self.kills += self.left == -1
        return self.left == -1

    def run(self, command, at, share):
        """Whether it ran to its end."""
        self.left, self.share = at, share
        with suppress(KeyboardInterrupt):
            command()
            at = None
        self.left = -1
        return at is None


def run_import(folder, kind, which, rows):
    if kind == "events":
        lines = [f"{user}{which},{item},{10**9 + time}" for user, item, time in rows]
        return folder.import_events("\n".join(["user,item,time", *lines]), f"{which}.csv")
    lines = [",".join([id, *cells]) for id, cells in rows.items()]
    return folder.import_items("\n".join([",".join(["id", *which]), *lines]), f"{which[1]}.csv")


def expected(imports):
    """Versions of a file give each row as often as any one has it. An item's latest cell wins."""
    events, items = Counter(), {}
    for kind, which, rows in imports:
        if kind == "events":
            events |= Counter((f"{user}{which}", item, 10**9 + time) for user, item, time in rows)
        else:
            for id, cells in rows.items():
                items.setdefault(id, {}).update(zip(which, cells, strict=True))
    return events, {id: {n: v for n, v in each.items() if v} for id, each in items.items()}


def found(folder):
    items = {
        id: {n: str(v) for n, v in ({"title": item.title} | (item.properties or {})).items() if v}
        for id, item in folder.items().items()
    }
    return Counter(folder.events("user", "item", "time")), items


def test_any_imports_and_undos_equal_the_surviving_imports_alone(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr("recsys.importing.events.BATCH_ROWS", 3)
    monkeypatch.setattr("recsys.importing.item_state._BATCH", 2)
    monkeypatch.setattr("recsys.importing.item_state._APPENDED", 1)
    killer, folders, undos = Killer(monkeypatch), count(), Counter()

    @settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=HealthCheck)
    @given(st.lists(STEPS, min_size=4, max_size=10))
    def check(steps):
        folder, surviving = Folder(tmp_path / str(next(folders))), {}
        for step, at, share in steps:
            if not isinstance(step, int):
                command = partial(run_import, folder, *step)
            elif surviving:
                id = sorted(surviving)[step % len(surviving)]
                undos[surviving.pop(id)[0]] += 1
                command = partial(folder.undo, id)
            else:
                continue
            if not killer.run(command, at, share):
                # Someone else writes where the rest would have gone. No undo may drop that.
                OwnLog(folder.settings.home, "articles").append([b'{"id":"api","time":5}'])
                surviving_edit = True
                command()
            else:
                surviving_edit = False
            listed = [each.id for each in list_imports(folder.settings)]
            new = [id for id in listed if id not in surviving]
            if new:
                surviving[new[0]] = step
            assert listed == list(surviving)
            events, items = found(folder)
            assert "api" in items or not surviving_edit
            items.pop("api", None)
            assert (events, items) == expected(surviving.values())

    check()
    assert min(undos["events"], undos["items"], killer.kills) > 5


def test_an_import_that_was_killed_can_be_undone_instead(folder, monkeypatch):
    monkeypatch.setattr("recsys.importing.events.BATCH_ROWS", 3)
    text = "user,item,time" + "".join(f"\nu,i{n},{10**9 + n}" for n in range(9))
    assert not Killer(monkeypatch).run(partial(folder.import_events, text), 5, 0.6)
    OwnLog(folder.settings.home, "events").append([b'{"user":"posted","item":"x","time":7}'])
    assert len(folder.events("user")) == 5
    folder.undo(1)
    assert folder.events("user") == [("posted",)]


def edit(folder, fields):
    OwnLog(folder.settings.home, "articles").append([b'{"id":"1",%s}' % fields])


def test_an_undo_keeps_the_edits_that_came_later(folder):
    folder.import_items("id,title,hidden,tags\n1,Up,no,a\n2,Wrong,no,a")
    edit(folder, b'"time":1700000000,"title":"Edited","hidden":true')
    folder.import_items("id,title,hidden,tags\n1,Up,no,b")
    folder.undo(1)
    [item] = folder.items().values()
    assert (item.title, item.hidden, item.tags, item.time) == ("Edited", True, ("b",), 0)


def listed(folder):
    return [id for id, item in sorted(folder.items().items()) if not item.why_not_visible(2e9)]


def test_a_sync_takes_off_what_it_lacks_and_leaves_takedowns_alone(folder):
    def sync(ids, **options):
        return folder.import_items(
            "\n".join(["id,title", *(f"{id},T" for id in ids)]), sync=True, **options
        )

    sync("12345")
    edit(folder, b'"time":1700000000,"hidden":true')
    assert (sync("345").removed, listed(folder)) == (1, ["3", "4", "5"])
    with pytest.raises(InputError, match=r"2 of the catalogue's 3 items.*--force"):
        sync("59")
    assert listed(folder) == ["3", "4", "5"]
    faulty = sync(["3", "4", ""])
    assert faulty.failed and listed(folder) == ["3", "4", "5"]
    forced = sync("59", force=True)
    assert listed(folder) == ["5", "9"]
    folder.undo(forced.id)
    assert listed(folder) == ["3", "4", "5"]
    sync("12345")
    assert listed(folder) == ["2", "3", "4", "5"]
    assert sync("12345").id is None
