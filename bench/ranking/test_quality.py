"""`recsys evaluate` with default settings on public logs, against the margins that we promise."""

import pytest

pytestmark = pytest.mark.timeout(1800)

#: A folder in RECSYS_TEST_DATA, more arguments, and the least ratio to each baseline.
LOGS = {
    "globo": (
        ["--map", "item=click_article_id", "time=click_timestamp", "--test-days", 3],
        {"nightly ALS": 4, "live popularity": 1.1},
    ),
    "ml-latest-small": ([], {"nightly ALS": 2}),
    "movietweetings": ([], {"nightly ALS": 1.2}),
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
    for result in results:
        assert result["ratio"] is None or result["ratio"] >= margins.get(result["method"], 0)
        assert result["ratio_interval"] is None or result["ratio_interval"][1] >= 1
