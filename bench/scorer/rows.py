"""Matrices with queries that are not among their rows. All but the text are generated."""

import subprocess
from functools import lru_cache

import numpy as np

from bench.models.generated import clicks
from recsys.content.encoder import Encoder
from tests.support.maven import CACHE

MOST_QUERIES = 1000


@lru_cache(maxsize=1)
def rows_and_queries(kind, n, d, queries=256):
    """ALS factors are ranked by dot product; the others have length 1 and are ranked by cosine."""
    if kind in ("als", "text"):
        path = CACHE / "scorer" / f"{kind}-{n}-{d}-{MOST_QUERIES}.npy"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, _als(n, d) if kind == "als" else _text(n))
        rows = np.load(path)
        return rows[:n], rows[n : n + queries]
    random = np.random.default_rng(n + d)
    rows = random.standard_normal((n + queries, d), np.float32)
    match kind:
        case "clustered":  # 100 clusters, and a variance that falls as 1/i along rotated axes.
            rows += random.standard_normal((100, d), np.float32)[
                random.integers(100, size=len(rows))
            ]
            axes = np.linalg.qr(random.standard_normal((d, d)))[0]
            rows = rows @ (axes / np.sqrt(np.arange(1, d + 1))[:, None]).astype(np.float32)
        case "loose":  # 300 clusters that overlap, with equal variance along every axis.
            centres = random.standard_normal((300, d), np.float32)
            rows += centres[random.integers(300, size=len(rows))]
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
    """Items, then users."""
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    user, item = clicks(users=n, items=n, each=10)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(d, regularization=5, alpha=10, iterations=5, random_state=0)
        model.fit(csr_matrix((np.ones(len(user), np.float32), (user, item))), show_progress=False)
    return np.vstack([model.item_factors, model.user_factors[:MOST_QUERIES]])


def _text(n):
    """Debian's package summaries through all-MiniLM-L6-v2, in random order."""
    model = Encoder("Xenova/all-MiniLM-L6-v2").load()
    vectors = np.array(list(model.embed(_summaries(n + MOST_QUERIES), batch_size=64)), np.float32)
    return np.random.default_rng(0).permutation(vectors)


def _summaries(count):
    """Distinct, and sorted by length so that a batch holds little padding."""
    lines = subprocess.check_output(["apt-cache", "dumpavail"], text=True).splitlines()
    texts = sorted({line.partition(": ")[2] for line in lines if line.startswith("Description: ")})
    return sorted(np.random.default_rng(0).choice(texts, count, replace=False).tolist(), key=len)
