import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanlab.evals.results.budget import FIGURES, parse_budgets
from spanlab.model import UsageError


@pytest.mark.parametrize(
    ("spec", "figure", "operator", "amount"),
    [
        ("pass_rate=>=0.95", "pass_rate", ">=", 0.95),
        ("pass_rate>=95%", "pass_rate", ">=", 0.95),
        (" Pass_Rate >= 95 % ", "pass_rate", ">=", 0.95),
        ("pass_rate===1", "pass_rate", "==", 1),
        ("pass_rate==1", "pass_rate", "==", 1),
        ("score=-.05", "score", "-", 0.05),
        ("latency_p95=+10%", "latency_p95", "+", 0.1),
        ("latency_p50<=1.5s", "latency_p50", "<=", 1500),
        ("latency_mean=<=250", "latency_mean", "<=", 250),
        ("tokens_total<20k", "tokens_total", "<", 20_000),
        ("cost<=$0.50", "cost", "<=", 0.5),
    ],
)
def test_reads(spec, figure, operator, amount):
    (budget,) = parse_budgets(spec)
    assert (budget.figure, budget.operator, budget.amount) == (figure, operator, pytest.approx(amount))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("", "empty"),
        ("passrate>=0.9", "Did you mean pass_rate"),
        ("pass_rate", "Cannot read"),
        ("pass_rate=0.9", "Cannot read"),
        ("pass_rate>=95", "runs from 0 to 1"),
        ("pass_rate>=nan", "Cannot read"),
        ("pass_rate>=0,95", "Cannot read the budget '95'"),
        ("pass_rate=+5%", "allow any drop"),
        ("cost<=10%", "cannot be given in %"),
        ("tokens_in<=3s", "cannot be given in s"),
        ("cost<=" + "9" * 400, "too large"),
        ("cost<=1," * 1000, "longer than"),
    ],
)
def test_refuses(spec, message):
    with pytest.raises(UsageError, match=message):
        parse_budgets(spec)


@pytest.mark.parametrize(
    ("spec", "baseline", "holding", "breaking"),
    [
        ("pass_rate>=95%", 0, 19 / 20, 0.949),
        ("pass_rate>95%", 0, 0.951, 19 / 20),
        ("cost<=0.3", 0, 0.1 + 0.2, 0.3001),
        ("tokens_in==5", 0, 5, 6),
        ("latency_p95=+10%", 200, 220, 221),
        ("latency_p95=+50ms", 200, 10, 251),
        ("score=-10%", 0.8, 0.72, 0.71),
    ],
)
def test_holds_up_to_its_limit(spec, baseline, holding, breaking):
    (budget,) = parse_budgets(spec)
    limit = budget.limit(baseline)
    assert (budget.holds(holding, limit), budget.holds(breaking, limit)) == (True, False)


@given(st.lists(st.sampled_from([*FIGURES, *"=<>+-%$,. e019sk", "ms"]) | st.text(max_size=2), max_size=8).map("".join))
def test_any_text_is_read_or_refused(spec):
    try:
        budgets = parse_budgets(spec)
    except UsageError:
        return
    assert all(budget.figure in FIGURES and budget.amount >= 0 for budget in budgets)
