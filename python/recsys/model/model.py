"""A model: vectors for items and users, and what there is to know about how they were made."""

from collections.abc import Iterable
from functools import cached_property
from itertools import repeat
from math import inf, nan
from typing import TYPE_CHECKING, Literal

import numpy as np
from msgspec import Struct, structs

from recsys.model import fold_in
from recsys.model.vectors import Floats, Vectors
from recsys.settings.training import Algorithm

if TYPE_CHECKING:
    from recsys.score import Index

Kind = Algorithm | Literal["imported"]
#: An item with fewer users than this is rare: its clicks say little about what it is like.
FEW_USERS = 5


class Info(Struct, frozen=True):
    """Everything about a model but its vectors."""

    kind: Kind
    parameters: dict[str, int | float] = {}
    #: For each action whose values were ratings, the top of its scale.
    scales: dict[str, float] = {}
    #: The times of the first and last events trained on.
    since: float | None = None
    until: float | None = None
    metrics: dict[str, int | float] = {}
    #: The half-lives and blend weights that were chosen for this model.
    ranking: dict[str, float] = {}
    #: Given when the model is stored.
    version: str = ""
    #: The ranking networks that showed a gain, by the kind of request that they serve.
    networks: dict[str, dict[str, list[float]]] = {}
    #: Rare items' vectors are about this long at most. It is 0 where length tells nothing.
    rare_length: float = 0.0


class Model(Struct, frozen=True, dict=True, eq=False):
    """Items are addressed by row: `items.ids[row]`, `items.rows[id]`.

    A server's copy has no `users`; it reads them from Redis one at a time.
    """

    info: Info
    items: Vectors
    users: Vectors

    def with_info(self, **changes: object) -> "Model":
        return Model(structs.replace(self.info, **changes), self.items, self.users)

    @property
    def metric(self) -> Literal["dot", "cosine"]:
        return "dot" if self.info.kind in ("als", "als-explicit") else "cosine"

    @cached_property
    def index(self) -> "Index":
        """Scores items for a user's vector. Its ids are rows."""
        from recsys.score import Index

        return Index(self.items.matrix, metric=self.metric)

    @cached_property
    def neighbours(self) -> "Index":
        """Scores items for a vector of length 1: by cosine, discounted where they have few users.

        An item with one user points the same way as all else that the user liked, and a long
        tail of those would lead every list. One of `rare_length` counts half.
        """
        from recsys.score import Index

        matrix = self.items.matrix
        if not (rare := self.info.rare_length):
            return self.index if self.metric == "cosine" else Index(matrix, metric="cosine")
        discounts = 1 / (1 + np.square(rare * self.inverse_norms))
        return Index(matrix * (self.inverse_norms * discounts)[:, None], metric="dot")

    def is_rare(self, row: int) -> bool:
        return bool(self.info.rare_length * self.inverse_norms[row] > 1)

    @cached_property
    def inverse_norms(self) -> Floats:
        matrix = self.items.matrix
        return np.asarray(1 / np.sqrt(np.vecdot(matrix, matrix)).clip(1e-30))

    def prepared(self) -> "Model":
        """Build now what the first request would otherwise wait for."""
        _ = self.index, self.neighbours, self.inverse_norms
        _ = self.info.kind == "als" and self.whitener
        return self

    def rating(self, action: str, value: float | None) -> float:
        """An event's strength for explicit ALS: its value if that is a rating, and else NaN."""
        return value if value is not None and action in self.info.scales else nan

    def fold_in(
        self,
        rows: Iterable[int],
        strengths: Iterable[float],
        recency: Iterable[float] | None = None,
    ) -> Floats | None:
        """The vector of a user with this history, or None if it says nothing of their taste.

        One entry an item. Its strength is its action's weight, or for explicit ALS its `rating`.
        `recency` scales each one's influence, from 1 (in full) down to 0.
        """
        kind, parameters = self.info.kind, self.info.parameters
        least = -inf if kind == "als-explicit" else 0  # An unrated item's NaN exceeds nothing.
        history = zip(rows, strengths, repeat(1.0) if recency is None else recency, strict=False)
        if not (kept := [e for e in history if e[1] > least and e[2] > fold_in.NEGLIGIBLE]):
            return None
        places, values, shares = map(list, zip(*kept, strict=True))
        vectors = self.items.matrix.take(places, axis=0)
        if kind == "als":
            extra = [parameters["alpha"] * value for value in values]
            vector = fold_in.implicit(vectors, extra, shares, self.whitener)
        elif kind == "als-explicit":
            vector = fold_in.explicit(vectors, values, shares, parameters["regularization"])
        else:
            vector = np.multiply(values, shares, dtype=np.float32) @ vectors
        return vector if np.count_nonzero(vector) else None

    @cached_property
    def whitener(self) -> Floats:
        return fold_in.whitener(self.items.matrix, self.info.parameters["regularization"])
