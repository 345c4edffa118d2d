from recsys.cli.output import table
from recsys.cli.pages import show_page
from recsys.serve.replies import Page, Recommendation


def test_a_terminal_that_lacks_a_script_gets_escapes_and_json_stays_utf8(site, monkeypatch):
    site.recsys("import", "events", site.append("a.csv", ["user,item", "ann,新聞"]))
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert r"\u65b0\u805e" in site.recsys("recommend", "bob").stdout
    assert "新聞" in site.recsys("recommend", "bob", "--json").stdout


def test_an_amount_of_money_keeps_its_cents():
    amounts = [4.95, 39.0, 129.95, 999.99, 20253.74]
    cells = table({"revenue": amount} for amount in amounts).split()[1:]
    assert cells == ["4.95", "39", "129.95", "999.99", "20253.74"]


def test_a_reason_shows_its_largest_parts_and_the_sum_of_the_rest(capsys):
    why = {"a": 3.0, "b": 2.0, "c": 1.0, "d": 0.5, "e": 0.25, "f": -2.5}
    show_page(Page([Recommendation("hat", 4.25, "rules", why=why)], None, "", None, None), False)
    assert "a 3.00, f -2.50, b 2.00, c 1.00, 2 more 0.75" in capsys.readouterr().out
