"""The code blocks of the manual's pages, and a shell to run them in."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """`page` is a path from the project's root."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def shell(site, script, url="localhost:8000"):
    """The script's output. `url` stands in for the manual's address."""
    environment = site.environment()
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    command = ["bash", "-euo", "pipefail", "-c", script.replace("localhost:8000", url)]
    done = subprocess.run(command, cwd=site.folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert '{"error"' not in done.stdout, done.stdout
    return done.stdout
