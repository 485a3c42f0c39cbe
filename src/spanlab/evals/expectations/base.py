"""What every expectation shares: its name, the path that a failure shows, and what to do about gaps."""

import inspect
import itertools
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext

from spanlab.evals.evaluators.bridge import trace_of
from spanlab.evals.evaluators.evaluator import ScoringEvaluator
from spanlab.model import Gap, Score, Trace, UsageError
from spanlab.recordings.tool_uses import tool_uses

HIDING_STEPS: tuple[Gap, ...] = ("lost parent", "dropped attributes", "cut stream", "unfinished work")
_SHOWN = 40
_NAME_LENGTH = 100


class CannotTell(Exception):
    """The trace does not hold what the verdict depends on. That is an error, and neither a pass nor a failure."""


class Unrun:
    """An expectation has no truth of its own, so `assert expect_completed()` must not pass."""

    def __bool__(self) -> bool:
        raise UsageError(f"{type(self).__name__}(...) checks nothing until it is given to evaluate(trace, ...).")


class Expectation(Unrun, ScoringEvaluator):
    """A check on a whole run. Subclasses are dataclasses that are named as users call them."""

    @abstractmethod
    def problem(self, trace: Trace) -> str | None:
        """What is wrong with the run, or None when the expectation holds. May raise CannotTell."""

    def score(self, ctx: EvaluatorContext) -> Score:
        trace = trace_of(ctx)
        try:
            return verdict(self.problem(trace), trace)
        except CannotTell as gap:
            return Score("", error=f"Cannot tell, because {gap}. Path: {shown(path_of(trace))}")

    def get_default_evaluation_name(self) -> str:
        """The call that made it, so that two expectations of one kind are told apart in a report."""
        first = next(iter(self.__dataclass_fields__), None)
        given = self.build_serialization_arguments().items()
        words = ", ".join(_word(value) if name == first else f"{name}={_word(value)}" for name, value in given)
        words = words if len(words) <= _NAME_LENGTH else words[: _NAME_LENGTH - 1] + "…"
        return type(self).__name__ + (f"({words})" if words else "")


def _word(value: object) -> str:
    if isinstance(value, (list, tuple)):
        return ", ".join(map(_word, value[:_NAME_LENGTH]))
    if isinstance(value, dict) and "name" in value:
        return str(value["name"])
    return str(value.pattern if isinstance(value, re.Pattern) else getattr(value, "__name__", value))


def verdict(problem: str | None, trace: Trace) -> Score:
    if problem is None:
        return Score("", 1.0, passed=True)
    return Score("", 0.0, passed=False, reason=f"{problem.rstrip('.')}. Path: {shown(path_of(trace))}")


def path_of(trace: Trace) -> list[str]:
    """The names of the run's steps in order of starting, with the tools that only the model's messages show."""
    steps = [(step.raw.start_ns, step.step) for step in trace.steps]
    steps += [(use.start_ns, use.name) for use in tool_uses(trace) if use.span is None and use.answered]
    return [name for _, name in sorted(steps, key=lambda step: step[0])]


def shown(path: Sequence[str]) -> str:
    runs = [(name, len(list(repeats))) for name, repeats in itertools.groupby(path)]
    words = [name if count == 1 else f"{name} ×{count}" for name, count in runs]
    if len(words) > _SHOWN:
        words[_SHOWN // 2 : -_SHOWN // 2] = [f"… {len(words) - _SHOWN:,} more …"]
    return " → ".join(words) or "no steps"


def require_whole(trace: Trace, gaps: Collection[Gap] = HIDING_STEPS) -> None:
    """Called before passing on the absence of something."""
    if found := [gap for gap in trace.gaps if gap in gaps]:
        raise CannotTell(f"the trace has gaps ({', '.join(found)})")


def require_every_step(trace: Trace, matters: Callable[[str], bool] = lambda name: True) -> None:
    """Called before passing on the absence of a step."""
    require_whole(trace)
    if not (trace.steps or trace.model_calls):
        raise CannotTell("no step or model call was traced")
    if unseen := next((use.name for use in tool_uses(trace) if not use.answered and matters(use.name)), None):
        raise CannotTell(f"the model asked for {unseen}, which is not traced and may have run")


def truth_of(result: object) -> bool:
    """What a function of the user's said. Raises UsageError for a result that is true whatever it holds."""
    if isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], str) and not result[0]:
        raise UsageError(
            "The check returned a verdict and a reason as a pair. Return EvaluationReason(verdict, reason)."
        )
    members = result.values() if isinstance(result, Mapping) else result if isinstance(result, list | tuple) else ()
    if isinstance(result, Iterator) or any(member is False for member in members):
        kind = "an iterator" if isinstance(result, Iterator) else f"a {type(result).__name__} that holds False"
        raise UsageError(f"The check returned {kind}, which is always true. Return a bool, as any() and all() do.")
    if isinstance(result, Evaluator) or inspect.isroutine(result) or inspect.isawaitable(result):
        raise UsageError(f"The check returned {_word(result)} without running it, so it cannot fail.")
    if isinstance(result, Score):
        return result.passed is True
    return bool(result.value if isinstance(result, EvaluationReason) else result)


def compiled(pattern: str | re.Pattern[str]) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(f"The pattern {pattern!r} is not a regular expression: {error}.") from None


def at_least(lowest: float, **given: object) -> None:
    """Refuses a limit that is no number, or under which the check could never fail or never pass."""
    for name, value in given.items():
        if isinstance(value, bool) or not isinstance(value, (int, float)) or not lowest <= value < float("inf"):
            raise UsageError(f"{name} should be a number, {lowest:g} or more, not {value!r}.")


def step_names(names: Sequence[object]) -> tuple[str, ...]:
    """A name that no step can have would make a check on absence pass for ever."""
    if wrong := [name for name in names if not isinstance(name, str) or not name]:
        raise UsageError(f"A step is given by its name, as text, not as {wrong[0]!r}.")
    return tuple(map(str, names))
