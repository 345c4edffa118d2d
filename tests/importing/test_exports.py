"""Exports as shops and trackers write them import with no options. All rows are invented."""

import json
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.logs.own import OwnLog
from recsys.settings.analytics import Analytics
from tests.importing.imported import Folder
from tests.tables.reading import saved

SALE = ("user", "item", "action", "value", "order_id")


def json_lines(*records):
    return "\n".join(map(json.dumps, records))


def test_a_row_with_no_user_takes_its_session_or_else_its_order(folder):
    text = "session;order_no;user_id;item_id;event\n"
    text += (
        "a;;NA;pen;view\na;;;ink;view\n7;;null;cap;view\nNA;9;NA;mat;buy\nb;9;7;rug;view\n;;NA;x;"
    )
    report = folder.import_events(text)
    users = ["a", "a", "session:7", "order:9", "7"]
    assert [user for (user,) in folder.events("user")] == users
    assert (report.users, report.rejected) == (4, 1)


def test_daily_invoice_lines_are_purchases_and_refunds_with_one_summary(folder):
    header = "InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID\n"
    for day in range(1, 21):
        rows = [
            f"{day},A,Jug,3,2024-03-{day:02} 09:00,1.10,5.0",
            f"G{day},B,Urn,1,2024-03-{day:02},4,",
        ]
        rows += ["C7,A,damaged,-2,2024-03-20 10:00,1.10,5.0", "8,,Jug,1,2024-03-20,1,5.0"] * (
            day == 20
        )
        saved(folder.path, header + "\n".join(rows), f"days/{day:02}.csv")
    report = folder.import_events(None, "days")
    events = folder.events(*SALE)
    assert events[:2] == [("order:G1", "B", "purchase", 4, "G1"), ("5", "A", "purchase", 3.3, "1")]
    assert events[-2] == ("5", "A", "purchase", 3.3, "20")
    assert events[-1] == ("5", "A", "refund", -2.2, "C7")
    said = folder.said(report)
    assert len(said.splitlines()) < 10
    assert "20 sources: 41 events added, 1 row rejected" in said
    assert "21 users and 2 items, from 2024-03-01 00:00 to 2024-03-20 10:00" in said
    assert "purchase: 40, worth 146.00 (a like of weight 3)" in said
    assert "refund: 1, worth -2.20 (a dislike)" in said
    assert "20.csv); fill it in" in said

    # As a catalogue, the same files publish nothing, and keep nothing about customers.
    folder.import_items(None, "days")
    jug = folder.items()["A"]
    assert (jug.title, jug.time, jug.published, jug.properties) == ("Jug", 0, None, None)


@pytest.mark.parametrize(
    ("ratings", "zero"),
    [("0 0 0 9 8 2", ("click", None)), ("0 1 1 2 9", ("rate", 0)), ("0 0 1", ("rate", 0))],
)
def test_zero_is_no_rating_where_it_stands_apart_from_the_scale(folder, ratings, zero):
    folder.import_events("user,isbn,book_rating" + "".join(f"\nu,b,{r}" for r in ratings.split()))
    assert folder.events("action", "value")[0] == zero
    assert folder.events("action", "value")[-1] == ("rate", float(ratings.split()[-1]))


SHOPIFY_PRODUCTS = """\
Handle,Title,Body (HTML),Vendor,Tags,Published,Option1 Name,Option1 Value,Variant SKU,\
Variant Inventory Qty,Variant Price,Image Src,Status
rain-coat,Rain Coat - Long,"<p>Dry &amp; warm</p>
<p>Tall</p>",Acme,"wet, coat",TRUE,Size,38,RC-38,2,90.00,a.jpg,active
rain-coat,,,,,,,40,RC-40,3,85.50,b.jpg,
rain-coat,,,,,,,,,,,c.jpg,
tin-cup,Tin Cup,,Acme,camp,TRUE,Title,Default Title,,0,6.00,,active
sample,Sample,,Acme,,FALSE,Title,Default Title,S-1,0,1.00,,active
idea,Idea,,Acme,,TRUE,Title,Default Title,I-1,0,1.00,,draft
"""
NOTE = '"' + "\n".join(f"Line {n}: text" for n in range(70)) + '"'
SHOPIFY_ORDERS = f"""\
Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem price,\
Lineitem sku,Notes,Cancelled at,Id,Lineitem discount
#1,Ada@example.com,paid,2024-06-01 10:00:00 +0200,2,Rain Coat - Long - 38,90.00,RC-38,{NOTE},,501,10
#1,,,2024-06-01 10:00:00 +0200,1,Tin Cup,6.00,,,,,0
#2,,refunded,2024-06-02 10:00:00 +0200,1,Rain Coat - Long - 40,85.50,,,,502,0
#3,bo@example.com,pending,2024-06-03 10:00:00 +0200,1,Tin Cup,6.00,,,2024-06-04 08:00:00 +0200,503,0
#3,bo@example.com,,2024-06-03 10:00:00 +0200,1,Sample,1.00,S-1,,,,0
"""
SHOPIFY_SALES = [
    ("ada@example.com", "rain-coat", "purchase", 170, "#1"),
    ("ada@example.com", "tin-cup", "purchase", 6, "#1"),
    ("order:#2", "rain-coat", "purchase", 85.5, "#2"),
    ("order:#2", "rain-coat", "refund", -85.5, "#2"),
]


def test_shopify_products_with_variants_and_drafts(folder):
    assert folder.import_items(SHOPIFY_PRODUCTS).added == 4
    items = folder.items()
    coat = items["rain-coat"]
    assert (coat.title, coat.tags, coat.text) == (
        "Rain Coat - Long",
        ("wet", "coat"),
        "Dry & warm Tall",
    )
    assert coat.properties == {
        "vendor": "Acme",
        "option1_name": "Size",
        "option1_value": ("38", "40"),
        "variant_sku": ("RC-38", "RC-40"),
        "variant_inventory_qty": 5,
        "variant_price": 85.5,
        "image_src": "a.jpg",
    }
    assert {id for id, item in items.items() if item.hidden} == {"sample", "idea"}
    assert coat.published is None
    assert folder.import_items(SHOPIFY_PRODUCTS).added == 0


def test_shopify_orders_meet_its_products(folder):
    folder.import_items(SHOPIFY_PRODUCTS)
    said = folder.said(folder.import_events(SHOPIFY_ORDERS))
    assert folder.events(*SALE) == SHOPIFY_SALES
    assert "2 rows left out: their orders were not sold" in said
    assert "Line 1" not in said and "no catalogue" not in said


def test_a_later_export_adds_only_the_refund_of_an_order(folder):
    folder.import_events(SHOPIFY_ORDERS.replace("refunded", "paid"))
    assert folder.import_events(SHOPIFY_ORDERS, "later.csv").added == 1
    assert folder.events("action")[-1] == ("refund",)


def test_orders_that_came_before_their_products_are_said_not_to_meet_them(folder):
    orders = folder.import_events(SHOPIFY_ORDERS)
    assert "`recsys import undo 1`" in folder.said(folder.import_items(SHOPIFY_PRODUCTS), "items")
    assert folder.import_events(SHOPIFY_ORDERS).added == 0
    folder.undo(orders.id)
    folder.import_events(SHOPIFY_ORDERS)
    assert folder.events(*SALE) == SHOPIFY_SALES
    other = folder.import_events("user,item\nu,kite\nu,idea", "other.csv")
    assert "1 of the 2 items are in no catalogue" in folder.said(other)


WOO_PRODUCTS = """\
ID,Type,SKU,Name,Published,Visibility in catalog,Description,In stock?,\
Regular price,Categories,Tags,Parent
31,variation,tee-s,Tee - S,1,visible,,1,12,,,tee
30,variable,tee,Tee,1,visible,Soft\\ncotton,1,,"Tops, Sale",cotton,
32,variation,,Tee - L,0,visible,,0,11,,,id:30
40,simple,31,Flask,1,visible,,0,"20",Camp,,
41,simple,,Draft,-1,visible,,1,5,,,
42,simple,,Secret,1,hidden,,1,5,,,
"""
WOO_ORDERS = {
    "a row for each line": """\
Order Number,Order Status,Order Date,Email (Billing),SKU,Item Name,Quantity (- Refund),Item Cost
70,Completed,2024-06-01 10:00,cy@example.com,tee-s,Tee - S,2,12
70,Completed,2024-06-01 10:00,cy@example.com,31,Flask,1,20
71,Failed,2024-06-01 11:00,cy@example.com,31,Flask,1,20
""",
    "lines in one cell": """\
order_id,order_date,status,customer_id,billing_email,line_items
70,2024-06-01 10:00,wc-completed,0,cy@example.com,\
id:1|name:Tee; small|product_id:31|quantity:2|total:24.00;\
id:2|name:Flask|product_id:40|quantity:1|total:20
71,2024-06-01 11:00,wc-cancelled,0,cy@example.com,id:3|name:Flask|product_id:40|quantity:1|total:20
""",
    "a column for each line": """\
order_id,order_date,status,customer_id,billing_email,line_item_1,line_item_2
70,2024-06-01 10:00,completed,0,cy@example.com,\
name:Tee|product_id:30|quantity:2|total:24.00,name:Flask|product_id:40|quantity:1|total:20
""",
}


@pytest.mark.parametrize("form", WOO_ORDERS)
def test_woocommerce_products_and_orders(folder, form):
    folder.import_items(WOO_PRODUCTS)
    items = folder.items()
    assert {id: item.hidden for id, item in items.items()} == {
        "30": False,
        "40": False,
        "41": True,
        "42": True,
    }
    tee = items["30"]
    assert (tee.title, tee.tags, tee.text) == ("Tee", ("cotton", "Tops", "Sale"), "Soft cotton")
    assert (tee.properties["regular_price"], tee.properties["sku"]) == (11, ("tee", "tee-s"))
    assert items["40"].properties["in_stock"] is False
    folder.import_events(WOO_ORDERS[form])
    bought = [("30", 24), ("40", 20)]
    assert folder.events(*SALE) == [("cy@example.com", i, "purchase", v, "70") for i, v in bought]


LINES = [("p1", 2, 3.5), ("p2", 1, 10)]
TRACKED = [
    ("guest-1", "p1", "view", None, None),
    ("u1", "p1", "purchase", 7, "o1"),
    ("u1", "p2", "purchase", 10, "o1"),
]


def segment():
    common = {"anonymousId": "guest-1", "channel": "browser", "timestamp": "2024-06-01T10:00:00Z"}
    products = [{"product_id": id, "quantity": count, "price": price} for id, count, price in LINES]
    order = {"order_id": "o1", "revenue": 17, "products": products}
    return [
        common | {"type": "page", "userId": None, "properties": {"path": "/"}},
        common | {"event": "Product Viewed", "properties": {"product_id": "p1", "price": 3.5}},
        common | {"event": "Checkout Started", "userId": "u1", "properties": order},
        common
        | {"event": "Order Completed", "userId": "u1", "messageId": "m", "properties": order},
    ]


def snowplow():
    prefix = "com_snowplowanalytics_snowplow_ecommerce"
    common = {
        "domain_userid": "guest-1",
        "user_id": None,
        "derived_tstamp": "2024-06-01 10:00:00.1",
    }
    view = {
        "event_name": "snowplow_ecommerce_action",
        f"unstruct_event_{prefix}_snowplow_ecommerce_action_1": {"type": "product_view"},
        f"contexts_{prefix}_product_1": [{"id": "p1", "price": 3.5}],
    }
    sale = {"event_name": "transaction_item", "user_id": "u1", "ti_orderid": "o1"}
    lines = [sale | {"ti_sku": i, "ti_quantity": n, "ti_price": price} for i, n, price in LINES]
    return [common | each for each in ({"event_name": "page_ping"}, view, *lines)]


def analytics():
    common = {"event_date": "20240601", "event_timestamp": "1717236000000000", "user_id": None}
    common |= {"user_pseudo_id": "guest-1", "ecommerce": {"transaction_id": "(not set)"}}
    items = [{"item_id": id, "quantity": count, "price": price} for id, count, price in LINES]
    sale = {"user_id": "u1", "ecommerce": {"transaction_id": "o1"}, "items": items}
    return [
        common | {"event_name": "session_start", "items": []},
        common | {"event_name": "select_promotion", "items": [{"item_id": "(not set)"}]},
        common | {"event_name": "view_item", "items": items[:1]},
        common | {"event_name": "purchase"} | sale,
    ]


@pytest.mark.parametrize("form", ["JSON Lines", "late keys", "Parquet"])
@pytest.mark.parametrize("records", [segment, snowplow, analytics])
def test_trackers_events(folder, monkeypatch, records, form):
    rows = records()
    if form == "late keys":  # The first block, from which keys are learned, holds no item.
        monkeypatch.setattr("recsys.tables.text.MAX_LINE_BYTES", 600)
        rows = rows[:1] * 9 + rows
    if form == "Parquet":
        keys = {key for row in rows for key in row}
        pq.write_table(pa.table({k: [row.get(k) for row in rows] for k in keys}), folder.path / "e")
    report = folder.import_events(None if form == "Parquet" else json_lines(*rows), "e")
    events = [(u, i, a.removesuffix("_item"), v, o) for u, i, a, v, o in folder.events(*SALE)]
    assert (events, report.rejected) == (TRACKED, 0)
    assert {(c, int(t)) for c, t in folder.events("channel", "time")} == {("default", 1717236000)}


def test_a_header_may_give_types(folder):
    folder.import_events(
        "user_id:token\titem_id:token\trating:float\ttimestamp:float\n3\t8\t4\t1700000000"
    )
    assert folder.events("user", "item", "value", "time") == [("3", "8", 4, 1.7e9)]


def test_totals_and_ids_that_a_spreadsheet_rounded_are_rejected(folder):
    report = folder.import_events("user,isbn,rating\nann,9.78E+12,4\nbob,0451,5\nTotal,2,")
    assert folder.events("user") == [("bob",)]
    said = folder.said(report)
    assert "item was rounded by a spreadsheet; export it again" in said
    assert "user is the label of a row of totals (line 4: 'Total')" in said


def test_an_access_log_is_read_as_the_dataflows_read_it(tmp_path):
    line = '192.0.2.1 - ann [01/Jun/2024:10:00:00 +0000] "GET {} HTTP/1.1" 200 5 "-" "Firefox"\n'
    text = line.format("/style.css") + line.format("/story/12")
    unset = Folder(tmp_path)
    assert "set analytics.item_url" in unset.said(unset.import_events(text, "access.log"))
    folder = Folder(tmp_path, analytics=Analytics(item_url=r"^/story/(\d+)"))
    assert "1 row left out" in folder.said(folder.import_events(text, "access.log"))
    assert folder.events("user", "item", "time") == [("ann", "12", 1717236000)]


def test_a_column_is_taken_only_if_its_values_fit(folder):
    report = folder.import_events("user,item,time,date,score\nu,i,12:30,2024-06-01,high")
    assert folder.events("action", "time") == [("click", 1717200000)]
    assert "the column 'score' does not hold numbers" in folder.said(report)
    folder.import_items("id,status,date\n1,Released,soon")
    assert folder.items()["1"].stated == {"properties": {"status": "Released", "date": "soon"}}


def test_other_columns_become_typed_properties(folder):
    text = "id;Unit Price;inStock;Zip;Rank;Sizes;Note\n"
    text += '1;1.234,50 €;1;10115;007;"[""S""]";4\n2;2,5;0;;1;;new'
    folder.import_items(text)
    assert folder.items()["1"].properties == {
        "unit_price": 1234.5,
        "in_stock": True,
        "zip": "10115",
        "rank": "007",
        "sizes": ("S",),
        "note": "4",
    }
    folder.import_items(
        json_lines({"id": 2, "properties": {"note": None, "code": "1"}, "vector": [1]})
    )
    second = folder.items()["2"]
    assert (second.vector, second.properties["code"], second.properties["unit_price"]) == (
        (1,),
        "1",
        2.5,
    )
    folder.import_items("id,note\n1,")
    assert "note" not in folder.items()["1"].properties


def test_an_import_is_no_publication_and_does_not_age_a_posted_item(folder):
    posted = time.time() - 5
    OwnLog(folder.settings.home, "articles").append([b'{"id":"news","time":%f}' % posted])
    folder.import_items("id,title\nnews,News\nstock,Stock")
    items = folder.items()
    assert (items["stock"].time, items["news"].time) == (0, pytest.approx(posted, abs=1))


def test_one_action_for_every_row(folder):
    text = "user,item,time,price\nu,i,1700000000,2"
    folder.import_events(text, "views.csv", action="View")
    folder.import_events(text, "sales.csv", action="purchase")
    assert folder.events("action", "value") == [("view", None), ("purchase", 2)]


def test_a_dry_run_reports_the_same_and_writes_nothing(folder):
    dry = folder.import_events(SHOPIFY_ORDERS, dry_run=True)
    items = folder.import_items(SHOPIFY_PRODUCTS, dry_run=True, sync=True)
    assert not folder.settings.home.exists()
    assert (dry.added, dry.sample[0]["value"], items.added) == (4, 170, 4)
    real = folder.import_events(SHOPIFY_ORDERS)
    assert (dry.added, dry.users, dry.actions) == (real.added, real.users, real.actions)
    stored = {path: path.read_bytes() for path in folder.path.glob("home/**/*.*")}
    assert folder.import_events(SHOPIFY_ORDERS, dry_run=True).added == 0
    assert folder.import_items(SHOPIFY_PRODUCTS, dry_run=True).added == 4
    assert stored == {path: path.read_bytes() for path in folder.path.glob("home/**/*.*")}


def test_many_users_are_estimated_in_bounded_memory(folder, monkeypatch):
    monkeypatch.setattr("recsys.importing.tally.MAX_EXACT", 2000)
    report = folder.import_events("user,item" + "".join(f"\n{n},i" for n in range(30_000)))
    assert (report.users, report.items) == (pytest.approx(30_000, rel=0.07), 1)


def test_rows_without_an_order_are_no_purchases_and_share_no_user(folder):
    folder.import_events("user,session,item,order_id,sales\nann,a,x,NA,\n,b,x,NA,\nann,a,y,5,9.5")
    assert folder.events(*SALE) == [
        ("ann", "x", "click", None, None),
        ("b", "x", "click", None, None),
        ("ann", "y", "purchase", 9.5, "5"),
    ]


def test_an_id_of_any_name_weighted_tags_and_guarded_codes(folder):
    folder.import_items('recipe_id,name,tags,ean\nr1,Stew,Winter|12;One pot|3,"=""0012"""')
    stew = folder.items()["r1"]
    assert (stew.tags, stew.properties) == (("Winter", "One pot"), {"ean": "0012"})


def test_magento_products_are_hidden_by_either_flag(folder):
    text = "sku,name,product_online,visibility\n"
    text += 'a,Bag,1,"Catalog, Search"\na,Sac,,\nb,Off,2,Catalog\nc,Part,1,Not Visible Individually'
    folder.import_items(text)
    found = [(item.title, item.hidden) for item in folder.items().values()]
    assert found == [("Bag", False), ("Off", True), ("Part", True)]


def test_accounting_negatives_and_a_stray_word_among_prices(folder):
    folder.import_events("user,item,qty,price\nu,i,(2),3\nu,i,1-,3")
    assert folder.events("action", "value") == [("refund", -6), ("refund", -3)]
    report = folder.import_items("id,price\n1,5\n2,6.5\n3,#N/A\n4,ask")
    prices = [(item.properties or {}).get("price") for item in folder.items().values()]
    assert prices == [5, 6.5, None, "ask"]
    assert "property price do not fit" in folder.said(report, "items")


def test_other_columns_tell_the_decimal_mark_where_a_column_does_not(folder):
    folder.import_events("user;item;qty;price;date\nu;i;1.200;3,39;14.03.2024")
    folder.import_events('user,item,qty,price\nu,j,"1,200",3.39', "english.csv")
    assert folder.events("value") == [(4068,), (4068,)]
    folder.import_items("id;stock;kg;price\n1;1.200;1,250;1\u00a0299,00\u00a0€\n2;3;2;#DIV/0!")
    assert folder.items()["1"].properties == {"stock": 1200, "kg": 1.25, "price": 1299}
    assert folder.items()["2"].properties == {"stock": 3, "kg": 2}
    report = folder.import_items("id;kg\n3;1,250", "unclear.csv")
    assert folder.items()["3"].properties == {"kg": "1,250"}
    assert "may mark thousands or decimals" in folder.said(report, "items")


def test_dates_that_a_spreadsheet_rewrote_become_iso_text(folder):
    text = "id,a,b,c,d\n1,02.01.2024,1/2/2024 9:04 PM,2 Jan 2024,1/2/2024\n2,,1/31/2024 1:00 AM,,"
    report = folder.import_items(text)
    dates = ["2024-01-02", "2024-01-02 21:04:00", "2024-01-02", "1/2/2024"]
    assert list(folder.items()["1"].properties.values()) == dates
    assert "its day is in doubt" in folder.said(report, "items")


def test_woocommerce_files_that_other_programs_have_saved(folder):
    folder.import_items(WOO_PRODUCTS.replace(",-1,", ",-1.0,"))
    assert folder.items()["41"].hidden
    folder.import_events(WOO_ORDERS["lines in one cell"].replace(",", ", "))
    assert folder.events("item", "value") == [("30", 24), ("40", 20)]


INVOICES = """\
InvoiceNo,StockCode,Description,Quantity,UnitPrice,CustomerID
1,POST,POSTAGE,1,18,17.0
1,DOT,Dotcom Postage,1,5,17.0
1,C2,CARRIAGE,1,50,17.0
1,21,Postage stamp album,1,4,17.0
2,22,Baby carriage,1,90,
3,22,Baby carriage,1,90,18.0
4,22,manual,-1,0,
"""


def test_a_catalogue_made_from_invoices_hides_postage_and_says_so(folder):
    said = folder.said(folder.import_items(INVOICES), "items")
    assert {id for id, item in folder.items().items() if item.hidden} == {"POST", "DOT", "C2"}
    assert "postage or fees: C2 (CARRIAGE), DOT (Dotcom Postage), POST (POSTAGE);" in said
    assert folder.import_items(INVOICES).added == 0


@pytest.mark.parametrize(
    "rows", ["id,title\n1,Shipping", "user,action,id,title\nu,view,1,Shipping"]
)
def test_other_tables_hide_nothing_by_its_title(folder, rows):
    folder.import_items(rows)
    assert not folder.items()["1"].hidden


def test_the_summary_says_what_became_of_guests_and_unknown_items(folder):
    folder.import_items("sku,title\n21,Album\n22,Pram", sync=True)
    said = folder.said(folder.import_events(INVOICES))
    assert "an order without a user counts as a user of its own, order:ID" in said
    assert "3 of the 5 items are in no catalogue" in said and "they are on no list" in said
