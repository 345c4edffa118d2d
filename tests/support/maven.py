"""Java libraries from Maven, kept in the user's cache."""

import hashlib
import shutil
import subprocess

import pytest
from platformdirs import user_cache_path

from tests.support.processes import exclusive

CACHE = user_cache_path("recsys")

POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>local</groupId><artifactId>jars</artifactId><version>1</version>
<dependencies>{}</dependencies></project>"""
DEPENDENCY = """<dependency>
<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"""


def require(*programs):
    """Skip the test unless these programs are installed."""
    for program in programs:
        if not shutil.which(program):
            pytest.skip(f"needs `{program}` on PATH")


def jars(*coordinates, transitive=True):
    """A folder with the jar of each `group:artifact:version`, and those that they depend on."""
    require("java")
    digest = hashlib.sha256(repr((coordinates, transitive)).encode()).hexdigest()[:8]
    folder = CACHE / "jars" / f"{coordinates[0].split(':')[1]}-{digest}"
    with exclusive(folder / "lock"):
        if not (folder / "lib").exists():
            require("mvn")
            dependencies = "".join(DEPENDENCY.format(*each.split(":")) for each in coordinates)
            (folder / "pom.xml").write_text(POM.format(dependencies))
            options = ["-DoutputDirectory=partial", "-DincludeScope=runtime"]
            options.append(f"-DexcludeTransitive={str(not transitive).lower()}")
            command = ["mvn", "-q", "-B", "dependency:copy-dependencies", *options]
            subprocess.run(command, cwd=folder, check=True)
            (folder / "partial").rename(folder / "lib")
    return folder / "lib"
