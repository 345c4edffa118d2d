"""Every command and dataflow, from start to exit."""

import subprocess
import sys
import time

import pytest

from bench.support.inputs import into_memory
from bench.support.targets import at_most
from bench.wide.generated import item
from tests.support.sales import sales_lines

pytestmark = pytest.mark.timeout(3600)

FLOWS = (
    "hot new catalogue profiles trends visitors attribution orders views archive popular shows all"
)


def seconds(run, *arguments, **options):
    began = time.perf_counter()
    run(*arguments, **options)
    return time.perf_counter() - began


def time_each(benchmark, shop, commands):
    benchmark.pedantic(lambda: [shop.timed(name, *words) for name, words in commands.items()])


def test_commands_that_answer_at_once(benchmark, shop):
    user, guest, leaver = shop.users[400:403]
    shop.append("users.txt", shop.users[:400])
    commands = {
        "recommend, the first": ["recommend", user],
        "recommend": ["recommend", user],
        "similar": ["similar", item(0)],
        "popular": ["popular"],
        "placement": ["placement", "home", "--user", user],
        "history": ["history", user],
        "pins": ["pins", "home", "--pin", item(1)],
        "export --placement": ["export", "e.csv", "--placement", "home", "--users", "users.txt"],
        "merge": ["merge", user, "--from", guest],
        "erase": ["erase", leaver],
        "query": ["query", "v"],
        **{name: [name] for name in ("imports", "models", "experiments", "status")},
    }
    time_each(benchmark, shop, commands)


def test_commands_that_read_files_again(benchmark, shop):
    commands = {
        "import items --sync, again": ["import", "items", "items.csv", "--sync", "--force"],
        "import events --dry-run, again": ["import", "events", "events.csv", "--dry-run"],
        "export": ["export", "lists.parquet"],
    }
    time_each(benchmark, shop, commands)


def test_commands_that_read_all_history(benchmark, shop):
    shop.append("wrong.csv", ["user,item", f"someone,{item(0)}"])
    wrong = shop.json("import", "events", "wrong.csv")["id"]
    commands = {
        "backup": ["backup", "../backup"],
        "import undo": ["import", "undo", wrong],
        "verify": ["verify"],
        "restore": ["restore", "../backup"],
        "rebuild": ["rebuild"],
    }
    time_each(benchmark, shop, commands)


def test_dataflows(benchmark, shop, size, site, own_redis, figures):
    orders, payments = sales_lines(size.events // 10, seed=77)
    site.use(own_redis)
    site.set(
        events=shop.folder / "events.log",
        articles=shop.folder / "articles.log",
        orders=site.append("orders.log", orders),
        payments=site.append("payments.log", payments),
        views=shop.folder / "views.sql",
    )

    def run():
        for name in FLOWS.split():
            site.redis.flushdb()
            into_memory(shop.folder)
            flow = site.start_flow(name, follow=False, home=site.folder / name)
            row = figures["Dataflows, seconds"].setdefault(name, {})
            row[str(size)] = seconds(flow.wait, 1800)

    benchmark.pedantic(run)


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
    at_most("the slowest start over numpy's", max(best.values()) / best["import numpy"], 2)
