"""A model, addressed by the rows of `ItemRows` rather than by its own."""

from bisect import bisect_right
from typing import TYPE_CHECKING

import numpy as np

from recsys.kernels import shares_of_best
from recsys.model.model import Model
from recsys.model.vectors import Floats
from recsys.serve.history import Recent
from recsys.serve.state.item_rows import ItemRows, Numbers, Rows, grown

if TYPE_CHECKING:
    from recsys.score import Filter

#: An item this many half-lives back is not worth its place in the solve.
_HALF_LIVES = 6


class Embedding:
    def __init__(self, model: Model, items: ItemRows, rows: Rows) -> None:
        """`rows` are the site's rows of the model's items."""
        self.model = model
        self._items = items
        self._rows = rows
        #: For each of the site's rows, the model's row or -1.
        self.places: Rows = np.full(len(items.tie_breaker), -1, np.intp)
        self.places[rows] = np.arange(len(rows))

    def grow(self) -> None:
        self.places = grown(self.places, len(self._items.tie_breaker), -1)

    def fold_in(self, recent: Recent, half_life: float) -> Floats | None:
        """The user's vector, in which their newest items count most."""
        places = self.places.take(recent.rows).tolist()
        usable = [at for at, place in enumerate(places) if place >= 0 and recent.strengths[at] > 0]
        steps = recent.steps
        ages = [steps[at] - steps[usable[0]] for at in usable]
        del usable[bisect_right(ages, _HALF_LIVES * half_life) :]
        return self.model.fold_in(
            [places[at] for at in usable],
            [recent.strengths[at] for at in usable],
            [0.5 ** (age / half_life) for age in ages[: len(usable)]],
        )

    def filter(self, rows: Rows) -> "Filter":
        """Those of these items that the model has, in a form that is free to search with."""
        from recsys.score import Filter

        places = self.places.take(rows)
        return Filter(places[places >= 0])

    def search(
        self,
        vector: Floats,
        count: int,
        allow: tuple["Filter | None", Rows],
        exclude: Rows,
        cosine: bool,
    ) -> tuple[Rows, Numbers]:
        """The best rows and their scores, by the model's metric or else by cosine.

        They are among the union of `allow`, less `exclude`.
        """
        index = self.model.neighbours if cosine else self.model.index
        places = self.places.take(allow[1])
        allowed = places if allow[0] is None else (allow[0], places)
        found, scores = index.search(vector, count, self.places.take(exclude), allowed, threads=1)
        return self._rows.take(found), scores.astype(np.float64)

    def cosines(self, given: Rows, rows: Rows) -> Numbers:
        """Shape (given, rows), with 0 for an item that the model lacks."""
        places = self.places.take(np.concatenate([given, rows]))
        vectors = self.model.items.matrix.take(places, axis=0)
        vectors *= (self.model.inverse_norms.take(places) * (places >= 0))[:, None]
        return (vectors[: len(given)] @ vectors[len(given) :].T).astype(np.float64)

    def shares_of_best(self, vector: Floats, rows: Rows) -> Numbers:
        """Shape (rows, 1): scores by the model's metric over the best of them, and at least 0."""
        model = self.model
        scales = model.inverse_norms if model.metric == "cosine" else None
        return shares_of_best(model.items.matrix, scales, vector, self.places.take(rows))
