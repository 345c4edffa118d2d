"""Fixtures for every benchmark: the tests' servers and sites, the peers, and a table of figures."""

from collections import defaultdict

import pytest
from rich.console import Console
from rich.table import Table

from bench.support import targets
from bench.support.peers import Spark
from tests.conftest import (  # noqa: F401
    cluster,
    own_redis,
    real_data,
    shared_cluster,
    shared_redis,
    site,
)
from tests.support.kafka import KafkaBroker

_tables = defaultdict(dict)


@pytest.fixture(scope="session")
def figures():
    """`figures[title][row] = {column: value}` is printed when the run ends."""
    return _tables


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    """A broker tuned for speed rather than for a quick start."""
    options = ("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=5")
    with KafkaBroker(tmp_path_factory.mktemp("kafka"), java_options=options) as broker:
        yield broker


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with Spark(tmp_path_factory.mktemp("spark")) as peer:
        yield peer


def pytest_terminal_summary(terminalreporter):
    console = Console(width=140, color_system=None)
    for title, rows in _tables.items():
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        table = Table("", *columns, title=title, title_justify="left")
        for name, row in rows.items():
            table.add_row(name, *(_cell(row.get(column, "")) for column in columns))
        with console.capture() as capture:
            console.print(table)
        terminalreporter.write(capture.get())
    if targets.shortfalls:
        terminalreporter.section("short of a target, but no regression")
        for line in targets.shortfalls:
            terminalreporter.line(line)


def _cell(value):
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"
