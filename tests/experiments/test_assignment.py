from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency, chisquare

from recsys.errors import SettingsError
from recsys.experiments import assign
from recsys.experiments.assignment import arms_of
from recsys.settings import load
from recsys.settings.operations import Arm

USERS = [str(number) for number in range(10_000)]


def variants(experiments):
    return [assign(experiments, user).variant for user in USERS]


def test_arms_get_their_shares():
    counts = Counter(variants({"x": {"a": Arm(70), "b": Arm(25), "c": Arm(5)}}))
    assert chisquare([counts["x:a"], counts["x:b"], counts["x:c"]], [7000, 2500, 500]).pvalue > 0.01


def test_experiments_are_independent():
    arms = {"a": Arm(), "b": Arm()}
    counts = Counter(variants({"x": arms, "y": arms}))
    assert chi2_contingency([[counts[f"x:{i},y:{j}"] for j in "ab"] for i in "ab"]).pvalue > 0.01


def test_a_user_keeps_their_arm_across_releases():
    arms = {"x": {"a": Arm(), "b": Arm()}}
    assert (
        "".join(assign(arms, user).variant[-1] for user in USERS[:24]) == "aaaaaaaabbbbbbbaaaaaabaa"
    )


def test_reordering_arms_or_adding_an_experiment_moves_nobody():
    before = variants({"x": {"a": Arm(3), "b": Arm()}})
    after = variants({"new": {"a": Arm(), "b": Arm()}, "x": {"b": Arm(), "a": Arm(3)}})
    assert before == [variant.split(",")[1] for variant in after]


def test_a_growing_arm_loses_nobody():
    before = variants({"x": {"a": Arm(9), "b": Arm(1), "c": Arm(1)}})
    after = variants({"x": {"a": Arm(9), "b": Arm(5), "c": Arm(1)}})
    assert {new for old, new in zip(before, after, strict=True) if old != new} == {"x:b"}


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.text())
def test_a_variant_names_the_arms_whose_changes_apply(user):
    experiments = {
        "x": {"a": Arm(), "b": Arm(ranking={"new_share": 0.3})},
        "variant": {"C1": Arm(ranking={"tags": 0}), "C2": Arm(ranking={"tags": 2})},
    }
    variant, ranking = assign(experiments, user)
    arms = arms_of(variant)
    assert ranking == experiments["x"][arms["x"]].ranking | {"tags": 2 * (arms["variant"] == "C2")}


def test_no_experiment_gives_no_variant():
    assert assign({}, "1") == (None, {})


@pytest.mark.parametrize("variant", ["C2", "als,tags", "x:", "a:b,a:c", ","])
def test_other_text_is_one_arm_of_the_unnamed_experiment(variant):
    assert arms_of(variant) == {"variant": variant}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[experiments.x.a]", "at least two arms"),
        ("[experiments.x]\na = {share = 0}\nb = {}", "share"),
        ("[experiments.x]\na = {}\nb = {shares = 1}", "shares"),
        ("[experiments.x]\na = {}\nb.ranking.new_shar = 0.2", "experiments.x.b.*new_shar"),
        ("[experiments.x]\na = {}\nb.ranking.new_share = 2", "experiments.x.b.*new_share"),
        ('[experiments.x]\na = {}\n"b,c" = {}', "cannot name"),
        (
            "[experiments.x]\na = {}\nb.ranking.tags = 0\n"
            "[experiments.y]\na = {}\nb.ranking.tags = 2",
            "x and y both change tags",
        ),
    ],
)
def test_a_bad_experiment_is_refused_with_its_cause(tmp_path, text, message):
    (tmp_path / "recsys.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load({}, tmp_path)
