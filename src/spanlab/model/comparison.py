"""What a comparison or a replay found. Scores run from 0 to 1, and unknown figures are None."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from spanlab.model.messages import ToolCall
from spanlab.model.results import Attempt, Score
from spanlab.model.values import Json


@dataclass(frozen=True, slots=True)
class ScoredRun:
    """One run of one variant on one case, with what the evaluators made of it."""

    attempt: Attempt
    scores: tuple[Score, ...] = ()
    score: float | None = None
    """The mean of the scores; 0 when the variant crashed, None when an evaluator failed or none applied."""
    passed: bool | None = None


def scored_run(attempt: Attempt, scores: Sequence[Score]) -> ScoredRun:
    """A crash is the variant's fault and scores 0. An evaluator's failure is nobody's score."""
    if any(score.error is not None for score in scores):
        return ScoredRun(attempt, tuple(scores))
    if values := [score.value for score in scores if score.value is not None]:
        return ScoredRun(attempt, tuple(scores), fmean(values), all(score.passed is not False for score in scores))
    return ScoredRun(attempt, tuple(scores), *((None, None) if attempt.error is None else (0.0, False)))


@dataclass(frozen=True, slots=True)
class VariantResult:
    """A row of the table. `duration_ms`, `tokens` and `cost_usd` are means for one run."""

    name: str
    rank: int
    mean: float | None
    sd: float | None
    interval: tuple[float, float] | None
    pass_hat_k: Mapping[str, float]
    """By k, as text: the chance that k runs of a case all pass."""
    duration_ms: float | None
    cost_usd: float | None
    tokens: float | None
    runs: int
    errors: int
    """Runs in which the variant crashed. Each scores 0."""
    judge_errors: int = 0
    """Runs left unscored because a judge or another evaluator failed."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Each evaluator's mean, over the runs that it scored."""


@dataclass(frozen=True, slots=True)
class Contrast:
    """One variant against another that was listed before it."""

    variant: str
    against: str
    difference: float
    interval: tuple[float, float]
    p: float | None
    """After allowing for the other pairs. None under early stopping, where a boundary decides instead."""
    outcome: str
    """`better`, `worse` or `cannot tell`."""
    more_needed: int | None = None
    """About how many more cases, or runs of the one prompt, would settle it."""
    better_cases: tuple[str, ...] = ()
    worse_cases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Comparison:
    run_id: str
    kind: str
    """`compare` or `replay`."""
    started: str
    duration_s: float
    winner: str | None
    """Set only when the evidence supports it."""
    leader: str | None
    """The highest mean, which by itself proves nothing."""
    verdict: str
    """The answer in a sentence or two."""
    cheapest: str | None
    """The cheapest variant that cannot be told from the leader."""
    cases: int
    runs_planned: int
    runs_made: int
    stopped: str | None
    """Why fewer runs were made than planned: `settled`, `futile` or `cost`."""
    seed: int
    cost_usd: float | None
    """All that was spent, judging included."""
    variants: tuple[VariantResult, ...]
    """Best first."""
    contrasts: tuple[Contrast, ...] = ()
    changed_cases: tuple[str, ...] = ()
    """In a replay, which has no contrasts: the cases that no longer match the recording."""
    notes: tuple[str, ...] = ()
    """Sentences to show under the verdict."""
    runs: tuple[ScoredRun, ...] = field(default=(), repr=False)


@dataclass(frozen=True, slots=True)
class CallResult:
    """One side of a replayed model call."""

    model: str | None
    input: Json
    output: str | None
    tool_calls: tuple[ToolCall, ...]
    duration_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    error: str | None
    trace_id: str
    span_id: str


@dataclass(frozen=True, slots=True)
class CallReplay:
    run_id: str
    recorded: CallResult
    replayed: CallResult
    same: bool
    """Whether the text and the tool calls came back unchanged."""
    diff: tuple[str, ...]
    """The lines of a unified diff."""
