"""Expectations of a run's answer: a given value, a function of your own, or a judge's verdict."""

import copy
import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, EvaluatorContext

from spanlab.evals.evaluators.bridge import trace_of
from spanlab.evals.evaluators.bytecode import dropped_check, only_asserts
from spanlab.evals.evaluators.evaluator import NOT_CAPTURED, CallEstimate, ScoringEvaluator, evaluator_name
from spanlab.evals.expectations.base import CannotTell, Expectation, Unrun, compiled, truth_of, verdict
from spanlab.evals.expectations.steps import text_problem
from spanlab.evals.judging.judge import Judge
from spanlab.model import Json, Score, Trace, UsageError, as_text
from spanlab.recordings.comparable import Ignore, Patterns, unwrapped
from spanlab.recordings.differences import diff_lines
from spanlab.recordings.matching import agrees
from spanlab.sdk.serialising import to_json
from spanlab.wire import parse_json


@dataclass(repr=False)
class expect_output(Expectation):
    """The run's final output equals a value, holds `contains`, and matches `pattern` somewhere.

    For `equals`, JSON text and its value are the same, and what the `ignore` patterns match may differ.
    """

    equals: Json = None
    _: KW_ONLY
    contains: str | None = None
    pattern: str | re.Pattern[str] | None = None
    ignore: Patterns = ()

    def __post_init__(self) -> None:
        if self.equals is None and not self.contains and not self.pattern:
            raise UsageError("expect_output needs a value, contains= or pattern=.")
        if not isinstance(self.contains, str | None):
            raise UsageError(f"contains= takes one text, not {self.contains!r}. Give an expect_output for each.")
        compiled(self.pattern or "")
        Ignore(self.ignore)

    def get_default_evaluation_name(self) -> str:
        return super().get_default_evaluation_name() if self.equals is None else "expect_output"

    def problem(self, trace: Trace) -> str | None:
        if trace.output is None:
            if trace.error is None and not any(span.content_captured for span in trace.spans):
                raise CannotTell(NOT_CAPTURED)
            return "The run has no output" + (f", because it failed: {trace.error}" if trace.error else "")
        if self.equals is not None:
            blank = Ignore(self.ignore)
            wanted, actual = (blank(unwrapped(parse_json(to_json(value)))) for value in (self.equals, trace.output))
            if not agrees(wanted, actual):
                return "\n".join(["The output differs (- expected, + actual):", *diff_lines(wanted, actual), ""])
        return text_problem("output", as_text(trace.output), self.contains, self.pattern)


@dataclass(repr=False)
class expect_that(Unrun, ScoringEvaluator):
    """`check(trace)` gives something true, or only asserts. It may be async."""

    check: Callable[[Trace], Any]
    message: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.check):
            raise UsageError(f"expect_that takes a function of the trace, not {self.check!r}.")

    def get_default_evaluation_name(self) -> str:
        return self.name or f"expect_that({evaluator_name(self.check)})"

    def score(self, ctx: EvaluatorContext) -> Score | Awaitable[Score]:
        trace = trace_of(ctx)

        async def later(pending: Awaitable[object]) -> Score:
            try:
                return self._verdict(await pending, trace)
            except AssertionError as failure:
                return self._failed(trace, failure)

        try:
            result = self.check(trace)
        except AssertionError as failure:
            return self._failed(trace, failure)
        return later(result) if inspect.isawaitable(result) else self._verdict(result, trace)

    def _verdict(self, result: object, trace: Trace) -> Score:
        if dropped := dropped_check(self.check):
            return Score("", error=f"The check {dropped}")
        try:
            holds = __debug__ and only_asserts(self.check) if result is None else truth_of(result)
        except UsageError as error:
            return Score("", error=str(error))
        said = result.reason if isinstance(result, EvaluationReason | Score) else f"The check returned {result!r}"
        return verdict(None if holds else self.message or said or "The check failed", trace)

    def _failed(self, trace: Trace, failure: AssertionError) -> Score:
        return verdict(": ".join(filter(None, (self.message, str(failure)))) or "An assertion failed", trace)


@dataclass(repr=False)
class expect_judged(Unrun, ScoringEvaluator):
    """A judge, or one made of this criterion, passes the final output or what `extract(trace)` gives.

    `threshold` is a share of the judge's scale, and replaces the judge's own.
    """

    judge: Judge | str
    threshold: float | None = None
    extract: Callable[[Trace], Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.judge, (Judge, str)):
            raise UsageError(f"expect_judged takes a Judge or a criterion, not {type(self.judge).__name__}.")
        judge = Judge(self.judge) if isinstance(self.judge, str) else self.judge
        self._judge = judge if self.threshold is None else replace(judge, threshold=self.threshold)

    @property
    def uses_judge(self) -> bool:
        return True

    def get_default_evaluation_name(self) -> str:
        return f"expect_judged({self._judge.get_default_evaluation_name()})"

    def prepare(self) -> None:
        self._judge.prepare()

    def estimate(self, ctx: EvaluatorContext) -> CallEstimate | None:
        return self._judge.estimate(ctx)

    async def score(self, ctx: EvaluatorContext) -> Score:
        if self.extract is not None:
            trace = trace_of(ctx)
            if (extracted := self.extract(trace)) is None:
                return verdict("`extract` found nothing to judge", trace)
            ctx = copy.copy(ctx)
            ctx.output = extracted
        return await self._judge.score(ctx)
