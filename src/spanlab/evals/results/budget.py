"""Budgets such as `pass_rate>=95%,latency_p95=+10%`, and the figures that they limit."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import chain
from statistics import fmean
from typing import TYPE_CHECKING

from spanlab.model import UsageError

if TYPE_CHECKING:
    from spanlab.evals.results.tally import Ledger, Tally

SHARES = ("pass_rate", "score")
LATENCIES = ("latency_p50", "latency_p95", "latency_mean")
TOTALS = ("tokens_in", "tokens_out", "tokens_total", "cost")
FIGURES = (*SHARES, *LATENCIES, *TOTALS)
NO_CALLS = "no model call reported any"

_LONGEST = 2000
_BUDGET = re.compile(r"(\w+) ?(?:=? ?(>=|<=|==|>|<)|= ?([+-])) ?(\$?) ?(\d+\.?\d*(?:e-?\d{1,2})?|\.\d+) ?(%|ms|s|k)?")
_EXAMPLES = (
    "Write a limit such as pass_rate>=95% or cost<=0.50, or a change from the baseline such as latency_p95=+10%."
)


@dataclass(frozen=True, slots=True)
class Budget:
    text: str
    figure: str
    operator: str
    """A comparison, or `+` or `-` for the most that the figure may rise or fall from the baseline's."""
    amount: float
    proportional: bool = False
    """A relative amount is a share of the baseline's figure, not a difference in the figure's own unit."""

    @property
    def relative(self) -> bool:
        return self.operator in ("+", "-")

    def limit(self, baseline: float = 0.0) -> float:
        if not self.relative:
            return self.amount
        change = baseline * self.amount if self.proportional else self.amount
        return baseline + change if self.operator == "+" else baseline - change

    def holds(self, value: float, limit: float) -> bool:
        if math.isclose(value, limit, rel_tol=1e-9):
            return self.operator not in ("<", ">")
        return self.operator in (("<=", "<", "+") if value < limit else (">=", ">", "-"))


def parse_budgets(spec: str) -> tuple[Budget, ...]:
    """Raises UsageError, naming the part that is wrong."""
    if len(spec) > _LONGEST:
        raise UsageError(f"The budget is longer than {_LONGEST:,} characters.")
    parts = [" ".join(part.split()) for part in re.split("[,;\n]", spec) if part.strip()]
    if not parts:
        raise UsageError(f"The budget is empty. {_EXAMPLES}")
    return tuple(map(_parse, parts))


def _parse(text: str) -> Budget:
    if not (found := _BUDGET.fullmatch(text.lower())):
        raise UsageError(f"Cannot read the budget {text!r}. {_EXAMPLES}")
    figure, comparison, sign, dollar, number, unit = found.groups()
    if figure not in FIGURES:
        close = get_close_matches(figure, FIGURES, n=1)
        hint = f"Did you mean {close[0]}?" if close else f"They are {', '.join(FIGURES)}."
        raise UsageError(f"The budget {text!r} names no known figure. {hint}")
    units: dict[str | None, float] = {None: 1}
    units |= {"ms": 1, "s": 1000} if figure in LATENCIES else {"k": 1000} if figure.startswith("tokens") else {}
    units |= {"%": 0.01} if sign or figure in SHARES else {}
    if unit not in units or (dollar and figure != "cost"):
        raise UsageError(f"In the budget {text!r}, {figure} cannot be given in {dollar or unit}. {_EXAMPLES}")
    amount = float(number) * units[unit]
    if not math.isfinite(amount):
        raise UsageError(f"The number in the budget {text!r} is too large.")
    if figure in SHARES and amount > 1 and not (sign and unit):
        raise UsageError(f"In the budget {text!r}, {figure} runs from 0 to 1, or from 0% to 100%.")
    if sign == "+" and figure in SHARES:
        raise UsageError(f"The budget {text!r} would cap a rise and allow any drop. Write {figure}=-5% to cap a drop.")
    return Budget(text, figure, comparison or sign, amount, bool(sign) and unit == "%")


def figures_of(tallies: Collection[Tally], ledger: Ledger | None = None) -> Mapping[str, float | str]:
    """Each figure over all the items or, where it cannot be computed, the reason why."""
    from spanlab.evals.results.tally import overall_score

    decided, score = sum(tally.decided for tally in tallies), overall_score(tallies)
    figures: dict[str, float | str] = {
        "pass_rate": sum(tally.passed for tally in tallies) / decided if decided else "nothing was scored",
        "score": "nothing was scored" if score is None else score,
    }
    if ordered := sorted(chain.from_iterable(tally.durations_ms for tally in tallies)):
        times = _percentile(ordered, 0.5), _percentile(ordered, 0.95), fmean(ordered)
        figures |= dict(zip(LATENCIES, times, strict=True))
    else:
        figures |= dict.fromkeys(LATENCIES, "no duration is known")
    for name in TOTALS:
        parts = ("tokens_in", "tokens_out") if name == "tokens_total" else (name,)
        known = [one.spent[part] for one in ([ledger] if ledger else tallies) for part in parts if part in one.spent]
        if missing := sum(tally.cost_missing if name == "cost" else tally.tokens_missing for tally in tallies):
            cause = "an unpriced call or a gap" if name == "cost" else "unknown usage or another gap"
            figures[name] = f"{missing:,} of the items {'has' if missing == 1 else 'have'} {cause}"
        else:
            figures[name] = math.fsum(known) if known else NO_CALLS
    return figures


def _percentile(ordered: list[float], share: float) -> float:
    """By nearest rank, so it is a duration that really occurred."""
    return ordered[math.ceil(round(share * len(ordered), 9)) - 1]


def show_figure(figure: str, value: float) -> str:
    if figure in SHARES:
        return f"{value:.1%}" if figure == "pass_rate" else f"{value:.3f}"
    return f"${value:,.6f}" if figure == "cost" else f"{value:,.1f} ms" if figure in LATENCIES else f"{value:,.0f}"
