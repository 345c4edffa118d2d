"""Running dataflows in the test's own process, and reading their views."""

import runpy
from importlib.util import find_spec

from bytewax.testing import run_main

from recsys.analytics.figures import view_rows
from recsys.settings import load
from recsys.store import connect
from tests.analytics.oracle import counted

DAY = 86400
#: 2025-01-01, at noon UTC.
NOON = 1_735_732_800


def add(site, **logs):
    """Append lines to each input's file."""
    site.set(**{name: site.append(f"{name}.log", lines) for name, lines in logs.items()})


def define(site, sql):
    (site.folder / "views.sql").write_text(sql)
    site.set(views=site.folder / "views.sql")


def run(site, *names, **logs):
    """Append the lines, and run each dataflow to the end of its input."""
    add(site, **logs)
    site.set(follow=False)
    for name in names:
        run_main(runpy.run_path(find_spec(f"dataflows.{name}").origin)["flow"])


def result(site, view):
    settings = load(site.variables(), site.folder)
    with connect(settings) as store:
        return view_rows(settings, store, view)


def rows(site, view):
    return [tuple(row.values()) for row in result(site, view).rows]


def found(site, names):
    return counted({name: result(site, name).rows for name in names})


def state_keys(site):
    """The keys that hold the working state of joins and summaries, with their sizes."""
    patterns = ("*join:*:pending", "*join:*:due", "*summary:*:*:*:*", "*summary:*:work")
    keys = {key for pattern in patterns for key in site.redis.scan_iter(pattern, count=10_000)}
    return {key: site.redis.memory_usage(key, samples=0) for key in keys}
