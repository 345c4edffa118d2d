"""The ranking network: one small hidden layer, whose output is added to the linear blend's."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from recsys.serve.state.item_rows import Numbers


class Network(Struct, frozen=True, eq=False):
    """Every unit is a ReLU but the last, which is linear."""

    #: Shapes (inputs, units), (units,) and (units,).
    weights: Numbers
    biases: Numbers
    outputs: Numbers

    def scores_and_slopes(self, inputs: Numbers) -> tuple[Numbers, Numbers]:
        """Each row's score, and the weight that each input has in it.

        The network is piecewise linear, so a score is exactly inputs times slopes, plus biases.
        """
        units = inputs @ self.weights
        units += self.biases
        active = units > 0
        active[:, -1] = True
        outputs = active * self.outputs
        return np.vecdot(units, outputs), outputs @ self.weights.T

    def stored(self, names: Sequence[str]) -> dict[str, list[float]]:
        """The form that a model keeps: each input's weights under its name."""
        lines = np.vstack([self.weights, self.biases, self.outputs]).round(5).tolist()
        return dict(zip([*names, "biases", "outputs"], lines, strict=True))

    @classmethod
    def of(cls, stored: Mapping[str, list[float]], names: Sequence[str]) -> Self:
        """The inverse of `stored`. An input that it was not fitted with has no weight."""
        zeros = [0.0] * len(stored["biases"])
        weights = np.array([stored.get(name, zeros) for name in names])
        return cls(weights, np.array(stored["biases"]), np.array(stored["outputs"]))
