import numpy as np
import pytest

from recsys.experiments.report import report
from recsys.experiments.sums import NOTHING
from recsys.settings.operations import Arm
from tests.support.trials import ARMS, naive_alarm, sums, trial


def test_about_one_a_a_test_in_twenty_is_a_false_alarm():
    reports = [trial(seed, readers=300, visits=3000) for seed in range(400)]
    assert 0.025 <= np.mean([each.arms[1].significant for each in reports]) <= 0.08
    assert np.mean([naive_alarm(each) for each in reports]) > 0.15
    assert sum(each.warning is not None for each in reports) <= 2


def test_a_planted_lift_is_found():
    arms = [trial(seed, readers=5000, visits=20_000, lift=0.15).arms[1] for seed in range(10)]
    assert all(arm.significant for arm in arms)
    assert sum(arm.interval[0] < 0.15 < arm.interval[1] for arm in arms) >= 8
    assert np.mean([arm.lift for arm in arms]) == pytest.approx(0.15, abs=0.02)


def test_the_interval_is_that_of_a_bootstrap_over_users():
    rng = np.random.default_rng(0)
    shown = rng.geometric(0.05, 8000)
    clicked = rng.binomial(shown, rng.beta(1, 8, 8000))
    other = np.arange(8000) >= 4000
    found = {"control": sums(~other, shown, clicked), "other": sums(other, shown, clicked)}
    draws = rng.integers(4000, size=(2, 1000, 4000)) + np.array([0, 4000])[:, None, None]
    rates = clicked[draws].sum(axis=2) / shown[draws].sum(axis=2)
    expected = np.quantile(rates[1] / rates[0] - 1, [0.025, 0.975])
    assert report("x", found, ARMS).arms[1].interval == pytest.approx(expected, abs=0.006)


def split(users, planned):
    return report("x", {k: NOTHING._replace(users=n) for k, n in users.items()}, planned).warning


def test_a_split_that_is_off_is_a_warning():
    uneven = {"a": Arm(9), "b": Arm(1)}
    assert split({"a": 9020, "b": 980}, uneven) is None
    assert "88.0 : 12.0, where 90.0 : 10.0 is planned" in split({"a": 8800, "b": 1200}, uneven)
    assert "100.0 : 0.0" in split({"a": 500}, uneven)
    assert "(c)" in split({"a": 90, "b": 10, "c": 1}, uneven)


def test_a_log_with_no_plan_is_held_against_an_even_split():
    assert split({"C1": 5050, "C2": 4950}, {}) is None
    assert "50.0 : 50.0 is assumed" in split({"C1": 5300, "C2": 4700}, {})
    assert split({"C1": 5300}, {}) is None


def test_the_baseline_is_control_or_the_first_arm():
    assert report("x", {}, {"new": Arm(), "control": Arm()}).baseline == "control"
    assert report("x", {}, {"old": Arm(), "new": Arm()}).baseline == "old"
    assert report("x", {"C2": NOTHING, "C1": NOTHING}, {}).baseline == "C1"


@pytest.mark.parametrize(
    ("clicks", "lift"), [([0, 0], None), ([0, 1], None), ([2, 0], -1), ([1, 3], 2)]
)
def test_a_handful_of_users_gives_no_verdict(clicks, lift):
    first, shown, clicked = np.array([True, False]), np.array([10, 10]), np.array(clicks)
    found = {"control": sums(first, shown, clicked), "other": sums(~first, shown, clicked)}
    arm = report("x", found, ARMS).arms[1]
    assert (arm.lift, arm.interval, arm.significant) == (pytest.approx(lift), None, False)
