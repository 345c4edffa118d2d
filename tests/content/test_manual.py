"""The manual's example, over HTTP and through a rebuild, with the encoder."""

from tests.support.api import Api
from tests.support.manual import blocks, shell


def test_the_manuals_example_runs_and_a_rebuild_keeps_the_vectors(site):
    page = "docs/content.md"
    (site.folder / "recsys.toml").write_text(blocks(page, "toml")[0])
    api = Api(site)
    assert "Long wool scarf" in shell(site, blocks(page, "sh")[0], api.url)
    api.server.wait_until(lambda: site.redis.hlen("recsys:encodings:vectors") == 2)
    api.server.wait_until(lambda: not site.redis.exists("recsys:lock:encoder"))
    served = api.read("/v1/items/hat/similar?source=text")["items"]
    assert [(pick["id"], pick["source"]) for pick in served] == [("scarf", "text")]
    api.server.stop()
    site.recsys("rebuild")
    assert site.json("similar", "hat", "--source", "text")["items"] == served
