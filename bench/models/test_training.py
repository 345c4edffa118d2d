"""Explicit ALS beside Spark MLlib, and the fold-in beside `implicit`'s.

Our time starts at raw columns. Spark's starts at cached integer ids, and is its best round.
"""

import timeit
from functools import partial
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from bench.models import generated
from bench.support.targets import at_most
from recsys.algorithms.fit import fit
from recsys.algorithms.interactions import from_columns
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings.training import Training

pytestmark = pytest.mark.timeout(1800)


def load(name, request):
    if name == "generated":
        return generated.ratings(100_000, 20_000, 3_000_000)
    path = next((request.getfixturevalue("real_data") / name).glob("ratings.*"))
    lines = path.read_text().replace("::", ",").splitlines()[path.suffix == ".csv" :]
    user, item, rating, _ = np.loadtxt(lines, delimiter=",").T
    return user.astype(int), item.astype(int), rating


def rmse(model, test):
    user = model.users.find(map(str, test["user"].to_pylist()))
    item = model.items.find(map(str, test["item"].to_pylist()))
    predicted = (model.users.matrix[user] * model.items.matrix[item]).sum(axis=1)
    errors = (predicted - test["rating"].to_numpy())[(user >= 0) & (item >= 0)]
    return float(np.sqrt(np.mean(errors**2)))


@pytest.mark.parametrize(
    ("name", "rank", "rounds"),
    [
        ("ml-latest-small", 10, 8),
        ("ml-latest-small", 64, 3),
        ("movietweetings", 10, 8),
        ("generated", 10, 3),
        ("generated", 64, 1),
    ],
)
def test_explicit_als(benchmark, figures, mllib, request, tmp_path, name, rank, rounds):
    user, item, rating = load(name, request)
    table = pa.table({"user": user, "item": item, "rating": rating})
    held_out = np.random.default_rng(0).random(len(table)) < 0.2
    train, test = table.filter(~held_out), table.filter(held_out)
    paths = {"train": str(tmp_path / "train"), "test": str(tmp_path / "test")}
    pyarrow.parquet.write_table(train, paths["train"])
    pyarrow.parquet.write_table(test, paths["test"])
    parameters = {"rank": rank, "iterations": 10, "regularization": 0.1}
    times, actions = np.zeros(len(train)), pa.repeat("rate", len(train))
    seeds, models = cycle(range(rounds)), []

    def ours():
        events = from_columns(train["user"], train["item"], times, actions, train["rating"])
        models.append(fit(events, Training("als-explicit", seed=next(seeds), **parameters)))

    benchmark.pedantic(ours, rounds=rounds)
    peer = mllib.ask(job="fit", seeds=list(range(rounds)), **paths, **parameters)
    error, peer_error = np.mean([rmse(model, test) for model in models]), np.mean(peer["rmse"])
    figures["Explicit ALS, 10 iterations (RMSE: mean over seeds)"][f"{name}, rank {rank}"] = {
        "ratings": len(train),
        "seconds": benchmark.stats["median"],
        "Spark seconds": min(peer["seconds"]),
        "times as fast": min(peer["seconds"]) / benchmark.stats["median"],
        "RMSE": f"{error:.4f}",
        "Spark RMSE": f"{peer_error:.4f}",
    }
    at_most("our RMSE over Spark's", error / peer_error, 1.01)


@pytest.mark.parametrize("length", [5, 20, 100, 5000])
def test_fold_in(benchmark, figures, length):
    random = np.random.default_rng(0)
    matrix = random.normal(0, 0.1, (100_000, 64)).astype(np.float32)
    items = Vectors([str(row) for row in range(len(matrix))], matrix)
    model = Model(Info("als", {"alpha": 5, "regularization": 10}), items, Vectors([], matrix[:0]))
    rows, weights = random.choice(len(matrix), length, replace=False), np.ones(length, "f4")
    liked = csr_matrix((1 + 5 * weights, rows, [0, length]), (1, len(matrix)))
    model.fold_in(rows, weights)
    vector = benchmark.pedantic(model.fold_in, (rows, weights, weights), rounds=50, iterations=10)
    with threadpool_limits(1, "blas"):
        peer = AlternatingLeastSquares(factors=64, regularization=10, num_threads=1)
        peer.item_factors = matrix
        theirs = partial(peer.recalculate_user, 0, liked)
        np.testing.assert_allclose(vector, theirs(), atol=1e-4 * np.abs(vector).max())
        seconds = np.median(timeit.repeat(theirs, repeat=50, number=10)) / 10
    figures["Fold-in at rank 64, µs"][f"{length} items"] = {
        "ours": benchmark.stats["median"] * 1e6,
        "implicit": seconds * 1e6,
    }
