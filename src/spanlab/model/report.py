"""What a run of `eval`, `judge` or `test run` found. Field names are those of the JSON report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Literal

from spanlab.model.calibration import CorrectedRate, Uncorrected
from spanlab.model.results import Score
from spanlab.model.values import Json

type Outcome = Literal["better", "worse", "cannot tell"]


@dataclass(frozen=True, slots=True)
class Failure:
    """An item that failed a metric, or that the metric could not score."""

    item: str
    """The case's name, or the span's or trace's id."""
    reason: str | None = None
    error: bool = False
    value: float | None = None
    input: str | None = None
    """The start of the input, as text; likewise `output`."""
    output: str | None = None
    trace_id: str | None = None
    span_id: str | None = None


@dataclass(frozen=True, slots=True)
class MetricReport:
    passed: int = 0
    total: int = 0
    """The scores that have a value. Errors, skips and labels are counted apart."""
    errors: int = 0
    skipped: int = 0
    score: float | None = None
    """The mean value, from 0 to 1."""
    interval: tuple[float, float] | None = None
    """The 95% interval of `score`."""
    pass_rate: float | None = None
    pass_interval: tuple[float, float] | None = None
    minimum: float | None = None
    maximum: float | None = None
    labels: Mapping[str, int] = field(default_factory=dict)
    skip_reason: str | None = None
    """Why the first skipped item was skipped."""
    failures: tuple[Failure, ...] = ()
    """The first few failures and errors. The store has every score."""


@dataclass(frozen=True, slots=True)
class CaseReport:
    """One case of a suite that runs a task, over all its repeats."""

    name: str
    passed: bool | None
    """Whether enough repeats passed every check. None when nothing scored the case."""
    passes: int
    repeats: int
    required: int
    score: float | None = None
    reason: str | None = None
    error: bool = False
    """An evaluator could not score it."""
    duration_ms: float = 0.0
    trace_id: str | None = None


@dataclass(frozen=True, slots=True)
class SuiteReport:
    items: int = 0
    overall_score: float | None = None
    metrics: Mapping[str, MetricReport] = field(default_factory=dict)
    crashes: int = 0
    """Runs of the task that raised or timed out."""
    cases: tuple[CaseReport, ...] = ()
    analyses: tuple[Json, ...] = ()
    """What the dataset's report evaluators found, each in pydantic-evals' own JSON form."""


@dataclass(frozen=True, slots=True)
class GateResult:
    name: str
    """The gate as it is written, such as `pass_rate>=0.95`."""
    passed: bool
    detail: str
    value: float | None = None
    limit: float | None = None


@dataclass(frozen=True, slots=True)
class Change:
    """One metric against an earlier run."""

    suite: str
    metric: str
    outcome: Outcome
    before: float
    after: float
    interval: tuple[float, float]
    """The 95% interval of the difference."""
    detectable: float | None
    """The smallest drop that this many items would usually reveal. None when they would reveal none."""


@dataclass(frozen=True, slots=True)
class Trend:
    """This run against the previous one."""

    outcome: Outcome
    previous_run_id: str
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True, slots=True)
class Forecast:
    """What running a suite would take."""

    suite: str
    items: int
    to_score: int
    cached: int
    judge_calls: int
    judge_cost_usd: float | None
    """An estimate. None when a judge has no known price."""


@dataclass(frozen=True, slots=True)
class RunReport:
    run_id: str
    kind: str
    started: str
    duration_s: float
    items: int = 0
    cached: int = 0
    """Scores that were reused."""
    overall_score: float | None = None
    passed: bool = False
    """Something was scored, without an error, and every gate held."""
    judge_cost_usd: float | None = None
    """What this run's judge calls cost. Reused scores cost nothing."""
    trend: Trend | None = None
    gates: tuple[GateResult, ...] = ()
    suites: Mapping[str, SuiteReport] = field(default_factory=dict)
    corrected: tuple[CorrectedRate, ...] = ()
    """Judges' pass rates, corrected by people's labels."""
    uncorrected: tuple[Uncorrected, ...] = ()
    scores: tuple[Score, ...] = field(default=(), repr=False)
    """Every score, from `spanlab.score` only. It is no part of the JSON report."""

    def __bool__(self) -> bool:
        """So that `assert spanlab.score(...)` can fail."""
        return self.passed

    @property
    def errors(self) -> int:
        return sum(metric.errors for suite in self.suites.values() for metric in suite.metrics.values())

    @property
    def scored(self) -> int:
        return sum(metric.total for suite in self.suites.values() for metric in suite.metrics.values())

    def as_json(self) -> Json:
        return {name: value for name, value in asdict(replace(self, scores=())).items() if name != "scores"}

    @classmethod
    def from_json(cls, document: Json) -> RunReport:
        """Reads `as_json()`, which is also the `summary` of a finished Run of these kinds."""
        trend = document.get("trend")
        return _build(
            cls,
            document,
            trend=trend and _build(Trend, trend, changes=tuple(_build(Change, one) for one in trend["changes"])),
            gates=tuple(_build(GateResult, gate) for gate in document["gates"]),
            corrected=tuple(_build(CorrectedRate, rate) for rate in document.get("corrected", ())),
            uncorrected=tuple(_build(Uncorrected, one) for one in document.get("uncorrected", ())),
            suites={name: _suite(suite) for name, suite in document["suites"].items()},
        )


def _suite(document: Json) -> SuiteReport:
    metrics = {
        name: _build(MetricReport, metric, failures=tuple(_build(Failure, one) for one in metric["failures"]))
        for name, metric in document["metrics"].items()
    }
    return _build(SuiteReport, document, metrics=metrics, cases=tuple(_build(CaseReport, c) for c in document["cases"]))


def _build[T](kind: type[T], document: Json, **nested: object) -> T:
    """Keys that a later release added are passed over."""
    values = {name: document[name] for one in fields(kind) if (name := one.name) in document}  # type: ignore[arg-type]
    return kind(**{name: tuple(value) if type(value) is list else value for name, value in values.items()} | nested)
