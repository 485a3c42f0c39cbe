"""One run against some expectations, as a report."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from spanlab.evals.evaluators.evaluator import AnyEvaluator
from spanlab.evals.evaluators.nested import watched
from spanlab.evals.expectations.base import path_of
from spanlab.evals.results.tally import outcome_of
from spanlab.evals.running.scorer import scores_of
from spanlab.model import Score, Span, Trace, UsageError, short_id
from spanlab.model.printing import printable


@dataclass(frozen=True, slots=True, repr=False)
class Evaluation:
    """True when it passed, and prints as a summary, so `assert evaluate(...)` says what went wrong."""

    scores: tuple[Score, ...]
    subject: Span | Trace = field(compare=False)

    @property
    def failures(self) -> tuple[Score, ...]:
        """The checks that failed, and those that ended in an error."""
        return tuple(score for score in self.scores if score.passed is False or score.error is not None)

    @property
    def passed(self) -> bool:
        """Nothing failed, at least one check passed, and none lacked the content that it reads."""
        return outcome_of(self.scores) == "passed"

    @property
    def path(self) -> list[str]:
        return path_of(self.subject) if isinstance(self.subject, Trace) else [self.subject.step]

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        passes = sum(score.passed is True for score in self.scores)
        lines = [f"{passes} of {len(self.scores)} expectations passed on trace {short_id(self.subject.trace_id)}"]
        for score in self.scores:
            if score.passed is not True:
                word = "ERROR" if score.error is not None else "FAIL" if score.passed is False else "SKIP"
                detail = score.error or score.reason or score.label
                lines.append(f"  {word} {score.name}" + (f": {detail}".replace("\n", "\n    ") if detail else ""))
        return printable("\n".join(lines))


def evaluate(trace: Trace | Span, *expectations: AnyEvaluator | Iterable[AnyEvaluator]) -> Evaluation:
    """Checks a run against expectations, or any other evaluators. Nothing is cached or saved."""
    if not isinstance(trace, (Trace, Span)):
        raise UsageError(f"evaluate() takes a Trace first, such as `captured.trace`, not {type(trace).__name__}.")
    checks = [check for given in expectations for check in (given if isinstance(given, Iterable) else [given])]
    if not checks:
        raise UsageError("evaluate() needs at least one expectation.")
    return watched(Evaluation(scores_of(trace, checks), trace))
