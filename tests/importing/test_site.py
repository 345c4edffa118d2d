"""Undo, sync and the notebook's functions, with Redis and a server that stays up."""

import sys

import pyarrow as pa
import pyarrow.csv
import pytest

import recsys
from recsys.errors import InputError
from recsys.export.exporting import export_lists
from recsys.settings import load

GOOD = [(f"u{n}", f"i{(n + k) % 6}", 1.7e9 + 9 * n + k) for n in range(12) for k in range(3)]


class Stream:
    """Has Arrow's C stream interface and nothing else, as any data frame library may."""

    def __init__(self, **columns):
        self.__arrow_c_stream__ = pa.table(columns).__arrow_c_stream__


def clicks(rows):
    return Stream(**dict(zip(("user_id", "item_id", "time"), zip(*rows, strict=True), strict=True)))


def ids(page):
    return {item.id for item in page.items}


@pytest.mark.slow
def test_tables_in_memory_are_imported_synced_and_undone(site):
    right = {f"i{n}" for n in range(6)}
    recsys.import_items(Stream(id=sorted(right), title=pa.array(["T"] * 6, pa.string_view())))
    recsys.import_events(clicks(GOOD))
    hot = site.redis.zrange("ch:default:hot", 0, -1, withscores=True)
    wrong = recsys.import_events(clicks([(f"u{n}", "undefined", 1.7e9 + n) for n in range(12)]))
    recsys.train(rank=4)
    with recsys.Recommender() as server:
        assert ids(server.recommend("new")) == right | {"undefined"}
        kept = sorted(right - {"i0"})
        synced = recsys.import_items(Stream(id=[*kept, "extra"]), sync=True)
        assert ids(server.recommend("new")) == {*kept, "extra"}
        assert ids(server.recommend("new", among=["i1", "undefined", "unheard of"])) == {"i1"}
        export_lists(load(), "lists.csv", 9)
        exported = pyarrow.csv.read_csv("lists.csv")["item_id"].to_pylist()
        assert set(exported) == {*kept, "extra"}

        site.recsys("import", "undo", synced.id)
        assert ids(server.recommend("new")) == right | {"undefined"}
        assert server.item("extra") is None
        assert recsys.undo_import(wrong.id).model == "retrained"
        assert ids(server.recommend("new")) == right
        assert site.redis.zrange("ch:default:hot", 0, -1, withscores=True) == hot
        site.recsys("verify")
        assert [(each["id"], each["rows"]) for each in site.json("imports")] == [(1, 6), (2, 36)]

        # An undo that is killed is finished by the next import.
        undoing = site.start("import", "undo", 2)
        undoing.wait_until(lambda: recsys.imports()[-1].state == "undoing")
        undoing.stop()
        recsys.import_items(Stream(id=["late"], title=["T"]))
        assert [each.kind for each in recsys.imports()] == ["items", "items"]
        assert server.recommend("u1").model is None
    assert not site.redis.exists("ch:default:hot")
    with pytest.raises(InputError, match="there is no import 2"):
        recsys.undo_import(2)


def test_what_is_no_table_or_lacks_a_column_is_refused(site):
    with pytest.raises(InputError, match="cannot be read as a table"):
        recsys.import_events(7)
    with pytest.raises(InputError, match="no item column"):
        recsys.import_events(Stream(user=["a"], thing=["b"]))
    assert recsys.imports() == []


def test_the_scorer_loads_none_of_this(site):
    code = "import sys, recsys.score; assert not {'pyarrow', 'recsys.commands'} & {*sys.modules}"
    assert site.spawn([sys.executable, "-c", code]).wait() == 0
