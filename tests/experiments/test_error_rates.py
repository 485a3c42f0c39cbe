"""The quick form of benchmarks/verdicts.py."""

import pytest

from tests.support.simulations import at_most_five_percent, comparisons, gate_failures, lopsided, pass_fail


@pytest.mark.parametrize(
    ("draw", "cases", "runs"),
    [
        pytest.param(pass_fail(0.7, 0.7), 200, 1, id="two, early stopping"),
        pytest.param(pass_fail(0.7, 0.7), 60, 3, id="two, early stopping on a small dataset"),
        pytest.param(lopsided(0.05), 200, 1, id="two, lopsided"),
        pytest.param(lopsided(0.1), 30, 1, id="two, lopsided, few cases"),
        pytest.param(pass_fail(*[0.7] * 5), 40, 2, id="five"),
        pytest.param(lopsided(0.1, variants=5), 40, 1, id="five, lopsided"),
        pytest.param(pass_fail(0.7, 0.7, likeness=1), 1, 30, id="one prompt"),
    ],
)
def test_equal_variants_are_rarely_told_apart(draw, cases, runs):
    assert comparisons(draw, cases=cases, runs=runs, trials=300).any_pair <= at_most_five_percent(300)


def test_a_ten_point_gap_is_usually_found_with_100_cases_run_three_times():
    assert comparisons(pass_fail(0.7, 0.8), cases=100, runs=3, trials=400).winners >= 0.75


def test_a_twenty_point_gap_on_500_cases_takes_under_a_third_of_the_calls():
    rates = comparisons(pass_fail(0.7, 0.9), cases=500, trials=100)
    assert rates.winners >= 0.99
    assert rates.calls <= 0.3


@pytest.mark.parametrize(
    ("draw", "metrics"),
    [(pass_fail(0.8, 0.8), 1), (pass_fail(0.8, 0.8), 3), (lopsided(0.05, steady_first=False), 1)],
    ids=["pass/fail", "three metrics", "lopsided"],
)
def test_an_unchanged_build_rarely_fails_the_gate(draw, metrics):
    assert gate_failures(draw, cases=50, runs=2, metrics=metrics, trials=300) <= at_most_five_percent(300)


def test_the_gate_catches_most_ten_point_drops():
    assert gate_failures(pass_fail(0.8, 0.7), cases=100, runs=3, trials=300) >= 0.82
