"""A judge's answer, and how several votes make one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from statistics import median

from spanlab.evals.judging.reading import Scale
from spanlab.model import NO_USAGE, Score, Usage
from spanlab.model.trace import sum_known


@dataclass(frozen=True, slots=True)
class Vote:
    """One model's answer. Usage and cost include the times that it had to be asked again."""

    model: str
    score: float | None = None
    reason: str | None = None
    error: str | None = None
    usage: Usage = NO_USAGE
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    """With no verdict, `score`, `value` and `passed` are None and `error` says why."""

    score: float | None = None
    """On the judge's scale."""
    value: float | None = None
    """From 0 to 1."""
    passed: bool | None = None
    reason: str | None = None
    error: str | None = None
    usage: Usage = NO_USAGE
    cost_usd: float | None = None
    votes: tuple[Vote, ...] = ()
    trace_id: str | None = None
    """The judge's own trace."""

    def __bool__(self) -> bool:
        """So that `assert judge.judge(answer)` cannot pass while the judge is down."""
        return self.passed is True

    def as_score(self, name: str) -> Score:
        return Score(
            name,
            self.value,
            self.passed,
            reason=self.reason,
            error=self.error,
            source="judge",
            input_tokens=self.usage.input_tokens,
            output_tokens=self.usage.output_tokens,
            cost_usd=self.cost_usd,
            judge_trace_id=self.trace_id,
        )


def total_usage(usages: Sequence[Usage]) -> Usage:
    if len(usages) == 1:
        return usages[0]
    return Usage(*(sum_known(getattr(usage, count.name) for usage in usages) for count in fields(Usage)))


def count_votes(votes: Sequence[Vote], scale: Scale, pass_share: float, trace_id: str | None) -> Verdict:
    """The median. It stands without a vote only if that vote could not have turned a pass into a fail, or back."""
    usage, cost = total_usage([vote.usage for vote in votes]), sum_known(vote.cost_usd for vote in votes)
    cast = [(vote.score, vote.reason) for vote in votes if vote.score is not None]
    scores, errors = [score for score, _ in cast], [vote.error for vote in votes if vote.error]
    outcomes = {scale.share(median(scores + [end] * len(errors))) >= pass_share for end in (scale.low, scale.high)}
    missing = f"{len(errors)} of {len(votes)} votes are missing" if len(votes) > 1 else ""
    if not cast or len(outcomes) > 1:
        error = f"{missing}: {errors[0]}" if missing else errors[0]
        return Verdict(error=error, usage=usage, cost_usd=cost, votes=tuple(votes), trace_id=trace_id)
    score = median(scores)
    _, reason = min(cast, key=lambda vote: abs(vote[0] - score))
    if len(votes) > 1:
        tally = ", ".join(f"{one:g}" for one in scores) + (f"; {missing}" if errors else "")
        reason = f"{reason or ''} (votes: {tally})".lstrip()
    return Verdict(score, scale.share(score), outcomes.pop(), reason, None, usage, cost, tuple(votes), trace_id)
