import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.events.items import Item
from recsys.events.records import NEVER
from tests.support.databases import execute
from tests.tables.reading import items, saved


def test_commas_do_not_split_a_title(tmp_path):
    text = 'movieId,title,genres\n11,"American President, The (1995)",Comedy|Drama\n'
    text += '012,"Weird Al" Live,(no genres listed)\n13,12" Single,"Rock, Pop"\n'
    assert items(saved(tmp_path, text)) == (
        [
            Item("11", 0, "American President, The (1995)", tags=("Comedy", "Drama")),
            Item("012", 0, '"Weird Al" Live', tags=()),
            Item("13", 0, '12" Single', tags=("Rock, Pop",)),
        ],
        {},
    )


@pytest.mark.parametrize(
    "written", ["a|b c", "a; b c", "a, b\u00a0c,a", '["a", "b c"]', "['a', 'b c']", '{a,"b c"}']
)
def test_tags_are_read_from_any_usual_list(tmp_path, written):
    read, _ = items(saved(tmp_path, f"id\ttags\n1\t{written}"))
    assert read[0].tags == ("a", "b c")


def test_every_field_of_an_item_as_json(tmp_path):
    lines = '{"id": 1, "title": "Cafe\\u0301", "channels": [18], "tags": [], "hidden": false,'
    lines += ' "published": 1554930279, "expires": "9999-12-31"}\n{"id": "2", "hidden": "maybe"}'
    assert items(saved(tmp_path, lines)) == (
        [Item("1", 0, "Café", ("18",), (), 1554930279, NEVER, False)],
        {2: "hidden is neither true nor false"},
    )


def test_parquet_lists_and_years(tmp_path):
    id = pa.array(["1"], pa.string_view())
    pq.write_table(pa.table({"id": id, "tags": [["a,b"]], "published": [1971]}), tmp_path / "i")
    assert items(tmp_path / "i") == ([Item("1", 0, tags=("a,b",), published=365 * 86400)], {})


def test_postgresql_arrays_and_flags(postgres):
    execute(
        postgres,
        "CREATE TABLE news (id INT, tags TEXT[], is_hidden BOOL, published_at TIMESTAMPTZ)",
        "INSERT INTO news VALUES (1, ARRAY['a,b', 'c'], true, '2019-04-10 23:04:39+02')",
    )
    expected = Item("1", 0, tags=("a,b", "c"), published=1554930279, hidden=True)
    assert items(postgres, "Asia/Tokyo") == ([expected], {})
