import dataclasses

import msgspec

from recsys.events.items import decode_items
from recsys.events.records import NEVER
from recsys.importing.items import follow_hidden, import_items
from recsys.logs.feed import replay
from recsys.logs.inputs import ARTICLES
from recsys.logs.own import OwnLog
from recsys.settings import Settings
from recsys.tables.sources import expand
from recsys.tables.table import ReadOptions
from tests.support.databases import execute


def appended(folder, job):
    """The edits that a job appends, without their times."""
    log = OwnLog(folder, "articles")
    start = log.end()
    job(Settings(home=folder))
    chunk = log.open("", start).read(log.end())
    edits = map(msgspec.json.decode, chunk.lines if chunk else ())
    return [{name: value for name, value in edit.items() if name != "time"} for edit in edits]


def imported(folder, text):
    (folder / "items").write_text(text)
    return appended(folder, lambda s: import_items(s, expand(str(folder / "items")), ReadOptions()))


def test_only_the_fields_that_changed_are_sent_again(tmp_path):
    first = "id,title,hidden\n1,Up,no\n2,Heat,no\n"
    assert len(imported(tmp_path, first)) == 2
    assert imported(tmp_path, first) == []
    assert imported(tmp_path, first.replace("Up", "Down")) == [{"id": "1", "title": "Down"}]
    assert imported(tmp_path, first) == [{"id": "1", "title": "Up"}]


def test_an_emptied_cell_clears_its_field_but_a_missing_key_does_not(tmp_path):
    imported(tmp_path, "id,tags,expires,hidden\n1,a,2030-01-01,yes")
    cleared = {"id": "1", "tags": [], "expires": NEVER, "hidden": False}
    assert imported(tmp_path, "id,tags,expires,hidden\n1,,,") == [cleared]
    imported(tmp_path, '{"id": 1, "title": "Up"}')
    assert imported(tmp_path, '{"id": 1, "hidden": true}') == [{"id": "1", "hidden": True}]


def test_the_last_row_of_an_item_wins_but_a_tag_column_collects(tmp_path):
    rows = "\n1,Up,a\n2,Heat,c\n1,Down,b"
    assert imported(tmp_path, "id,title,tags" + rows)[0] == {
        "id": "1",
        "title": "Down",
        "tags": ["b"],
    }
    assert imported(tmp_path, "id,title,tags" + rows) == []
    assert imported(tmp_path, "id,title,tag" + rows) == [{"id": "1", "tags": ["a", "b"]}]


def test_hidden_follows_the_rows_of_a_table(tmp_path, database):
    def after(*statements):
        execute(database, *statements)
        edits = appended(tmp_path, lambda settings: follow_hidden(settings, database))
        return {edit["id"]: edit["hidden"] for edit in edits}

    create = "CREATE TABLE takedowns (item_id INT)"
    assert after(create, "INSERT INTO takedowns VALUES (1), (2)") == {"1": True, "2": True}
    assert after("SELECT 1") == {}
    assert after("DELETE FROM takedowns WHERE item_id = 1") == {"1": False}
    assert after("ALTER TABLE takedowns ADD hidden VARCHAR(9) DEFAULT 'unsure'") == {}
    assert after("UPDATE takedowns SET hidden = 'no'") == {"2": False}


def test_the_empty_file_of_a_failed_export_shows_nothing_again(tmp_path):
    path = tmp_path / "takedowns.csv"
    for text, edits in (("id\n1", 1), ("", 0), ("id", 1)):
        path.write_text(text)
        assert follow_hidden(Settings(home=tmp_path), str(path)) == edits


def test_imported_edits_are_logged_in_the_form_that_checking_them_again_gives(folder):
    folder.import_items(
        "id,tags,published,expires,price,vector,properties\n"
        '1,a| a |b,1700000000000,9999-12-31,12.0,"[1,2]","{""n"": 3.0, ""l"": [""x""]}"\n'
        "2,,2024-01-31,,0.5,,\n"
    )
    [(_, chunk, trusted)] = replay(ARTICLES, folder.settings)
    checked = decode_items(dataclasses.replace(chunk, canonical=False), folder.settings)
    assert trusted.rows[0].properties == {"price": 12, "n": 3, "l": ("x",)}
    assert repr(trusted.rows) == repr(checked.rows)
