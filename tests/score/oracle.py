"""Float64 brute force, and rows of the kinds that trouble an int8 scan."""

import numpy as np

from recsys.score import Index

KINDS = [
    "gaussian", "clustered", "falling norms", "mixed magnitudes", "identical", "duplicates",
    "cone", "outlier dimension", "signs", "sparse", "small integers",
]  # fmt: skip


def make_rows(kind, rng, n, d):
    noise = rng.standard_normal((n, d))
    match kind:
        case "gaussian":
            rows = noise
        case "clustered":
            centres = rng.standard_normal((8, d))[rng.integers(8, size=n)]
            rows = (centres + 0.5 * noise) / np.arange(1, d + 1)
        case "falling norms":
            rows = noise * rng.lognormal(0, 1.5, (n, 1))
        case "mixed magnitudes":
            rows = noise * 10.0 ** rng.integers(-8, 8, (n, 1))
        case "identical":
            rows = np.repeat(noise[:1], n, axis=0)
        case "duplicates":
            rows = noise[rng.integers(max(1, min(n, 5)), size=n)]
        case "cone":
            rows = rng.standard_normal(d) + noise * 10.0 ** rng.integers(-7, 0)
        case "outlier dimension":
            rows = noise * np.where(np.arange(d) == d // 2, 1000, 1)
        case "signs":
            rows = np.sign(noise)
        case "sparse":
            rows = noise * (rng.random((n, d)) < 0.05)
        case "small integers":
            rows = np.round(noise)
    return rows.astype(np.float32)


def build(kernel, *args, **kwargs):
    index = Index(*args, **kwargs)
    index._native.use_kernel(kernel)
    return index


def assert_best(found, rows, query, k, metric):
    """`found` is the best k of `rows`, a dict by id, as far as float32 can tell."""
    ids, scores = found[0].tolist(), found[1].astype(np.float64)
    assert len(ids) == len(set(ids)) == min(k, len(rows))
    if not ids:
        return
    matrix, query = np.array(list(rows.values()), np.float64), np.asarray(query, np.float64)
    sizes = np.linalg.norm(matrix, axis=1) * np.linalg.norm(query)
    truth = matrix @ query
    if metric == "cosine":
        truth, sizes = truth / np.where(sizes > 0, sizes, 1), np.sign(sizes)
    margin = sizes * 6e-8 * (4 + np.sqrt(len(query)))
    place = {id: at for at, id in enumerate(rows)}
    chosen = [place[id] for id in ids]
    assert (abs(scores - truth[chosen]) <= margin[chosen]).all()
    assert (np.delete(truth - margin, chosen) <= scores[-1]).all()
    ranks = list(zip(-scores, ids, strict=True))
    assert ranks == sorted(ranks)


def assert_same(found, expected):
    assert found[0].tolist() == expected[0].tolist()
    assert found[1].tolist() == expected[1].tolist()


def unpadded(found, row):
    real = found[1][row] > -np.inf
    return found[0][row][real], found[1][row][real]
