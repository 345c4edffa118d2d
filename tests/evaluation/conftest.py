import pytest
from threadpoolctl import threadpool_limits

from recsys.evaluation import evaluate, tune


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    monkeypatch.setattr(tune, "_TRIALS", 300)
    monkeypatch.setattr(evaluate, "_VALIDATION_TRIALS", 200)
    with threadpool_limits(1):
        yield
