"""`recsys up` under steady traffic and frequent retraining, with the dashboard open on it.

RECSYS_TEST_SOAK_MINUTES sets the length: 1440 is a day.
"""

import os
import time
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest

from bench.operations.traffic import Traffic
from recsys.settings import load
from recsys.training import versions
from tests.support.browser import chromium
from tests.support.up import Up

MINUTES = float(os.environ.get("RECSYS_TEST_SOAK_MINUTES", 4))
SAMPLES = 60
SETTINGS = """
[api]
refresh_seconds = 0.25
[analytics]
click_minutes = 2  # So that the join's state turns over within a short run.
[schedule]
train = "*/2 * * * *"
[experiments.personal]
control.ranking.source = "trending"
blend = {}
"""
#: From the second quarter of the run to the last: the growth allowed, as a factor and an amount.
FLAT = {
    "up, MB": (1.02, 1),
    "schedule, MB": (1.02, 1),
    "dataflows, MB": (1.1, 5),
    "api, MB": (1.1, 5),
    "open files": (1.1, 5),
    "page heap, MB": (1.1, 0.2),
    "page nodes": (1.1, 0),
    "page listeners": (1.1, 0),
}


def sample(processes, devtools):
    devtools.send("HeapProfiler.collectGarbage")
    page = {m["name"]: m["value"] for m in devtools.send("Performance.getMetrics")["metrics"]}
    return {
        **{f"{name}, MB": each.memory_info().rss / 1e6 for name, each in processes.items()},
        "open files": sum(each.num_fds() for each in processes.values()),
        "page heap, MB": page["JSHeapUsedSize"] / 1e6,
        "page nodes": page["Nodes"],
        "page listeners": page["JSEventListeners"],
    }


@pytest.mark.timeout(0)
def test_soak(benchmark, figures, site):
    site.home.mkdir()
    traffic = Traffic(site.home, time.time(), readers=500)
    site.set(redis_url=None, orders=traffic.orders, payments=traffic.payments)
    site.append("recsys.toml", [SETTINGS])
    traffic.write_past()
    site.recsys("train")
    running = Up(site)
    processes = {name: running.part(name) for name in ("schedule", "dataflows", "api", "redis")}
    processes["up"] = psutil.Process(running.child.pid)
    address, faults = urlsplit(running.url), []

    def soak():
        for _ in range(SAMPLES):
            page.wait_for_timeout(MINUTES * 60_000 / SAMPLES)
            assert page.locator("#state").inner_text().startswith("Live"), page.inner_text("body")
            print(latest := sample(processes, devtools), flush=True)
            yield latest

    end = traffic.start(address.hostname, address.port, visits_a_second=4)
    try:
        with chromium() as browser:
            page = browser.new_page()
            page.on("pageerror", lambda error: faults.append(error))
            devtools = page.context.new_cdp_session(page)
            devtools.send("Performance.enable")
            page.goto(running.url)
            samples = benchmark.pedantic(lambda: list(soak()))
    finally:
        end()

    for name in samples[0]:
        quarters = np.median(np.reshape([each[name] for each in samples], (4, -1)), axis=1)
        figures[f"Soak of {MINUTES:g} minutes"][name] = {
            f"quarter {number}": value for number, value in enumerate(quarters, 1)
        }
    assert not faults
    assert "restarting" not in running.child.output
    assert len(versions.versions(load())[1]) > 1
    for name, (factor, amount) in FLAT.items():
        row = figures[f"Soak of {MINUTES:g} minutes"][name]
        assert row["quarter 4"] <= row["quarter 2"] * factor + amount, name
