"""How often an experiment's revenue is called significant, on generated purchases."""

import numpy as np
import pytest

from tests.support.revenue_trials import ORDER_VALUES, revenue_trial

TRIALS = 4000


@pytest.mark.parametrize("share", [0.5, 0.1])
@pytest.mark.parametrize("values", ORDER_VALUES)
def test_a_a_tests(benchmark, figures, values, share):
    arms = benchmark.pedantic(
        lambda: [revenue_trial(seed, 20_000, values, share) for seed in range(TRIALS)]
    )
    alarms = np.mean([arm.revenue_per_user.significant for arm in arms])
    figures["A/A tests of revenue, 20,000 users"][f"{values}; {share:.0%} in one arm"] = {
        "tests": TRIALS,
        "revenue significant": f"{alarms:.1%}",
        "conversion significant": f"{np.mean([arm.conversion.significant for arm in arms]):.1%}",
    }
    assert alarms == pytest.approx(0.05, abs=0.02)
