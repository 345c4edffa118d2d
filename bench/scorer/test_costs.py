"""What filters, building, changes and files cost, and how close the scan comes to the hardware."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import pytest
from threadpoolctl import threadpool_limits

from bench.scorer.peers import numpy_search
from bench.scorer.rows import metric, rows_and_queries
from bench.scorer.timing import calls, measure, seconds
from bench.support.targets import at_most
from recsys._scorer import kernels
from recsys.score import Filter, Index


@pytest.mark.parametrize("case", ["exclude 200", "allow 10%", "allow 0.1%"])
@pytest.mark.parametrize("kind", ["clustered", "gaussian", "als"])
def test_filters(benchmark, figures, kind, case):
    rows, queries = rows_and_queries(kind, 100_000, 128)
    search = partial(Index(rows, metric=metric(kind)).search, threads=1)
    shuffled = np.random.default_rng(0).permutation(len(rows))
    options = {
        "exclude 200": {"exclude": shuffled[:200].tolist()},
        "allow 10%": {"allow": Filter(shuffled[:10_000])},
        "allow 0.1%": {"allow": Filter(shuffled[:100])},
    }[case]
    run, count = calls(search, queries, 10, batch=False)
    plain = seconds(run) / count
    filtered = measure(benchmark, *calls(partial(search, **options), queries, 10, batch=False))
    row = figures["Scorer: µs for one query with a filter"].setdefault(kind, {"none": plain * 1e6})
    row[case] = f"{filtered * 1e6:.1f} ({filtered / plain:.2f}x)"
    reached = {"exclude 200": 1.7, "allow 10%": 3.5}.get(case, 1.3) if kind == "als" else 1.3
    at_most("The time over that without a filter", filtered / plain, 1.3, reached)


@pytest.mark.parametrize(
    ("kind", "n"), [("clustered", 10**6), ("gaussian", 10**6), ("gaussian", 10**7)]
)
def test_size(benchmark, figures, kind, n):
    rows, queries = rows_and_queries(kind, n, 64)
    before = psutil.Process().memory_info().rss
    built = []
    build = measure(benchmark, lambda: built.append(Index(rows)), 1, rounds=1)
    memory = (psutil.Process().memory_info().rss - before) / rows.nbytes
    index = built.pop()
    with threadpool_limits(1):
        numpy_query = seconds(lambda: numpy_search(rows.T, queries[0], 10))
    run, count = calls(partial(index.search, threads=1), queries, 10, batch=False)
    ids = iter(np.random.default_rng(0).permutation(n).tolist())
    figures["Scorer: size"][f"{kind} {n:,} x 64"] = {
        "memory / matrix": memory,
        "build s": build,
        "build / NumPy query": build / numpy_query,
        "query µs": seconds(run) / count * 1e6,
        "upsert µs": seconds(lambda: index.upsert([next(ids)], queries[:1]), 0.02) * 1e6,
        "remove µs": seconds(lambda: index.remove([next(ids)]), 0.002) * 1e6,
    }
    at_most("Memory over the matrix", memory, 1.5)
    at_most("The build, in NumPy queries", build / numpy_query, 200)


def test_files(benchmark, figures, tmp_path):
    index, path = Index(rows_and_queries("gaussian", 10**6, 64)[0]), tmp_path / "index"
    save = seconds(lambda: index.save(path))
    load = measure(benchmark, lambda: Index.load(path), 1, rounds=3)
    figures["Scorer: files"]["1,000,000 x 64"] = {"save s": save, "load s": load}


@pytest.fixture(scope="module")
def limits(tmp_path_factory):
    if "avx2" not in kernels():
        pytest.skip("the limits are measured with x86 instructions")
    program, source = (
        tmp_path_factory.mktemp("limits") / "limits",
        Path(__file__).with_name("limits.rs"),
    )
    flags = ["--edition=2024", "-O", "-Ctarget-cpu=native"]
    subprocess.run(["rustc", *flags, source, "-o", program], check=True)
    return json.loads(subprocess.check_output(program))


@pytest.mark.parametrize("kernel", kernels())
def test_kernels(benchmark, figures, limits, kernel):
    """Gaussian rows, of which the scan can skip none."""
    rows, queries = rows_and_queries("gaussian", 10**6, 64)
    index = Index(rows)
    index._native.use_kernel(kernel)
    search = partial(index.search, threads=1)
    run, count = calls(search, queries[:8], 10, batch=False)
    read = rows.size / 1e9 / (seconds(run) / count)
    products = (
        rows.size / 1e9 / measure(benchmark, *calls(search, queries[:64], 10, True), rounds=3)
    )
    figures["Scorer: kernels at 1,000,000 x 64"][kernel] = {
        "one query, GB/s": read,
        "limit, GB/s": limits["memory"],
        "batch, GMAC/s": products,
        "limit, GMAC/s": limits.get(kernel, ""),
    }


def test_import(benchmark, figures):
    def start(module):
        return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True)

    numpy, ours = (
        seconds(start("numpy"), 0.5),
        measure(benchmark, start("recsys.score"), 1, rounds=7),
    )
    figures["Scorer: import, ms"]["python -c"] = {"numpy": numpy * 1e3, "recsys.score": ours * 1e3}
    at_most("The import's time over NumPy's", ours / numpy, 2)
