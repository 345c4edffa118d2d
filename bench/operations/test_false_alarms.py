"""How often the experiments' report is wrong, on generated traffic."""

import numpy as np
import pytest

from tests.support.trials import naive_alarm, trial


@pytest.mark.parametrize(
    ("readers", "visits", "lift", "trials"),
    [
        (100, 500, 0, 2000),
        (1000, 5000, 0, 2000),
        (10_000, 30_000, 0, 1000),
        (10_000, 30_000, 0.1, 200),
    ],
)
def test_alarms(benchmark, figures, readers, visits, lift, trials):
    reports = benchmark.pedantic(lambda: [trial(s, readers, visits, lift) for s in range(trials)])
    arms = [each.arms[1] for each in reports]
    figures["A/B tests on generated traffic"][f"{readers:,} readers, lift {lift:.0%}"] = {
        "tests": trials,
        "significant": f"{np.mean([arm.significant for arm in arms]):.1%}",
        "by items shown": f"{np.mean([naive_alarm(each) for each in reports]):.1%}",
        "mean lift": f"{np.mean([arm.lift for arm in arms]):+.1%}",
        "covered": f"{np.mean([arm.interval[0] < lift < arm.interval[1] for arm in arms]):.1%}",
        "split warnings": sum(each.warning is not None for each in reports),
    }
    assert np.mean([arm.significant for arm in arms]) == pytest.approx(
        1 if lift else 0.05, abs=0.025
    )
