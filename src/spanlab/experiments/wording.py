"""A comparison's answer, in sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from spanlab.experiments.contest import Contest
from spanlab.experiments.standings import met_outage
from spanlab.model.comparison import Contrast, ScoredRun, VariantResult
from spanlab.reports.text import counted, one_line


def verdict(contest: Contest, rows: Sequence[VariantResult], pairs: Sequence[Contrast], winner: str | None) -> str:
    leader, *others = rows
    if all(0 < row.errors == row.runs for row in rows):
        return "Cannot tell: every run failed."
    if leader.mean is None or leader.interval is None:
        return "Cannot tell: no run was scored."
    if not others:
        low, high = leader.interval
        return f"{leader.name} scores {leader.mean:.2f} (95% interval {low:.2f} to {high:.2f})."
    if dead := [row.name for row in rows if 0 < row.errors == row.runs]:
        return f"Cannot tell: every run of {', '.join(dead)} failed."
    if unscored := [row.name for row in others if row.mean is None]:
        return f"Cannot tell: no run of {', '.join(unscored)} was scored."
    against = {
        pair.against if pair.variant == leader.name else pair.variant: pair for pair in _with(leader.name, pairs)
    }
    rival = next((row.name for row in others if against[row.name].outcome == "cannot tell"), others[0].name)
    pair = against[rival]
    sign = 1 if pair.variant == leader.name else -1
    gap, (low, high) = sign * pair.difference, sorted(sign * end for end in pair.interval)
    interval = f"95% interval {_points(low)} to {_points(high)}"
    if winner:
        beaten = f"{rival}," if len(others) == 1 else f"every other variant. It leads {rival}"
        row = next(row for row in others if row.name == rival)
        crashes = f" {rival} crashed in {_share(row.errors, row)}." * bool(row.errors)
        return f"{winner} is better than {beaten} by {_points(gap)} points ({interval}).{crashes}"
    if (pair.against, pair.variant) in contest.in_doubt():
        ahead, behind = (leader.name, rival) if gap > 0 else (rival, leader.name)
        lead = f"{ahead} leads {behind} by {_points(abs(gap))} points where both were scored"
        return f"Cannot tell: {lead}, but the runs that went unscored could undo that."
    if pair.more_needed is None or gap <= 0:
        return f"Cannot tell: {leader.name} and {rival} are level ({interval} points)."
    more = counted(_rounded(pair.more_needed), "more run" if contest.one_prompt else "more case")
    return (
        f"Cannot tell: {leader.name} leads {rival} by {_points(gap)} points, which could be chance ({interval}). "
        f"If the gap is real, about {more}{' of each' * contest.one_prompt} would settle it."
    )


def notes(contest: Contest, rows: Sequence[VariantResult], runs: Sequence[ScoredRun]) -> Iterator[str]:
    made = f"after {len(runs):,} of {contest.runs_planned:,} runs"
    if contest.stopped == "settled":
        yield f"Stopped early, {made}, because the answer was settled. Stopping early tends to overstate the gap."
    elif contest.stopped == "futile":
        yield f"Stopped early, {made}, because the rest were unlikely to settle it. --no-early-stop runs them all."
    if contest.repeated_cases:
        asked = f"The {len(contest.cases) + contest.repeated_cases:,} cases ask {counted(len(contest.cases), 'thing')}"
        yield f"{asked}. Those with the same input count as repeats of one case."
    if contest.one_prompt and len(rows) > 1:
        too_few = " Fewer than 4 runs of each can never name a winner." if rows[0].runs < 4 else ""
        yield f"This holds for the one prompt only.{too_few}"
    skips = Counter((s.name, r.attempt.variant) for r in runs if r.score is not None for s in r.scores if s.skipped)
    for metric in dict.fromkeys(metric for metric, _ in skips):
        if len({skips[metric, row.name] for row in rows}) > 1:
            each = ", ".join(f"{counted(skips[metric, row.name], 'run')} of {row.name}" for row in rows)
            yield f"{metric} skipped {each}. It counts only on the cases where it scored every variant."
    yield from failure_notes(rows, runs)


def capped(made: int, planned: int) -> str:
    return f"Stopped after {made:,} of {planned:,} runs, because another could have gone over --max-cost."


def failure_notes(rows: Sequence[VariantResult], runs: Sequence[ScoredRun]) -> Iterator[str]:
    for row in rows:
        crashed = [run for run in runs if run.attempt.variant == row.name and run.attempt.error is not None]
        if own := [run.attempt.error for run in crashed if run.score is not None]:
            yield f"{row.name} scored 0 for crashing in {_share(len(own), row)} ({one_line(own[0])})."
        if down := [run.attempt.error for run in crashed if run.score is None and met_outage(run.attempt)]:
            yield f"{row.name} met an outage in {_share(len(down), row)}, which went unscored ({one_line(down[0])})."
    if unscored := sum(row.judge_errors for row in rows):
        failed = next(score for run in runs for score in run.scores if score.error is not None)
        yield f"{counted(unscored, 'run')} went unscored, because {failed.name} failed: {one_line(failed.error)}"
    blank = [run for run in runs if run.score is None and run.attempt.error is None]
    if skipped := [run for run in blank if all(score.error is None for score in run.scores)]:
        reason = next((f": {one_line(score.reason)}" for score in skipped[0].scores if score.reason), ".")
        yield f"{counted(len(skipped), 'run')} went unscored, because no evaluator applied{reason}"


def _share(runs: int, row: VariantResult) -> str:
    return f"{runs:,} of {counted(row.runs, 'run')}"


def _with(variant: str, pairs: Sequence[Contrast]) -> list[Contrast]:
    return [pair for pair in pairs if variant in (pair.variant, pair.against)]


def _points(difference: float) -> str:
    """Hundredths of the scale."""
    return f"{difference * 100 + 0.0:.1f}".removesuffix(".0")


def _rounded(count: int) -> int:
    """Two figures are all that a plan is good for."""
    return round(count, min(2 - len(str(count)), 0))
