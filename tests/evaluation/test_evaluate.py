import numpy as np
import pyarrow as pa
import pytest

from recsys.errors import InputError
from recsys.evaluation import baselines
from recsys.evaluation.action_log import ActionLog, Trial
from recsys.evaluation.evaluate import evaluate
from recsys.evaluation.ndcg import Bootstrap, gain, interval
from recsys.serve.history import user_history
from recsys.settings import Settings
from tests.evaluation import planted


def scores(events, **options):
    report = evaluate(events, (), Settings(), 300, **options)
    return {result.method: result for result in report.results}


def test_gain_is_ndcg_with_one_relevant_item():
    trial = Trial(user_history("u", ()), ("C",), 0)
    assert [gain(items, trial) for items in (["C"], ["A", "B", "C"], ["A"])] == [1, 0.5, 0]


def test_intervals_resample_users_and_not_trials():
    gains = np.repeat([0.0, 1.0] * 5, 100)
    widths = []
    for user in (lambda at: at, lambda at: at // 100):
        trials = [Trial(user_history(str(user(at)), ()), ("A",), 0) for at in range(1000)]
        low, high = interval(Bootstrap(trials).means(gains))
        widths.append(high - low)
    assert widths == pytest.approx([4 * 0.5 / 1000**0.5, 4 * 0.5 / 10**0.5], rel=0.15)


def test_live_popularity_wins_on_fashions_and_nightly_als_cannot():
    found = scores(planted.table(planted.fashions(12_000)))
    assert found["live popularity"].ndcg > 0.45 > 0.05 > found["nightly ALS"].ndcg
    assert found["blend"].ndcg > 0.9 * found["live popularity"].ndcg
    assert found["blend"].coverage > found["nightly ALS"].coverage


def test_a_log_without_times_holds_out_one_item_of_each_user():
    events = planted.table(planted.tastes(6000))
    found = scores(events.set_column(2, "time", pa.nulls(len(events), pa.float64())))
    assert found["nightly ALS"].interval[0] > found["all-time popularity"].interval[1]
    assert found["blend"].interval[0] > found["all-time popularity"].interval[1]
    assert "live popularity" not in found


def test_a_baseline_that_was_regularised_to_nothing_is_refused():
    log = ActionLog(planted.table(planted.tastes(2000)))
    periods = {log.events.time[1500]: log.trials(1500, 2000, 10, 0)}
    assert all(baselines.nightly_als(log, periods, baselines.Nightly(2000)))
    assert not any(
        baselines.nightly_als(log, periods, baselines.Nightly(2000, regularization=1000))
    )


def test_too_little_to_measure_is_an_error():
    with pytest.raises(InputError, match="too few"):
        scores(planted.table(planted.tastes(20)))


def test_the_command_reads_a_file_and_touches_no_redis(site):
    rows = [f"{e.user},{e.item},{e.time:.0f}" for e in planted.chains(1500)]
    log = site.append("visits.csv", ["who,item,time", *rows])
    report = site.json(
        "evaluate", log, "--map", "user=who", "--trials", 100, redis_url="unix://none"
    )
    found = {result["method"]: result for result in report["results"]}
    assert found["rules alone"]["interval"][0] > found["live popularity"]["interval"][1]
    assert (report["actions"], report["trials"]) == (1500, 100)
