"""`recsys evaluate` with default settings on public logs, against the margins that we promise."""

import pytest

from bench.support.targets import at_least

pytestmark = pytest.mark.timeout(1800)

#: A folder in RECSYS_TEST_DATA, more arguments, and the target and reached ratio to each baseline.
LOGS = {
    "globo": (
        ["--map", "item=click_article_id", "time=click_timestamp", "--test-days", 3],
        {"nightly ALS": (4, 6.9), "live popularity": (1.1, 1.23)},
    ),
    "ml-latest-small": ([], {"nightly ALS": (2, 2.8)}),
    "movietweetings": ([], {"nightly ALS": (1.2, 1.4)}),
}
FILES = {
    "globo": ["."],
    "ml-latest-small": ["ratings.csv", "movies.csv"],
    "movietweetings": ["ratings.dat", "movies.dat"],
}


@pytest.mark.parametrize("name", LOGS)
def test_the_blend_beats_the_baselines(benchmark, figures, site, real_data, name):
    if not (real_data / name).exists():
        pytest.skip(f"there is no {name} in RECSYS_TEST_DATA")
    (options, margins), (events, *items) = LOGS[name], (real_data / name / f for f in FILES[name])
    site.set(timezone="America/Sao_Paulo" if name == "globo" else None)
    arguments = ["evaluate", events, *(f"--items={path}" for path in items), *options]
    results = benchmark.pedantic(site.json, arguments, rounds=1)["results"]
    for result in results:
        low, high = result["interval"]
        figures[f"NDCG@10 on {name}"][result["method"]] = {
            "NDCG": f"{result['ndcg']:.4f}",
            "95%": f"{low:.4f} to {high:.4f}",
            "coverage": result["coverage"],
            "blend is": result["ratio"] or "",
        }
    ratios = {result["method"]: result["ratio"] for result in results}
    for method, (target, reached) in margins.items():
        at_least(f"the blend's NDCG over that of {method}", ratios[method], target, reached, 0.1)
    for result in results:
        assert result["ratio_interval"] is None or result["ratio_interval"][1] >= 1
