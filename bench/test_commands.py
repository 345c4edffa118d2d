"""Every command and dataflow, on generated traffic of a usual size and of ten times that."""

import csv
import subprocess
import sys
import time
from itertools import islice

import pytest

from recsys.events import generate

pytestmark = pytest.mark.timeout(1800)

TITLE = "seconds from start to exit"
VIEW = "CREATE VIEW v AS SELECT channel, count(*) AS n FROM events GROUP BY 1"
FLOWS = "hot new catalogue profiles trends visitors attribution orders views archive all"


def seconds(run, *arguments, **options):
    began = time.perf_counter()
    run(*arguments, **options)
    return time.perf_counter() - began


def site_of(events):
    return generate.News(seed=77, readers=events // 50, articles=events // 100, seconds=7 * 86400)


def write_csv(path, records, names):
    with path.open("w", newline="") as file:
        rows = ([getattr(record, name) for name in names] for record in records)
        flat = (["|".join(c) if isinstance(c, tuple) else c for c in row] for row in rows)
        csv.writer(file).writerows([names, *flat])


@pytest.mark.parametrize("events", [100_000, 1_000_000])
def test_commands(benchmark, site, figures, events):
    news = site_of(events)
    names = ["user", "item", "time", "action", "channel", "request_id", "variant"]
    write_csv(site.folder / "events.csv", generate.events(news, events), names)
    write_csv(site.folder / "items.csv", news.items, ["id", "title", "channels", "tags"])
    [first] = islice(generate.events(news, events), 1)
    site.set(views=site.append("views.sql", [VIEW]))
    commands = {
        "import items": ["import", "items", "items.csv"],
        "import events": ["import", "events", "events.csv"],
        "import events, again": ["import", "events", "events.csv"],
        "train": ["train"],
        "recommend": ["recommend", first.user],
        "similar": ["similar", first.item],
        "export": ["export", "lists.parquet"],
        "query": ["query", "v"],
        **{name: [name] for name in ("models", "experiments", "status", "verify", "rebuild")},
    }

    def run():
        for name, arguments in commands.items():
            row = figures[TITLE].setdefault(f"recsys {name}", {})
            row[f"{events:,} events"] = seconds(site.recsys, *arguments)

    benchmark.pedantic(run, rounds=1)


@pytest.mark.parametrize("events", [100_000, 1_000_000])
def test_dataflows(benchmark, site, figures, events):
    news = site_of(events)
    orders, payments = generate.sales(events // 10, seed=77)
    site.set(
        events=site.append("events.log", generate.event_lines(news, events)),
        articles=site.append("articles.log", generate.article_lines(news)),
        orders=site.append("orders.log", orders),
        payments=site.append("payments.log", payments),
        views=site.append("views.sql", [VIEW]),
    )

    def run():
        for name in FLOWS.split():
            site.redis.flushdb()
            row = figures[TITLE].setdefault(f"dataflows.{name}", {})
            row[f"{events:,} events"] = seconds(site.run_flow, name, home=site.folder / name)

    benchmark.pedantic(run, rounds=1)


def test_start_up_takes_under_twice_numpys(benchmark, site, figures):
    def python(code):
        subprocess.run([sys.executable, "-c", code], check=True)

    starts = {
        "import numpy": lambda: python("import numpy"),
        "import recsys.score": lambda: python("import recsys.score"),
        "recsys --help": lambda: site.recsys("--help"),
    }
    best = benchmark.pedantic(
        lambda: {name: min(seconds(run) for _ in range(7)) for name, run in starts.items()},
        rounds=1,
    )
    figures["start-up"] = {name: {"ms": 1000 * taken} for name, taken in best.items()}
    assert max(best.values()) < 2 * best["import numpy"]
