"""The examples of the manual's page on filters."""

from tests.support.api import Api
from tests.support.manual import blocks, shell


def test_each_example_finds_the_hat_and_not_the_scarf(site):
    page, api = "docs/filters.md", Api(site, flows=False, ready=False)
    (commands,), (code,) = blocks(page, "sh"), blocks(page, "python")
    output = shell(site, commands, api.url)
    assert '"properties":{"url":"/hat","price":9.5}}]' in output
    assert "Scarf" not in output
    names = {}
    exec(code, names)
    assert names["table"]["url"].to_pylist() == ["/hat"]
