"""Any evaluator or function, called one way, with whatever it returns or raises read as findings."""

import inspect
import re
import sys
import traceback
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

from pydantic_evals import evaluators as upstream
from pydantic_evals.evaluators import EvaluationReason, Evaluator, FunctionEvaluator

from spanlab.evals.evaluators.bridge import SpanContext
from spanlab.evals.evaluators.bytecode import checks_nothing, dropped_check, only_asserts
from spanlab.evals.evaluators.evaluator import AnyEvaluator, Metric, ScoringEvaluator, Skip, evaluator_name, metric
from spanlab.evals.evaluators.fingerprint import fingerprint
from spanlab.evals.evaluators.nested import Report, discarded, not_passed, verdict_of_report
from spanlab.exporters.policy import current_redactor
from spanlab.model import ConfigError, Score, SpanlabError, UsageError

UPSTREAM_JUDGES = (upstream.LLMJudge, upstream.GEval, upstream.StructuredJudge)


class Finding(NamedTuple):
    """A Score without its ids, in Score's order. This is what the cache keeps."""

    name: str
    value: float | None = None
    passed: bool | None = None
    label: str | None = None
    reason: str | None = None
    error: str | None = None
    skipped: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    judge_trace_id: str | None = None


type Findings = list[Finding]


class Check:
    def __init__(self, given: AnyEvaluator) -> None:
        if isinstance(given, type):
            raise UsageError(f"{given.__name__} is a class. Give an instance of it: {given.__name__}(...).")
        if not isinstance(given, Evaluator) and not callable(given):
            raise UsageError(f"{given!r} is not an evaluator. Give a function of the context, or an Evaluator.")
        self.name = evaluator_name(given)
        evaluator = given.function if type(given) is FunctionEvaluator else given
        self.settings = metric()
        if isinstance(evaluator, Metric):
            self.settings, evaluator = evaluator.settings, evaluator.evaluator
        self.given, self.evaluator = given, evaluator
        self.own = evaluator if isinstance(evaluator, ScoringEvaluator) else None
        self.uses_judge: bool = (
            self.settings.judge or isinstance(evaluator, UPSTREAM_JUDGES) or getattr(self.own, "uses_judge", False)
        )
        self.source = "judge" if self.uses_judge else "code"
        self.expects_failure = self.own is not None and self.own.expects_failure
        plain = evaluator.evaluate if isinstance(evaluator, Evaluator) else evaluator
        self._call: Callable[[Any], Any] = plain if self.own is None else self.own.score
        usual_scale: tuple[float, float] = evaluator.score_range if isinstance(evaluator, upstream.GEval) else (0, 1)
        self._low, self._high = self.settings.scale or usual_scale
        if not self._low < self._high:
            raise UsageError(f"The scale of {self.name} must run from a lower number to a higher one.")
        # Part of a trajectory earns part of the score, but only the whole of it is a pass.
        usual = 1 if isinstance(evaluator, upstream.TrajectoryMatch) else (self._low + self._high) / 2
        self._threshold = usual if self.settings.threshold is None else self.settings.threshold
        if not self._low <= self._threshold <= self._high:
            scale = f"{self._low:g} to {self._high:g}"
            raise UsageError(f"The threshold {self._threshold:g} of {self.name} is not on its scale of {scale}.")
        self._dropped = dropped_check(self._call)
        self._needs_whole_trace = _passes_on_absence(evaluator)

    @cached_property
    def fingerprint(self) -> str | None:
        """Changes with anything that could change a score. None when that cannot be known."""
        return fingerprint(self.evaluator, self.settings)

    @cached_property
    def cache_key(self) -> str | None:
        if not self.settings.cache or self.fingerprint is None:
            return None
        return f"{self.fingerprint} {self._low} {self._high} {self._threshold} {self.name}"

    def start(self, ctx: SpanContext) -> Findings | Awaitable[Findings]:
        """Raises only what should stop the whole run."""
        reports: list[Report] = []
        token = not_passed.set(reports)
        try:
            result = self._call(ctx)
            if type(result) is not bool and inspect.isawaitable(result):
                return self._finish(result, ctx, reports)
            return self._read(result, ctx, reports)
        except BaseException as error:
            return self._caught(error)
        finally:
            not_passed.reset(token)

    async def _finish(self, pending: Awaitable[object], ctx: SpanContext, reports: list[Report]) -> Findings:
        not_passed.set(reports)  # This task has a context of its own, which ends with it.
        try:
            return self._read(await pending, ctx, reports)
        except BaseException as error:
            return self._caught(error)

    def _caught(self, error: BaseException) -> Findings:
        if isinstance(error, ConfigError | KeyboardInterrupt) or type(error).__name__ == "CancelledError":
            raise error
        # pytest's `fail`, `raises` and `skip` raise these two, and importing pytest to name them would be slow.
        from_pytest = type(error).__name__ if not isinstance(error, Exception) else None
        if isinstance(error, Skip) or from_pytest == "Skipped":
            return [Finding(self.name, reason=str(error) or None, skipped=True)]
        if isinstance(error, AssertionError) or from_pytest == "Failed":
            line = str(error) or traceback.extract_tb(error.__traceback__)[-1].line
            return [Finding(self.name, 0.0, False, reason=line or "An assertion failed.")]
        return [Finding(self.name, error=describe_error(error))]

    def _read(self, result: object, ctx: SpanContext, reports: list[Report]) -> Findings:
        if result is None:
            found = [self._without_result]
        elif type(result) is not bool and isinstance(result, Mapping):
            found = [self._one(str(name), value) for name, value in result.items()]
        elif result is False and type(self.evaluator) is upstream.EqualsExpected:
            # A key that is cut in two can no longer be found, so redact first.
            wanted, actual = current_redactor().value([repr(ctx.expected_output), repr(ctx.output)])
            reason = f"Expected {wanted[:300]}, but the output is {actual[:300]}"
            found = [Finding(self.name, 0.0, False, reason=reason)]
        else:
            found = [self._one(self.name, result)]
        if self._dropped and not any(one.passed is False for one in found):
            return [Finding(self.name, error=f"It {self._dropped}")]
        if reports and (ignored := discarded(reports)):
            # It takes the place of a pass or of no result. Beside labels alone, it is a finding of its own.
            kept = [one for one in found if not (one.passed or result is None)]
            names = [one.name for one in found if one not in kept]
            names = names or ([] if any(one.passed is False or one.error for one in kept) else [self.name])
            found = [*kept, *(self._of_score(name, ignored) for name in names)]
        if self._needs_whole_trace and found[0].passed and (gaps := set(ctx.trace.gaps) - {"unknown usage"}):
            return [
                Finding(self.name, error=f"The trace has gaps ({', '.join(sorted(gaps))}), so calls may be missing.")
            ]
        return found or [Finding(self.name, reason="it does not apply to this item", skipped=True)]

    def _one(self, name: str, result: Any) -> Finding:
        if type(result) is bool:
            return Finding(name, float(result), result)
        if isinstance(result, Score):
            return self._of_score(name, result)
        value, reason = (result.value, result.reason) if isinstance(result, EvaluationReason) else (result, None)
        if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):  # numpy's and torch's scalars
            value = value.item()
        if isinstance(value, bool):
            return Finding(name, float(value), value, reason=reason)
        if isinstance(value, str):
            if not value:  # What `ctx.output and ...` gives. As a label, it would leave the item out of the pass rate.
                return Finding(name, 0.0, False, reason=reason or "It returned an empty string.")
            return Finding(name, label=value, reason=reason)
        if not isinstance(value, Real):
            if isinstance(value, Report):
                verdict = self._of_score(name, verdict_of_report(value))
                return verdict._replace(reason=reason or verdict.reason)
            return Finding(name, error=f"It returned {type(value).__name__}. Return a bool, a number or a label.")
        number = float(value)
        if not self._low - 1e-9 <= number <= self._high + 1e-9:
            advice = "Declare its range with @metric(scale=(low, high))."
            return Finding(name, error=f"It returned {value}, outside {self._low} to {self._high}. {advice}")
        share = min(max((number - self._low) / (self._high - self._low), 0.0), 1.0)
        return Finding(name, share, number >= self._threshold, reason=reason)

    def _of_score(self, name: str, score: Score) -> Finding:
        value, passed = (None, None) if score.error is not None or score.skipped else (score.value, score.passed)
        if value is not None and not 0 <= value <= 1:
            return Finding(name, error=f"It gave the value {value}, outside 0 to 1.")
        if value is not None and (passed is None or self.settings.threshold is not None):
            passed = value >= self._threshold
        elif value is None and passed is not None:
            value = float(passed)
        spent = score.input_tokens, score.output_tokens, score.cost_usd, score.judge_trace_id
        return Finding(name, value, passed, score.label, score.reason, score.error, score.skipped, *spent)

    @cached_property
    def _without_result(self) -> Finding:
        """No result is a pass from a function of assertions, and a forgotten `return` from any other."""
        if sys.flags.optimize:
            return Finding(self.name, error="It returned None, and python -O has removed its assertions.")
        if checks_nothing(self._call):
            return Finding(self.name, error="It checks nothing. Return a result, or assert one.")
        if only_asserts(self._call):
            return Finding(self.name, 1.0, True)
        advice = "Return a result, raise Skip, or annotate a function that only asserts with `-> None`."
        return Finding(self.name, error=f"It returned None. {advice}")


def describe_error(error: BaseException) -> str:
    if isinstance(error, SpanlabError):
        return str(error)
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def _passes_on_absence(evaluator: object) -> bool:
    """Whether one of upstream's evaluators could pass only because a span is missing."""
    if isinstance(evaluator, upstream.ToolCorrectness):
        return not evaluator.allow_extra
    if isinstance(evaluator, upstream.HasMatchingSpan):
        return bool(re.search(r"'(not_|no_\w+_has|all_\w+_have|max_\w+_count)':", repr(evaluator.query)))
    return isinstance(evaluator, upstream.MaxToolCalls | upstream.MaxModelRequests | upstream.TrajectoryMatch)
