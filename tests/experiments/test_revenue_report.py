import numpy as np
import pytest

from tests.support.revenue_trials import revenue_trial


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_about_one_a_a_test_in_twenty_is_a_false_alarm_with_heavy_tails(share):
    arms = [revenue_trial(seed, 10_000, "Pareto, index 1.5", share) for seed in range(800)]
    assert 0.03 <= np.mean([arm.revenue_per_user.significant for arm in arms]) <= 0.07
    assert 0.03 <= np.mean([arm.conversion.significant for arm in arms]) <= 0.07


def test_a_planted_lift_in_revenue_is_found():
    arms = [revenue_trial(seed, 200_000, "log-normal, sigma 1", lift=0.2) for seed in range(20)]
    found = [arm.revenue_per_user for arm in arms]
    assert all(each.significant for each in found)
    assert sum(each.interval[0] < 0.2 < each.interval[1] for each in found) >= 17
