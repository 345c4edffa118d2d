"""Carts and next orders on a real shop, with default settings, against the simple methods."""

import duckdb
import pytest

from bench.support.targets import at_least
from recsys.evaluation import evaluate
from recsys.importing.in_memory import read_events, read_items
from recsys.settings import Settings

pytestmark = pytest.mark.timeout(1800)

#: For each task, the baseline to beat, and the target and reached ratio to it.
AIMS = {
    "carts": ("weighted co-occurrence", 1.05, 1.08),
    "next_orders": ("own counts times popularity", 1.03, 0.99),
}


def test_carts_and_next_orders(benchmark, figures, real_data, tmp_path, monkeypatch):
    if not (real_data / "retail").exists():
        pytest.skip("there is no retail in RECSYS_TEST_DATA")
    # Sales of products, without returns, postage and fees.
    duckdb.read_csv(str(real_data / "retail" / "*.csv"), all_varchar=True).filter(
        "Quantity::DOUBLE > 0 AND UnitPrice::DOUBLE > 0 AND regexp_matches(StockCode, '^[0-9]')"
    ).write_csv(sales := str(tmp_path / "sales.csv"))
    # Tuning a nightly ALS would take most of the time, and neither task uses it.
    monkeypatch.setattr(evaluate, "_baselines", lambda *_: ({}, {}))
    settings = Settings()
    log = read_events([sales], settings), read_items([sales], settings)
    report = benchmark.pedantic(evaluate.evaluate, (*log, settings), rounds=1)
    ratios = {}
    for name in AIMS:
        task = getattr(report, name)
        for result in task.results:
            ratios[name, result.method] = result.ratio
            figures[f"NDCG@10 on {task.trials} {name}"][result.method] = {
                "NDCG": f"{result.ndcg:.4f}",
                "blend is": f"{result.ratio:.3f}",
                "95% of that": "{:.3f} to {:.3f}".format(*result.ratio_interval),
            }
    for name, (method, target, reached) in AIMS.items():
        at_least(f"{name}: the blend over {method}", ratios[name, method], target, reached, 0.02)
