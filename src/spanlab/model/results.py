"""What evaluation leaves behind. A store keeps these as JSON, some by position: add a field last, with a default."""

from dataclasses import dataclass

from spanlab.model.values import Json


@dataclass(frozen=True, slots=True)
class Score:
    """One evaluator's result for one item: a value, an error or a skip. An error never carries a value."""

    name: str
    value: float | None = None
    """From 0 to 1."""
    passed: bool | None = None
    label: str | None = None
    reason: str | None = None
    error: str | None = None
    skipped: bool = False
    source: str = "code"
    """`code`, `judge` or `human`."""
    trace_id: str | None = None
    span_id: str | None = None
    run_id: str | None = None
    suite: str | None = None
    case: str | None = None
    variant: str | None = None
    repeat: int = 0
    evaluator: str | None = None
    """A fingerprint of the evaluator's code and settings."""
    cached: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    judge_trace_id: str | None = None
    created_ns: int = 0


@dataclass(frozen=True, slots=True)
class Attempt:
    """One run of one variant on one case."""

    run_id: str
    variant: str
    case: str
    repeat: int = 0
    input: Json = None
    output: Json = None
    error: str | None = None
    trace_id: str | None = None
    duration_ms: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    tokens_missing: bool = False
    """The trace has gaps, so the tokens are at best a lower bound."""
    cost_missing: bool = False
    """The trace has gaps or unpriced calls, so the cost is at best a lower bound."""


@dataclass(frozen=True, slots=True)
class Run:
    """One invocation of `eval`, `judge`, `test`, `compare` or `replay`. Saving it again replaces it."""

    run_id: str
    kind: str
    started_ns: int
    duration_s: float | None = None
    """None until the run ends."""
    settings: Json = None
    """What is needed to resume the run."""
    summary: Json = None
    """The run's JSON report."""
    snapshot: Json = None
    """What a later run needs to use this one as its baseline."""
