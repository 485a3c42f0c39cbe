"""Expectations of how a run ended, which steps it took and what it used."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import get_args

from spanlab.evals.expectations.base import (
    HIDING_STEPS,
    CannotTell,
    Expectation,
    at_least,
    compiled,
    path_of,
    require_every_step,
    require_whole,
    step_names,
)
from spanlab.model import Trace, UsageError
from spanlab.model.trace import Status

_OTHER_WORDS = {"completed": "ok", "success": "ok", "failed": "error"}


def _ending(trace: Trace) -> str:
    return {
        "ok": "it completed",
        "error": f"it failed: {trace.error}",
        "interrupted": f"it was interrupted: {trace.interrupt}",
        "unfinished": "it is unfinished: its root span is missing",
    }[trace.status]


def _status_problem(trace: Trace, status: str) -> str | None:
    if trace.status != status:
        return f"Expected the status {status}, but {_ending(trace)}"
    if status == "ok":
        require_whole(trace, ["lost parent"])  # The lost span may have held an interrupt.
    return None


@dataclass(repr=False)
class expect_status(Expectation):
    """The run's status is `ok`, `error`, `interrupted` or `unfinished`."""

    status: str

    def __post_init__(self) -> None:
        self.status = _OTHER_WORDS.get(word := str(self.status).lower(), word)
        if self.status not in get_args(Status.__value__):
            raise UsageError(
                f"Unknown status {self.status!r}. The statuses are {', '.join(get_args(Status.__value__))}."
            )

    @property
    def expects_failure(self) -> bool:
        return self.status == "error"

    def problem(self, trace: Trace) -> str | None:
        return _status_problem(trace, self.status)


@dataclass(repr=False)
class expect_completed(Expectation):
    """The run ended with no error and no interrupt. A step may have failed, if the run recovered."""

    def problem(self, trace: Trace) -> str | None:
        return _status_problem(trace, "ok")


@dataclass(repr=False)
class expect_failed(Expectation):
    """The run failed, with an error that holds `contains` and matches `pattern` somewhere."""

    contains: str | None = None
    pattern: str | re.Pattern[str] | None = None

    def __post_init__(self) -> None:
        compiled(self.pattern or "")

    @property
    def expects_failure(self) -> bool:
        return True

    def problem(self, trace: Trace) -> str | None:
        if trace.status != "error":
            return f"Expected a failure, but {_ending(trace)}"
        return text_problem("error", trace.error or "", self.contains, self.pattern)


def text_problem(what: str, text: str, contains: str | None, pattern: str | re.Pattern[str] | None) -> str | None:
    if contains is not None and contains not in text:
        return f"Expected the {what} to contain {contains!r}, but it is {text[:300]!r}"
    if pattern is not None and not compiled(pattern).search(text):
        return f"Expected the {what} to match {compiled(pattern).pattern!r}, but it is {text[:300]!r}"
    return None


@dataclass(repr=False)
class expect_interrupt(Expectation):
    """The run paused, for a reason that holds `contains`, in the step named `at`."""

    contains: str | None = None
    _: KW_ONLY
    at: str | None = None

    def problem(self, trace: Trace) -> str | None:
        pauses = [span for span in trace.spans if span.interrupt is not None]
        if not pauses:
            return f"Expected an interrupt, but {_ending(trace)}"
        if not (there := [span for span in pauses if self.at in (None, span.step)]):
            return f"Expected an interrupt at {self.at}, but it came at {pauses[0].step}"
        problems = [text_problem("interrupt's reason", span.interrupt or "", self.contains, None) for span in there]
        return problems[0] if all(problems) else None


@dataclass(repr=False)
class expect_visited(Expectation):
    """A step of this name ran at least this many times."""

    name: str
    at_least: int = 1

    def __post_init__(self) -> None:
        step_names([self.name])
        at_least(1, at_least=self.at_least)

    def problem(self, trace: Trace) -> str | None:
        path = path_of(trace)
        if (visits := path.count(self.name)) >= self.at_least:
            return None
        if visits:
            return f"Expected {self.at_least} or more visits to {self.name}, but there were {visits}"
        hint = "".join(f" (did you mean {name}?)" for name in get_close_matches(self.name, set(path), 1, 0.8))
        return f"{self.name} was never visited{hint}"


@dataclass(repr=False)
class expect_not_visited(Expectation):
    """No step of this name ran, in any letter case."""

    name: str

    def __post_init__(self) -> None:
        step_names([self.name])

    def problem(self, trace: Trace) -> str | None:
        # A span of no known kind is not a step, but one of this name still shows that the thing happened.
        name = self.name.casefold()
        visits = sum(step.casefold() == name for step in path_of(trace))
        if visits := visits or sum(name in (span.step.casefold(), span.name.casefold()) for span in trace.spans):
            return f"{self.name} was visited {'once' if visits == 1 else f'{visits} times'}"
        require_every_step(trace, lambda asked: asked.casefold() == name)
        return None


@dataclass(repr=False, init=False)
class expect_ordered(Expectation):
    """These steps started in this order, with any others between them. A name given twice needs two visits."""

    names: tuple[str, ...]

    def __init__(self, *names: str | Sequence[str]) -> None:
        self.names = step_names(names[0] if len(names) == 1 and isinstance(names[0], (list, tuple)) else names)
        if not self.names:
            raise UsageError("expect_ordered needs the name of at least one step.")

    def problem(self, trace: Trace) -> str | None:
        remaining = iter(path_of(trace))
        for index, name in enumerate(self.names):
            if name not in remaining:
                after = f" after {self.names[index - 1]}" if index else ""
                return f"Expected {' → '.join(self.names)}, but there is no {name}{after}"
        return None


@dataclass(repr=False)
class expect_max_steps(Expectation):
    """The path has at most this many steps."""

    limit: int

    def __post_init__(self) -> None:
        at_least(0, limit=self.limit)

    def problem(self, trace: Trace) -> str | None:
        if (steps := len(path_of(trace))) > self.limit:
            return f"The run took {steps:,} steps, over the limit of {self.limit:,}"
        require_every_step(trace)
        return None


def _require_usage(trace: Trace) -> None:
    require_whole(trace, [*HIDING_STEPS, "unknown usage"])
    if not trace.model_calls and trace.input_tokens is None and trace.output_tokens is None:
        raise CannotTell("no model call was traced")


@dataclass(repr=False)
class expect_max_cost(Expectation):
    """The run's model calls cost at most this many US dollars."""

    usd: float

    def __post_init__(self) -> None:
        at_least(0, usd=self.usd)

    def problem(self, trace: Trace) -> str | None:
        if (trace.cost_usd or 0) > self.usd:
            return f"The run cost ${trace.cost_usd:g}, over the limit of ${self.usd:g}"
        _require_usage(trace)
        unpriced = (s for s in trace.spans if s.cost_usd is None and s.usage.known and s.duplicate_of is None)
        if span := next(unpriced, None):
            raise CannotTell(f"{span.model or span.name} has no known price; set one in the configuration")
        return None


@dataclass(repr=False)
class expect_max_tokens(Expectation):
    """The run's input and output tokens add up to at most this many."""

    limit: int

    def __post_init__(self) -> None:
        at_least(0, limit=self.limit)

    def problem(self, trace: Trace) -> str | None:
        if (used := (trace.input_tokens or 0) + (trace.output_tokens or 0)) > self.limit:
            return f"The run used {used:,} tokens, over the limit of {self.limit:,}"
        _require_usage(trace)
        return None


@dataclass(repr=False)
class expect_max_duration(Expectation):
    """The run took at most this many seconds."""

    seconds: float

    def __post_init__(self) -> None:
        at_least(0, seconds=self.seconds)

    def problem(self, trace: Trace) -> str | None:
        if (took := trace.duration_ms / 1000) > self.seconds:
            return f"The run took {took:g} s, over the limit of {self.seconds:g} s"
        require_whole(trace, ["lost parent"])
        return None
