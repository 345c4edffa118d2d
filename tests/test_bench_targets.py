"""The benchmarks fail on a regression, and only list a target that was never met."""

import math

import pytest

from bench.support import targets
from bench.support.targets import at_least, at_most


@pytest.mark.parametrize(
    ("judge", "figure", "reached", "outcome"),
    [
        (at_least, 2.1, 1.5, "met"),
        (at_least, 1.3, 1.5, "short"),
        (at_least, 1.1, 1.5, "regression"),
        (at_least, 3, 10, "regression"),
        (at_least, 2, None, "met"),
        (at_least, 1.9, None, "regression"),
        (at_least, math.nan, 1.5, "regression"),
        (at_most, 1.9, 4, "met"),
        (at_most, 4.9, 4, "short"),
        (at_most, 5.1, 4, "regression"),
        (at_most, 2.1, None, "regression"),
    ],
)
def test_a_figure_against_a_target_of_two(monkeypatch, judge, figure, reached, outcome):
    monkeypatch.setattr(targets, "shortfalls", [])
    if outcome == "regression":
        with pytest.raises(AssertionError, match="regression: the lead is"):
            judge("the lead", figure, 2, reached)
    else:
        judge("the lead", figure, 2, reached)
    assert len(targets.shortfalls) == (outcome == "short")
