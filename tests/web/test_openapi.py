import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance"
CHECKS += ",response_schema_conformance"
EXAMPLES = os.environ.get("RECSYS_TEST_EXAMPLES", "12")


@pytest.mark.slow
def test_schemathesis_finds_no_server_error_and_no_reply_outside_the_description(site, start):
    api = start()
    api.add("0", title="Zero", channels=["0"], tags=["0"])
    api.apply(*({"user": n % 3, "item": n, "channel": "0"} for n in range(30)))
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{api.url}/openapi.json"]
    command += ["--checks", CHECKS, "--seed", "1", "--max-examples", EXAMPLES, "--no-color"]
    command += ["--phases", "fuzzing" if EXAMPLES == "12" else "coverage,fuzzing,stateful"]
    command += ["--suppress-health-check", "all", "--request-timeout", "60"]
    run = subprocess.run(command, cwd=site.folder, capture_output=True, text=True, check=False)
    print(run.stdout)
    assert run.returncode == 0, run.stderr
    statuses = {key.partition('status="')[2][:1] for key in api.metrics() if "status=" in key}
    assert statuses == {"2", "4"}
