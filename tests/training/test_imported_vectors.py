"""Vectors that were trained elsewhere, through the commands."""

import numpy as np

from recsys import Recommender


def read_vectors(path):
    pairs = (line.split(":") for line in path.read_text().splitlines())
    return {id: np.array(values.split(), float) for id, values in pairs}


def test_sparrows_vectors_rank_as_numpys_cosine_does(site, real_data):
    folder = real_data / "sparrow"
    site.recsys("import", "vectors", folder)
    items, users = (read_vectors(folder / name) for name in ("item2vecEmb.csv", "userEmb.csv"))
    ids, matrix = np.array(list(items)), np.array(list(items.values()))
    matrix /= np.linalg.norm(matrix, axis=1, keepdims=True)

    def best(vector):
        return ids[np.argsort(-matrix @ vector)[:10]].tolist()

    with Recommender() as recommender:
        for user, vector in users.items():
            if vector.any():
                page = recommender.recommend(user, source="embedding")
                assert [item.id for item in page.items] == best(vector)
    printed = site.json("recommend", "10292", "--source", "embedding")["items"]
    assert [item["id"] for item in printed] == best(users["10292"])

    [zero, *_] = [user for user, vector in users.items() if not vector.any()]
    for source in ([], ["--source", "embedding"]):
        scores = [item["score"] for item in site.json("recommend", zero, *source)["items"]]
        assert len(scores) == 10
        assert np.isfinite(scores).all()
