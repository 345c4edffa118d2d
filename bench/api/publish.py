"""Publish the live model again (`same`), or its items with `random` vectors and no users."""

import sys

import numpy as np

from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings import load
from recsys.training import versions

model = versions.live(load())
if sys.argv[1] == "random":
    matrix = np.random.default_rng(0).standard_normal(model.items.matrix.shape, "f4")
    model = Model(Info("imported"), Vectors(model.items.ids, matrix), Vectors([], matrix[:0]))
versions.publish(load(), model)
