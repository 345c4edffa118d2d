"""Implicit-feedback ALS (Hu, Koren and Volinsky), by the `implicit` library."""

from collections.abc import Mapping

from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from recsys.algorithms.interactions import Interactions
from recsys.model.vectors import Vectors


def factorize(likes: Interactions, parameters: Mapping[str, float]) -> tuple[Vectors, Vectors]:
    """Item and user vectors, where a liked item has the confidence 1 + alpha · weight."""
    # The library runs a thread a core, and BLAS threads under those only contend.
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(
            factors=parameters["rank"],
            regularization=parameters["regularization"],
            iterations=parameters["iterations"],
            random_state=parameters["seed"],
        )
        als.fit(likes.matrix(1 + parameters["alpha"] * likes.weight), show_progress=False)
    return Vectors(likes.items, als.item_factors), Vectors(likes.users, als.user_factors)
