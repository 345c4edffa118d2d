"""The manual's examples work as written. Pages with examples that need data test their own."""

import re
from itertools import accumulate

import pytest

from recsys.events.chunks import Chunk
from recsys.events.decoding import decode_events
from recsys.events.items import decode_items
from recsys.settings import Settings, load
from tests.support.api import Api
from tests.support.manual import ROOT, blocks, shell

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readme_runs(site):
    """Its first block is `make demo` and `make test`, and the demo has a test of its own."""
    _, commands, requests = blocks("README.md", "sh")
    ratings = [f"{user},{(user + step) % 9},5" for user in range(1, 30) for step in range(3)]
    site.append("ratings.csv", ["userId,movieId,rating", *ratings])
    site.append("movies.csv", ["movieId,title", *(f"{item},Film {item}" for item in range(9))])
    assert "Film 4" in shell(site, commands.partition("recsys up")[0].partition("\n")[2])

    api = Api(site)
    replies = shell(site, requests, api.url)
    assert '"accepted":1' in replies
    assert "Film 5" in replies
    assert "Film 4" not in replies

    (code,) = blocks("README.md", "python")
    names = {}
    exec(code, names)
    assert names["ids"][0] == 7


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_load_and_links_lead_somewhere(page, tmp_path):
    texts = blocks(page, "toml")
    for text in accumulate(texts) if page.name.startswith("guide") else texts:
        (tmp_path / "recsys.toml").write_text(text)
        load({}, tmp_path)  # Raises for an unknown name or a bad value.
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_records_of_the_dataflows_page_are_read():
    *events, item = (
        text.replace("\n", "").encode() for text in blocks("docs/dataflows.md", "json")
    )
    rows = decode_events(Chunk(0, 3, events, lambda: [0, 1, 2]), Settings()).rows
    assert rows.item == ["14299", "18577", "14299", "14299"]
    assert decode_items(Chunk(0, 1, [item], lambda: [0]), Settings()).rows[0].tags == ("weather",)
