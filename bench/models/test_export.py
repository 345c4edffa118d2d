"""Top 10 for 100,000 users over 100,000 items at rank 64, beside `implicit` and Spark MLlib.

Our time includes building the index and leaving out seen items, which Spark does not do.
"""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from bench.models import generated
from recsys.algorithms.fit import fit
from recsys.algorithms.interactions import from_columns
from recsys.export.top_lists import top_lists
from recsys.model.model import Model
from recsys.model.vectors import Vectors
from recsys.settings.training import Training

pytestmark = pytest.mark.timeout(1800)

SIZE = 100_000


@pytest.fixture(scope="module")
def events():
    user, item = generated.clicks(SIZE, SIZE, each=20)
    return from_columns(user, item, np.ones(len(user)))


@pytest.fixture(scope="module")
def trained(events):
    model = fit(events, Training(iterations=5))
    assert (model.users.ids, model.items.ids) == (events.users, events.items)
    return model


def gaussian(model):
    """The scorer's hard case: no clusters, and no spread of norms to skip rows by."""
    random = np.random.default_rng(0)
    sides = (model.items, model.users)
    noise = (Vectors(v.ids, random.standard_normal(v.matrix.shape, np.float32)) for v in sides)
    return Model(model.info, *noise)


def report(figures, name, benchmark, seconds):
    figures["Top 10 for 100,000 users over 100,000 items"][name] = {
        "seconds": benchmark.stats["median"],
        "the peer's": seconds,
        "times as fast": seconds / benchmark.stats["median"],
    }


@pytest.mark.parametrize("vectors", ["trained", "gaussian"])
def test_beside_implicit(benchmark, figures, events, trained, vectors):
    model = trained if vectors == "trained" else gaussian(trained)
    lists = benchmark.pedantic(top_lists, (model, events, 10), rounds=3)
    seen = events.matrix(events.weight)
    with threadpool_limits(1, "blas"):  # As its documentation asks; it runs its own threads.
        peer = AlternatingLeastSquares(factors=64)
        peer.user_factors, peer.item_factors = model.users.matrix, model.items.matrix
        start = time.perf_counter()
        _, scores = peer.recommend(np.arange(SIZE), seen, N=10)
        report(figures, f"implicit, {vectors} vectors", benchmark, time.perf_counter() - start)
    np.testing.assert_allclose(lists["score"].to_numpy(), scores.ravel(), rtol=1e-4, atol=1e-6)


def test_beside_spark(benchmark, figures, events, trained, mllib, tmp_path):
    benchmark.pedantic(top_lists, (trained, events, 10), rounds=3)
    paths = {name: str(tmp_path / name) for name in ("users", "items")}
    for name, path in paths.items():
        values = pa.FixedSizeListArray.from_arrays(getattr(trained, name).matrix.ravel(), 64)
        table = pa.table({"id": np.arange(SIZE, dtype=np.int32), "features": values})
        pyarrow.parquet.write_table(table, path)
    peer = mllib.ask(job="recommend", n=10, **paths)
    report(figures, "Spark, trained vectors", benchmark, peer["seconds"])
    ours, _ = trained.index.search(trained.users.matrix[:100], 10)
    assert np.mean(ours == peer["first"]) > 0.99
