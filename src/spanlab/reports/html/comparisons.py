"""A comparison or a replay as a page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from spanlab.model import Json, Trace
from spanlab.model.comparison import CallReplay, Comparison, ScoredRun
from spanlab.model.report import GateResult, SuiteReport
from spanlab.reports.html.charts import round_up
from spanlab.reports.html.rendering import Site, render
from spanlab.reports.html.traces import carried

MOST_RUNS = 3000
_COLOURS = 6


class Case(NamedTuple):
    name: str
    input: Json
    runs: Mapping[str, Sequence[ScoredRun]]
    means: Mapping[str, float]
    """By variant, for those that have a score."""

    @property
    def spread(self) -> float:
        return max(self.means.values(), default=0) - min(self.means.values(), default=0)


@dataclass(frozen=True)
class ComparisonView:
    comparison: Comparison
    gates: Sequence[GateResult] = ()
    suites: Mapping[str, SuiteReport] = field(default_factory=dict)

    @cached_property
    def colours(self) -> dict[str, str]:
        return {row.name: f"s{index % _COLOURS}" for index, row in enumerate(self.comparison.variants)}

    @property
    def k(self) -> int:
        return max((len(row.pass_hat_k) for row in self.comparison.variants), default=0) or 1

    @property
    def highest_cost(self) -> float | None:
        """The end of the cost axis, or None when no variant has both a cost and a score."""
        costs = [row.cost_usd for row in self.comparison.variants if row.cost_usd and row.mean is not None]
        return round_up(max(costs) * 1.05) if costs else None

    @cached_property
    def cases(self) -> list[Case]:
        """Those on which the variants differ most come first, then the lowest scores, up to MOST_RUNS runs."""
        grouped: dict[str, dict[str, list[ScoredRun]]] = defaultdict(lambda: defaultdict(list))
        for run in self.comparison.runs:
            grouped[run.attempt.case][run.attempt.variant].append(run)
        cases = [_case(name, runs) for name, runs in grouped.items()]
        cases.sort(key=lambda case: (-case.spread, min(case.means.values(), default=-1), case.name))
        kept, room = [], MOST_RUNS
        for case in cases:
            if room <= 0:
                break
            kept.append(case)
            room -= sum(map(len, case.runs.values()))
        return kept


def comparison_page(
    comparison: Comparison,
    traces: Mapping[str, Trace] | None = None,
    gates: Sequence[GateResult] = (),
    suites: Mapping[str, SuiteReport] | None = None,
) -> str:
    """One standalone file. `traces` are those to show as trees, by id."""
    held = carried((traces or {}).values(), (score for run in comparison.runs for score in run.scores))
    return render(
        "comparison.html", Site(False, held), view=ComparisonView(comparison, gates, suites or {}), carried=held
    )


def replay_page(replay: CallReplay) -> str:
    return render("replay.html", Site(False), replay=replay)


def _case(name: str, runs: Mapping[str, Sequence[ScoredRun]]) -> Case:
    scores = {variant: [run.score for run in own if run.score is not None] for variant, own in runs.items()}
    means = {variant: fmean(values) for variant, values in scores.items() if values}
    return Case(name, next(iter(runs.values()))[0].attempt.input, dict(runs), means)
