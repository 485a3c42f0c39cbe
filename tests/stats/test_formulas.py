import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanlab import stats
from spanlab.stats.distributions import t_quantile
from spanlab.stats.exact import fisher_exact, permutation_test, sign_flip


def test_t_quantiles_match_the_tables():
    found = [t_quantile(degrees) for degrees in (1, 2, 5, 30, 200, 1000)]
    assert found == pytest.approx([12.706, 4.303, 2.571, 2.042, 1.972, 1.962], abs=1e-3)


@pytest.mark.parametrize(
    ("rate", "size", "interval"),
    [(0.8, 10, (0.4902, 0.9433)), (0, 20, (0, 0.1611)), (1, 20, (0.8389, 1)), (0.5, 0, (0, 1))],
)
def test_wilson(rate, size, interval):
    assert stats.wilson(rate, size) == pytest.approx(interval, abs=1e-4)


def test_repeats_that_always_agree_are_worth_one_run_each():
    assert stats.estimate_mean([[1] * 5] * 16 + [[0] * 5] * 4).interval == pytest.approx(stats.wilson(0.8, 20))


def test_independent_repeats_narrow_the_interval_but_never_past_the_number_of_runs():
    assert stats.estimate_mean([[1, 0, 1, 0]] * 19 + [[1, 1, 1, 0]]).interval == pytest.approx(stats.wilson(0.5125, 80))


def test_steady_scores_get_a_narrower_interval_than_coin_flips_and_no_scores_get_none():
    low, high = stats.estimate_mean([[0.5]] * 100).interval
    assert (low, high) == pytest.approx((0.481, 0.519), abs=1e-3)
    assert stats.estimate_mean([[], []]) is None


def test_pass_hat_k_leaves_out_cases_with_too_few_runs():
    assert stats.pass_hat_k([[True, True, False], [True, True, True], [False]]) == pytest.approx(
        {1: 5 / 9, 2: 2 / 3, 3: 0.5}
    )


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=10))
def test_sign_flip_equals_brute_force(steps):
    sums = [
        sum(map(int.__mul__, steps, signs, strict=False)) for signs in itertools.product((1, -1), repeat=len(steps))
    ]
    assert sign_flip([step / 6 for step in steps]) == pytest.approx(
        sum(abs(s) >= abs(sum(steps)) for s in sums) / len(sums)
    )


def test_sign_flip_carries_on_smoothly_where_it_turns_to_the_normal_curve():
    assert sign_flip([1] * 168 + [-1] * 132) == pytest.approx(0.0431, abs=5e-4)
    assert sign_flip([1] * 169 + [-1] * 133) == pytest.approx(0.0438, abs=5e-4)


def test_fisher_and_permutation():
    assert fisher_exact(1, 12, 9, 12) == pytest.approx(0.002759, abs=1e-6)
    assert permutation_test([0.1, 0.2, 0.3], [0.7, 0.8, 0.9]) == pytest.approx(0.1)
    assert permutation_test([0.2, 0.3] * 10, [0.7, 0.8] * 10) < 0.001


def test_a_winner_takes_six_disagreeing_cases():
    outcomes = [stats.paired_test([sign] * n + [0] * 30).outcome for sign, n in ((1, 5), (1, 6), (-1, 6))]
    assert outcomes == ["cannot tell", "better", "worse"]


def test_three_runs_of_one_prompt_name_no_winner():
    assert [stats.unpaired_test([0] * n, [1] * n).outcome for n in (3, 4)] == ["cannot tell", "better"]


def test_small_gains_do_not_beat_a_rare_large_loss_that_the_sample_may_have_missed():
    assert stats.paired_test([0.03] * 100).outcome == "cannot tell"
    assert stats.paired_test([0.03] * 300).outcome == "better"


def test_the_cases_said_to_be_needed_settle_the_same_gap():
    block = [1, 1, -1, 0, 0, 0, 0, 0, 0, 0]
    more = stats.paired_test(block * 3).more_needed
    assert 150 < more < 300
    assert stats.paired_test(block * (3 + more // 10)).outcome == "better"
    assert stats.paired_test([0] * 30).more_needed is None


def test_corrections():
    assert stats.holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])
    assert stats.benjamini_hochberg([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.16 / 3, 0.04, 0.16 / 3, 0.5])


def test_the_gate_is_one_sided_and_allows_for_its_other_metrics():
    drop, level, rise = (stats.paired_test(moved + [0] * 30) for moved in ([-1] * 5, [], [1] * 12))
    assert stats.regression_test({"drop": drop})["drop"].outcome == "worse"
    together = stats.regression_test({"drop": drop, "level": level, "rise": rise})
    assert [metric.outcome for metric in together.values()] == ["cannot tell", "cannot tell", "better"]


def test_only_cases_that_both_sides_scored_are_paired():
    assert stats.case_differences({"a": [1, 0], "b": [1], "c": []}, {"a": [1], "c": [1], "d": [0]}) == {"a": 0.5}


def test_agreement_and_kappa():
    table = stats.Confusion(true_pass=20, false_pass=5, false_fail=10, true_fail=15)
    assert (table.agreement.mean, table.kappa, table.specificity.mean) == pytest.approx((0.7, 0.4, 0.75))
    assert stats.Confusion.of([(True, True)] * 5).kappa is None


@pytest.mark.parametrize("correct", [stats.corrected_rate, stats.carried_over_rate])
def test_a_corrected_rate_covers_the_truth_that_the_judge_misses(correct):
    chance, covered = random.Random(1).random, 0
    for _ in range(200):
        items = [(chance() < (0.9 if good else 0.3), good) for good in (chance() < 0.5 for _ in range(600))]
        low, high = correct(sum(said for said, _ in items), 600, stats.Confusion.of(items[:100])).interval
        assert high - low < 0.5
        covered += low <= 0.5 <= high
    assert covered >= 185


def test_a_judge_no_better_than_chance_gives_no_carried_over_rate():
    assert stats.carried_over_rate(50, 100, stats.Confusion(10, 10, 10, 10)) is None


def triage_runs(chance, planted):
    for case in range(50):
        hard, traits = chance() < 0.5, [f"trait {n}" for n in range(10) if chance() < 0.3]
        for _ in range(4):
            timed_out = chance() < 0.25
            failed = (planted and timed_out) or chance() < (0.8 if hard else 0.05)
            yield case, failed, traits + ["timeout"] * timed_out


def test_triage_finds_a_planted_feature_and_is_not_fooled_by_repeats():
    chance = random.Random(2).random
    first = stats.associations(triage_runs(chance, planted=True))[0]
    assert (first.feature, first.significant, first.failures_with) == ("timeout", True, first.runs_with)
    false_alarms = sum(any(a.significant for a in stats.associations(triage_runs(chance, False))) for _ in range(1000))
    assert false_alarms <= 64  # 5%, and two standard errors of the simulation
