"""One set of ratings, saved in every format and as people really save files."""

import bz2
import csv
import gzip
import io
import json
import os
import threading
import zipfile
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from uuid import UUID

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.errors import InputError
from recsys.events.records import Event
from recsys.importing.in_memory import read_events
from recsys.settings import Settings
from recsys.tables.whole import read_table
from tests.support.databases import execute
from tests.support.processes import HOST
from tests.tables.reading import events, saved

CLEAN = "userId,movieId,rating,timestamp\n007,a,4.5,964982703\n7,日本,3,1554930279\n"
RATINGS = [
    Event("007", "a", 964982703.0, "rate", value=4.5),
    Event("7", "日本", 1554930279.0, "rate", value=3.0),
]
HEADER, _, BODY = CLEAN.partition("\n")
ROWS = list(csv.DictReader(io.StringIO(CLEAN)))
SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "MovieLens": BODY.replace(",", "::"),
    "header in words": " User ID,MOVIE_ID ,Rating,Time Stamp\n" + BODY,
    "title": "Ratings, all of them\nRows,2\n\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,,\n"),
    "bare separators": CLEAN + ",,,\n",
    "quotes and spaces": '"' + CLEAN.replace(",", '" , "').replace("\n", '"\n"')[:-1],
    "trailing separators": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "JSON with its own keys": "\n".join(map(json.dumps, ROWS)),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, spelling):
    assert events(saved(tmp_path, SPELLINGS[spelling])) == (RATINGS, {})


@pytest.mark.parametrize(("name", "pack"), [("a.csv.GZ", gzip.compress), ("a.bz2", bz2.compress)])
def test_packed_files_are_unpacked(tmp_path, name, pack):
    assert events(saved(tmp_path, pack(CLEAN.encode()), name)) == (RATINGS, {})


def test_globs_urls_archives_and_folders(tmp_path):
    first, second = BODY.splitlines()
    folder = saved(tmp_path, f"{HEADER}\n{first}", "[new]/1.csv").parent
    saved(folder, f"{HEADER}\n{second}", "2.csv")
    saved(folder, "Nothing to read", "README.txt")
    fsspec.filesystem("memory").pipe("/tables/ratings.csv", CLEAN.encode())
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("all/ratings.csv", CLEAN)
    for source in (folder, tmp_path / "*/*.csv", "memory://tables/*.csv", tmp_path / "all.zip"):
        assert events(source) == (RATINGS, {})
    saved(folder, "movieId,title\n1,Up", "movies.csv")
    assert len(read_events([str(folder)], Settings())) == 2


def test_a_web_address_and_a_pipe(tmp_path):
    saved(tmp_path, gzip.compress(CLEAN.encode()), "ratings.csv.gz")
    with HTTPServer((HOST, 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            site = f"http://{HOST}:{server.server_port}"
            assert events(f"{site}/ratings.csv.gz?token=abc") == (RATINGS, {})
            with pytest.raises(InputError, match=r"token=\*\*\*: HTTP Error 404"):
                events(f"{site}/missing.csv?token=abc")
        finally:
            server.shutdown()
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=saved, args=[tmp_path, CLEAN, "pipe"], daemon=True).start()
    assert events(tmp_path / "pipe") == (RATINGS, {})


@pytest.mark.parametrize(
    ("user", "text"),
    [
        (pa.array([17850.0]), "17850"),
        (pa.array([2**63 + 1], pa.uint64()), "9223372036854775809"),
        (pa.array(["007"]).dictionary_encode(), "007"),
        (pa.array([Decimal(12)]), "12"),
        (pa.array([UUID(int=1).bytes], pa.uuid()), str(UUID(int=1))),
    ],
)
def test_parquet_ids_of_any_type_are_text(tmp_path, user, text):
    when = datetime(2019, 4, 10, 21, 4, 39, tzinfo=UTC)
    rating = pa.array([4.1], pa.float32())
    table = pa.table({"user": user, "item": [1], "stars": rating, "time": [when]})
    pq.write_table(table, tmp_path / "part-0")
    expected = [Event(text, "1", 1554930279.0, "rate", value=4.1)]
    assert events(tmp_path / "part-0", "Asia/Tokyo") == (expected, {})


def test_sql_tables_and_queries(database):
    execute(
        database,
        "CREATE TABLE ratings (id INT, user_id VARCHAR(9), movie_id VARCHAR(9),"
        " rating DECIMAL(2, 1), rated_at TIMESTAMP)",
        "INSERT INTO ratings VALUES (1, '007', 'a', 4.5, '2000-07-30 18:45:03'),"
        " (2, '7', '日本', 3, '2019-04-10 21:04:39'), (3, NULL, 'a', 1, '2019-04-10 21:04:39')",
    )
    assert events(database) == (RATINGS, {3: "user is missing"})
    execute(database, "CREATE TABLE movies (id INT)")
    assert events(f"{database}?table=ratings")[0] == RATINGS
    query = "SELECT * FROM ratings WHERE user_id LIKE '0%' AND id + 1 = 2 AND movie_id <> ':a';"
    assert events(f"{database}?query={query}") == (RATINGS[:1], {})
    assert read_table(f"{database}?table=ratings")["id"].to_pylist() == [1, 2, 3]
    for options in ("", "?table=ratings; DROP TABLE movies"):
        with pytest.raises(InputError, match="The tables are: movies, ratings"):
            events(database + options)


def test_both_forms_of_log_are_read_with_their_bad_lines_counted(tmp_path):
    param = {"action": "exposure", "userId": "2", "articleId": "[18577, 14299]"}
    trace = {"actionTime": "2019-04-10 21:04:39", "channelId": 18, "param": param}
    lines = [json.dumps(trace), '{"user": 1, "item": "007"}', "{", "[" * 100_000]
    read, faults = events(saved(tmp_path, "\n".join(lines)))
    shown = [Event("2", item, 1554930279.0, "exposure", "18") for item in ("18577", "14299")]
    assert read == [*shown, Event("1", "007", None)]
    assert list(faults) == [3, 4]


@pytest.mark.parametrize(
    ("text", "event"),
    [
        (
            "user_id,session_id,session_start,session_size,click_article_id,click_timestamp\n"
            "0,1506825423271737,1506825423000,2,157541,1506826828020",
            Event("0", "157541", 1506826828.02),
        ),
        (
            "timestamp,visitorid,event,itemid,transactionid\n1433221332117,257597,View,355908,",
            Event("257597", "355908", 1433221332.117, "view"),
        ),
        (
            "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country\n"
            "536365,85123A,LANTERN,6,12/13/2010 8:26,2.55,17850.0,France",
            Event("17850", "85123A", 1292228760.0, "purchase", value=15.3, order_id="536365"),
        ),
        (
            '{"reviewerID": "A2", "asin": "0013", "overall": 5.0, "unixReviewTime": 1252800000}',
            Event("A2", "0013", 1252800000.0, "rate", value=5.0),
        ),
        (
            '"User-ID";"ISBN";"Book-Rating"\n"276725";"034545104X";"0"',
            Event("276725", "034545104X", None, "rate", value=0.0),
        ),
        ("user,item,action,rating\n1,2,review,4", Event("1", "2", None, "review", value=4.0)),
    ],
)
def test_usual_column_names_need_no_mapping(tmp_path, text, event):
    assert events(saved(tmp_path, text)) == ([event], {})


def test_columns_are_mapped_by_name_path_or_number(tmp_path):
    click = ([Event("ann", "book", None)], {})
    named = saved(tmp_path, "Report\nuser,Who,What\nx,ann,book")
    assert events(named, mapping={"user": "who", "item": "What"}) == click
    nested = saved(tmp_path, '{"by": {"name": "ann"}, "item": "book"}')
    assert events(nested, mapping={"user": "by.name"}) == click
    assert events(saved(tmp_path, "book,ann"), mapping={"user": "2", "item": "1"}) == click


def test_a_bad_row_costs_only_itself(tmp_path):
    rows = [b"u,i,5", b",i,1", b"u,i", b'"u,i,1', b"u,i,n/a", b"\xe9,i,1", b"x" * 513 + b",i,1"]
    rows += [b"x" * 3_000_000, b"u,i,inf", b'"a\nb",{*}:/,5', b"u,i,1,1"]
    read, faults = events(saved(tmp_path, b"\n".join([b"user,item,rating", *rows])))
    assert [(event.user, event.item) for event in read] == [("u", "i"), ("a\nb", "{*}:/")]
    assert faults == {
        3: "user is missing",
        4: "the row does not have 3 fields",
        5: "a quotation mark is never closed",
        6: "rating is not a number",
        7: "the text is in another encoding: name it, as in --encoding cp1252",
        8: "user is longer than 512 characters",
        9: "the line is longer than 1,048,576 characters",
    }


def test_quotes_that_chain_every_line_to_the_next_take_linear_time(tmp_path):
    read, faults = events(saved(tmp_path, "user,item\n" + 'a,"b\n' + 'x",y,"z\n' * 150_000 + "u,i"))
    assert (read, list(faults)) == ([Event("u", "i", None)], [2, 3])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "a,b\n1,2", "--map user=COLUMN item=COLUMN"),
        ("a.csv", "1\t2\t3", "--map user=1 item=2"),
        ("a.csv", "user,item,item\n1,2,3", "2 columns are named 'item'"),
        ("a.csv", CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("a.csv", "x" * 3_000_000, "longer than"),
        ("a.csv", "," * 20_000 + "x", "more than 10,000 columns"),
        ("a.json", json.dumps(ROWS, indent=1), "one JSON array"),
        ("a.json", json.dumps(ROWS[0], indent=1), "one object on each line"),
        ("a.xlsx", b"PK\x03\x04", "as CSV"),
        ("a.parquet", b"PAR1 cut short", "not a whole Parquet file"),
        ("a.gz", gzip.compress(CLEAN.encode())[:-9], "cannot be read to its end"),
        ("a.xz", b"not xz at all", "cannot be read to its end"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        events(saved(tmp_path, content, name))


def test_another_encoding_is_read_when_named(tmp_path):
    assert events(saved(tmp_path, CLEAN.encode("utf-16")), encoding="utf-16") == (RATINGS, {})


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", "1e3"], [1234.5, 1234, 1000]),
        (["1.234,5", "1.234", "2,125", "1\u00a0234,5"], [1234.5, 1234, 2.125, 1234.5]),
        (["1,234", "2"], [2]),
    ],
)
def test_a_column_tells_its_decimal_mark_or_the_row_is_rejected(tmp_path, cells, values):
    read, faults = events(saved(tmp_path, "user;item;value" + "".join(f"\nu;i;{c}" for c in cells)))
    assert [event.value for event in read] == values
    assert len(faults) == len(cells) - len(values)


IDS = st.text('ab,;"\n é', min_size=1, max_size=6).filter(lambda id: id == id.strip())


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(IDS, IDS), max_size=30), st.sampled_from(",;\t"), st.integers(30, 90))
def test_whatever_python_writes_is_read_back_across_blocks(rows, separator, block):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("user", "item"), *rows])
    fsspec.filesystem("memory").pipe("/written.csv", text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("recsys.tables.text.MAX_LINE_BYTES", block)
        read, faults = events("memory://written.csv")
    assert ([(event.user, event.item) for event in read], faults) == (rows, {})


PIECES = [*(bytes([byte]) for byte in b'",;\n\r\0\xff{[:1 '), b"::", b"1/2/2020", b"1e999", b"NULL"]
STARTS = [b"", b"user,item,time,rating\n", b'{"user_id":1,"item":2,"time":', b"1::2::3::4\n"]


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from(STARTS), st.lists(st.sampled_from(PIECES), max_size=40))
def test_noise_gives_valid_events_or_our_own_error(start, pieces):
    fsspec.filesystem("memory").pipe("/noise", start + b"".join(pieces))
    try:
        read, _ = events("memory://noise")
    except InputError:
        return
    assert all(event.user and event.item for event in read)
