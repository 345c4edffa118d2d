import re
from pathlib import Path

MANUAL = Path(__file__).parents[2] / "docs" / "api.md"


def test_the_manuals_example_runs(api):
    script = re.search(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    shell = api.site.spawn(["sh", "-ec", script.replace(":8000", f":{api.port}")])
    assert shell.wait(60) == 0
    assert '"error"' not in shell.output
    api.server.wait_until(lambda: api.recommended("ann", tag="space") == ["43"])
