"""A comparison's runs, as the rows and pairs of its report."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, stdev

from spanlab.evals.results.tally import mean_known
from spanlab.experiments.contest import Contest, beaten_by
from spanlab.model import Attempt
from spanlab.model.comparison import Contrast, ScoredRun, VariantResult, scored_run
from spanlab.stats import Difference, Estimate, pass_hat_k
from spanlab.stats.exact import TIE

# As spanlab, the providers' clients and pydantic-ai word it. A command's failure reaches us only as text.
_OUTAGE = re.compile(
    r"\b(HTTP|Error code:|status_code:) (408|429|5\d\d)\b|\b(APIConnection|APITimeout|ModelConnection)Error\b"
    r"|failed: (Connection error|no answer (from|within the time limit))"
)


def met_outage(attempt: Attempt) -> bool:
    """Whether a provider was down or rationing calls, which shows nothing of how good the variant is."""
    return attempt.error is not None and _OUTAGE.search(attempt.error) is not None


def like_for_like(runs: Sequence[ScoredRun]) -> list[ScoredRun]:
    """Scores each case on the metrics that every variant got on it, so that escaping a hard one is no gain.

    A run that met an outage has no score.
    """
    runs = [replace(run, score=None, passed=None) if met_outage(run.attempt) else run for run in runs]
    got: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for run in filter(_has_answer_scored, runs):
        got[run.attempt.case][run.attempt.variant].update(s.name for s in run.scores if s.value is not None)
    shared = {case: set.intersection(*by_variant.values()) for case, by_variant in got.items()}

    def rescored(run: ScoredRun) -> ScoredRun:
        kept = scored_run(run.attempt, [score for score in run.scores if score.name in shared[run.attempt.case]])
        return replace(run, score=kept.score)

    return [rescored(run) if _has_answer_scored(run) else run for run in runs]


def _has_answer_scored(run: ScoredRun) -> bool:
    return run.score is not None and run.attempt.error is None


def variant_results(contest: Contest, runs: Iterable[ScoredRun]) -> tuple[VariantResult, ...]:
    by_variant = defaultdict(list)
    for run in runs:
        by_variant[run.attempt.variant].append(run)
    rows: list[VariantResult] = []
    for rank, name in enumerate(contest.ranking(), 1):
        row = variant_result(name, rank, by_variant[name], contest.estimate(name))
        rows.append(replace(row, rank=rows[-1].rank) if rows and rows[-1].mean == row.mean else row)
    return tuple(rows)


def variant_result(name: str, rank: int, runs: Sequence[ScoredRun], estimate: Estimate | None) -> VariantResult:
    passes: dict[str, list[bool]] = defaultdict(list)
    metrics: dict[str, list[float]] = defaultdict(list)
    for run in runs:
        if run.passed is not None:
            passes[run.attempt.case].append(run.passed)
        for score in run.scores:
            if score.value is not None:
                metrics[score.name].append(score.value)
    scores = [run.score for run in runs if run.score is not None]
    # A quick crash must not make a variant look fast or cheap.
    finished = [run.attempt for run in runs if run.attempt.error is None]
    return VariantResult(
        name=name,
        rank=rank,
        mean=estimate.mean if estimate else None,
        sd=stdev(scores) if len(scores) > 1 else None,
        interval=estimate.interval if estimate else None,
        pass_hat_k={str(k): chance for k, chance in pass_hat_k(passes.values()).items()},
        duration_ms=mean_known(attempt.duration_ms for attempt in finished),
        cost_usd=_mean_a_run([(attempt.cost_usd, attempt.cost_missing) for attempt in finished]),
        tokens=_mean_a_run([(_tokens(attempt), attempt.tokens_missing) for attempt in finished]),
        runs=len(runs),
        errors=len(runs) - len(finished),
        judge_errors=sum(any(score.error is not None for score in run.scores) for run in runs),
        metrics={metric: fmean(values) for metric, values in metrics.items()},
    )


def contrasts(contest: Contest, differences: Mapping[tuple[str, str], Difference]) -> tuple[Contrast, ...]:
    found = []
    for (first, second), d in differences.items():
        moved = [] if contest.one_prompt else sorted(contest.by_case(first, second).items(), key=_largest_first)
        better = tuple(case for case, change in moved if change > TIE)
        worse = tuple(case for case, change in moved if change < -TIE)
        p = None if contest.rule else d.p
        found.append(Contrast(second, first, d.mean, d.interval, p, d.outcome, d.more_needed, better, worse))
    return tuple(found)


def cheapest(rows: Sequence[VariantResult], differences: dict[tuple[str, str], Difference]) -> str | None:
    """Among the variants with a known cost that cannot be told from the leader."""
    beaten = beaten_by(rows[0].name, differences)
    costs = {row.name: row.cost_usd for row in rows if row.cost_usd is not None and row.mean and row.name not in beaten}
    return min(costs, key=costs.__getitem__) if costs and len(rows) > 1 else None


def _largest_first(change: tuple[str, float]) -> tuple[float, str]:
    return -abs(change[1]), change[0]


def _tokens(attempt: Attempt) -> float | None:
    known = attempt.input_tokens is not None or attempt.output_tokens is not None
    return (attempt.input_tokens or 0) + (attempt.output_tokens or 0) if known else None


def _mean_a_run(amounts: Sequence[tuple[float | None, bool]]) -> float | None:
    """A run that called no model used nothing. One whose amount is missing makes the mean unknown."""
    if any(missing for _, missing in amounts) or all(amount is None for amount, _ in amounts):
        return None
    return fmean(amount or 0 for amount, _ in amounts)
