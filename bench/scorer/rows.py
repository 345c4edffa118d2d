"""Generated matrices, each with 256 queries of the same kind."""

from functools import lru_cache

import numpy as np

from bench.models.generated import clicks
from tests.support.maven import CACHE

QUERIES = 256


@lru_cache(maxsize=1)
def rows_and_queries(kind, n, d):
    """ALS factors are ranked by dot product; the others have length 1 and are ranked by cosine."""
    if kind == "als":
        return _als(n, d)
    random = np.random.default_rng(n + d)
    rows = random.standard_normal((n + QUERIES, d), np.float32)
    match kind:
        case "clustered":  # 100 clusters, and a variance that falls as 1/i along rotated axes.
            rows += random.standard_normal((100, d), np.float32)[
                random.integers(100, size=len(rows))
            ]
            axes = np.linalg.qr(random.standard_normal((d, d)))[0]
            rows = rows @ (axes / np.sqrt(np.arange(1, d + 1))[:, None]).astype(np.float32)
        case "identical":
            rows[:n] = rows[0]
        case "cone":
            rows = rows * np.float32(0.01) + random.standard_normal(d, np.float32)
        case "outlier":
            rows[:, d // 2] *= 100
    rows /= np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows[:n], rows[n:]


def metric(kind):
    return "dot" if kind == "als" else "cosine"


def _als(n, d):
    path = CACHE / "scorer" / f"als-{n}-{d}.npy"
    if not path.exists():
        from implicit.cpu.als import AlternatingLeastSquares
        from scipy.sparse import csr_matrix
        from threadpoolctl import threadpool_limits

        user, item = clicks(users=n, items=n, each=10)
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(
                d, regularization=5, alpha=10, iterations=5, random_state=0
            )
            model.fit(
                csr_matrix((np.ones(len(user), np.float32), (user, item))), show_progress=False
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, np.vstack([model.item_factors, model.user_factors[:QUERIES]]))
    factors = np.load(path)
    return factors[:n], factors[n:]
