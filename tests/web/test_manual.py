from tests.support.manual import blocks, shell


def test_the_manuals_example_runs(api):
    shell(api.site, blocks("docs/api.md", "sh")[0], api.url)
    api.server.wait_until(lambda: api.recommended("ann", tag="space") == ["43"])
