"""The rule for every benchmark's targets, which tells a regression from a target not yet met.

`reached` is the figure that the manual reports. A run fails if it is worse than that by more than
the noise. A run that only falls short of `target` passes, and is listed when the benchmarks end.
With no `reached`, the target itself is the limit. That suits a bound that any machine should keep.
"""

import os

#: Timings in one run differ by up to a quarter from those in another.
NOISE = 0.25

#: A line for each target that this run has fallen short of, without a regression.
shortfalls = []


def at_least(name, figure, target, reached=None, noise=NOISE):
    """Judge a figure for which more is better, such as our speed over a peer's."""
    __tracebackhide__ = True
    limit = target if reached is None else reached / (1 + noise)
    _judge(name, figure, target, reached, held=figure >= limit, met=figure >= target)


def at_most(name, figure, target, reached=None, noise=NOISE):
    """Judge a figure for which less is better, such as a latency or a size."""
    __tracebackhide__ = True
    limit = target if reached is None else reached * (1 + noise)
    _judge(name, figure, target, reached, held=figure <= limit, met=figure <= target)


def _judge(name, figure, target, reached, held, met):
    __tracebackhide__ = True
    line = f"{name} is {figure:.4g}; the target is {target:.4g}"
    if reached is not None:
        line += f", and {reached:.4g} was reached before"
    if not held:
        raise AssertionError(f"regression: {line}")
    if not met:
        test = os.environ["PYTEST_CURRENT_TEST"].removesuffix(" (call)")
        shortfalls.append(f"{test}: {line}")
