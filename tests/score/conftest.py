import numpy as np
import pytest

from recsys import _scorer


@pytest.fixture(params=_scorer.kernels())
def kernel(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(7)
