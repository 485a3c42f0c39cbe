"""Suites, and the cases that are written as functions."""

import inspect
import os
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected, EvaluatorContext, FunctionEvaluator

from spanlab.evals.evaluators.bridge import trace_of
from spanlab.evals.evaluators.bytecode import checks_nothing, dropped_check, returns_values
from spanlab.evals.evaluators.evaluator import AnyEvaluator, Skip
from spanlab.evals.judging.judge import Judge
from spanlab.evals.running.tasks import AnyCase
from spanlab.model import UsageError
from spanlab.model.signatures import signature_of
from spanlab.store.selection import Selection, When, Words, words

collected: ContextVar[list[Suite]] = ContextVar("collected")
"""While suite files are being loaded, every Suite that is made, whether or not it is given a variable."""


@dataclass(frozen=True, slots=True)
class Test:
    """A case with its own number of repeats."""

    case: AnyCase
    repeat: int | None = None
    require: int | None = None
    place: tuple[str, int] | None = None
    """The file and the line of its `@case`. A dataset's case has none."""


@dataclass(eq=False)
class Suite:
    """Evaluators with what they score: stored spans or traces, or else the runs of a task."""

    name: str
    evaluators: Sequence[AnyEvaluator | str] = ()
    """A string names a function in the metrics folder."""
    _: KW_ONLY
    kind: Words | None = None
    """Score spans of these kinds. With no kind and no step, or with `trace`, whole traces are scored."""
    step: str | None = None
    tags: Words | None = None
    """Select what has one of these tags. With a task, put them on its spans instead."""
    exclude_tags: Words | None = None
    model: str | None = None
    search: str | None = None
    since: When | None = None
    limit: int | None = None
    """Score only the newest so many."""
    task: Callable[..., Any] | None = None
    dataset: Dataset[Any, Any, Any] | Sequence[AnyCase] | str | os.PathLike[str] | None = None
    """A relative path is looked for beside the suite's file, and then in the working folder."""
    repeat: int = 1
    require: int | None = None
    """How many of a case's repeats must pass. By default all."""
    timeout: float | None = None
    """Seconds for one run of the task."""
    concurrency: int | None = None
    tests: list[Test] = field(default_factory=list, init=False, repr=False)
    file: Path = field(init=False, repr=False)
    module: str | None = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise UsageError('A suite takes its name first: Suite("greeting", evaluators=[...]).')
        self.evaluators = _as_list(self.evaluators)
        _check_repeats(self.name, self.repeat, self.require, limit=self.limit, concurrency=self.concurrency)
        selecting = [
            name
            for name in ("kind", "step", "exclude_tags", "model", "search", "since", "limit")
            if getattr(self, name)
        ]
        running = [name for name in ("dataset", "require", "timeout") if getattr(self, name) is not None]
        if self.task is None and (running or self.repeat > 1):
            raise UsageError(f"The suite {self.name} has {[*running, 'repeat'][0]}= but no task= to run.")
        if self.task is not None and selecting:
            raise UsageError(f"The suite {self.name} runs a task, so {selecting[0]}= has no stored spans to select.")
        if self.task is not None and not callable(self.task):
            raise UsageError(f"The task of {self.name} must be a function, not {type(self.task).__name__}.")
        self.selection()
        caller = sys._getframe(2)
        self.file, self.module = Path(caller.f_code.co_filename), caller.f_globals.get("__name__")
        collected.get([]).append(self)

    @property
    def scores_traces(self) -> bool:
        kinds = [kind.lower() for kind in words(self.kind)]
        return kinds == ["trace"] or not (kinds or self.step)

    def selection(self) -> Selection:
        return Selection.of(
            kind=None if self.scores_traces else self.kind,
            name=self.step,
            tags=self.tags,
            exclude_tags=self.exclude_tags,
            model=self.model,
            search=self.search,
            since=self.since,
        )


def case[F: Callable[..., Any]](
    suite: Suite,
    *,
    input: Any = None,
    expected: Any = None,
    criteria: str | Judge | Sequence[str | Judge] = (),
    evaluators: AnyEvaluator | Sequence[AnyEvaluator] = (),
    name: str | None = None,
    metadata: Any = None,
    repeat: int | None = None,
    require: int | None = None,
) -> Callable[[F], F]:
    """Make a function of assertions a case of `suite`. The task runs on `input`, and a judge checks `criteria`.

    The function gets the task's output, and by name any of `trace`, `ctx`, `input` and `expected`.
    """
    if not isinstance(suite, Suite) or suite.task is None:
        raise UsageError("@case takes a suite with a task first: @case(Suite(name, task=agent), input=...).")

    def add(function: F) -> F:
        title, caller = name or function.__name__, sys._getframe(1)
        _check_repeats(title, suite.repeat if repeat is None else repeat, require)
        judges = [Judge(one, name="criteria") if isinstance(one, str) else one for one in _as_list(criteria)]
        checks = [*judges, *_as_list(evaluators)]
        sees_expected = not {"expected", "ctx"}.isdisjoint(signature_of(function).parameters)
        if expected is not None and not (sees_expected or checks or suite.evaluators):
            checks.append(EqualsExpected())
        assertions = _assertions(function)
        # An empty body has no result of its own. One that prints must still run.
        if not checks_nothing(function) or "print" in inspect.unwrap(function).__code__.co_names:
            checks.insert(0, FunctionEvaluator(assertions, evaluation_name="assertions"))
        made = Case(name=title, inputs=input, expected_output=expected, metadata=metadata, evaluators=checks)
        suite.tests.append(Test(made, repeat, require, (caller.f_code.co_filename, caller.f_lineno)))
        # pytest would take the function for a test of its own, and its parameters for fixtures.
        function.__test__ = False  # type: ignore[attr-defined]
        return function

    return add


_BY_NAME: dict[str, Callable[[EvaluatorContext], Any]] = {
    "trace": trace_of,
    "ctx": lambda ctx: ctx,
    "input": lambda ctx: ctx.inputs,
    "inputs": lambda ctx: ctx.inputs,
    "expected": lambda ctx: ctx.expected_output,
}


def _assertions(function: Callable[..., Any]) -> Callable[[EvaluatorContext], Any]:
    parameters = signature_of(function).parameters.values()
    wanted = [one.name for one in parameters if one.name in _BY_NAME or one.default is one.empty]
    if len(others := [name for name in wanted if name not in _BY_NAME]) > 1:
        known = ", ".join(_BY_NAME)
        raise UsageError(f"{function.__name__} cannot be given {others[1]}. It gets the output, and any of {known}.")
    if dropped := dropped_check(function):
        raise UsageError(f"{function.__name__} {dropped}")

    def assertions(ctx: EvaluatorContext) -> Any:
        return function(**{name: _BY_NAME[name](ctx) if name in _BY_NAME else ctx.output for name in wanted})

    async def unchecked(ctx: EvaluatorContext) -> None:
        if inspect.isawaitable(pending := assertions(ctx)):
            await pending
        raise Skip(f"{function.__name__} has no assertion")

    if checks_nothing(function):
        return unchecked
    # A body that returns a result must do so on every path.
    if not returns_values(inspect.unwrap(function).__code__):
        assertions.__annotations__["return"] = None
    return assertions


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def _check_repeats(name: str, repeat: int, require: int | None, **others: int | None) -> None:
    for option, number in {"repeat": repeat, "require": require, **others}.items():
        if number is not None and (type(number) is not int or number < 1):
            raise UsageError(f"In {name}, {option}= must be a whole number above 0, not {number!r}.")
    if require is not None and require > repeat:
        raise UsageError(f"{name} requires {require} passes but runs {repeat} times. Raise repeat=.")
