def test_a_terminal_that_lacks_a_script_gets_escapes_and_json_stays_utf8(site, monkeypatch):
    site.recsys("import", "events", site.append("a.csv", ["user,item", "ann,新聞"]))
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    assert r"\u65b0\u805e" in site.recsys("recommend", "bob").stdout
    assert "新聞" in site.recsys("recommend", "bob", "--json").stdout
