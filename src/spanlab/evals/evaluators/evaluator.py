"""What spanlab adds to pydantic-evals' Evaluator: results that can be errors or skips, and a metric's settings."""

import inspect
import os
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Protocol

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, EvaluatorOutput

from spanlab.model import Score, SpanlabError

type AnyEvaluator = Evaluator[Any, Any, Any] | Callable[..., Any]
"""A pydantic-evals evaluator, or a sync or async function of the context."""

JUDGE_OFF = "judges were skipped"
NOT_CAPTURED = "the content was not captured"


class Skip(Exception):
    """Raised by an evaluator that does not apply to an item. A skip is never a pass."""


class CallEstimate(Protocol):
    @property
    def calls(self) -> int: ...
    @property
    def cost_usd(self) -> float | None: ...


class ScoringEvaluator(Evaluator[object, object, object]):
    """An evaluator that gives a whole Score. It works under `Dataset.evaluate` too."""

    @abstractmethod
    def score(self, ctx: EvaluatorContext) -> Score | Awaitable[Score]:
        """A value, an error or a skip. The scoring path sets the name and the ids. A ConfigError stops the run."""

    @property
    def uses_judge(self) -> bool:
        """Whether it calls a model, so that `--skip-llm-judge` leaves it out."""
        return False

    @property
    def expects_failure(self) -> bool:
        """Whether it passes on a run that failed. Otherwise a task's crash fails every check unasked."""
        return False

    def prepare(self) -> None:
        """Called before any work. Raises ConfigError if this evaluator could score nothing."""

    def estimate(self, ctx: EvaluatorContext) -> CallEstimate | None:
        """The model calls that scoring this item would make. Sends nothing."""
        return None

    def evaluate(self, ctx: EvaluatorContext) -> EvaluatorOutput | Awaitable[EvaluatorOutput]:
        async def later(pending: Awaitable[Score]) -> EvaluatorOutput:
            return _as_output(await pending)

        score = self.score(ctx)
        return later(score) if inspect.isawaitable(score) else _as_output(score)


def _as_output(score: Score) -> EvaluatorOutput:
    if score.error is not None:
        raise SpanlabError(score.error)
    if score.value is None:
        return {} if score.label is None else EvaluationReason(score.label, score.reason)
    return EvaluationReason(bool(score.passed) if score.value in (0, 1) else score.value, score.reason)


@dataclass(frozen=True, kw_only=True)
class metric:
    """Settings for an evaluator: `@metric(threshold=0.8)` on a function, or `metric(name="tone")(evaluator)`."""

    name: str | None = None
    scale: tuple[float, float] | None = None
    """The lowest and highest number that it returns, when they are not 0 and 1."""
    threshold: float | None = None
    """The lowest number that passes, on its scale. By default the middle."""
    reads: tuple[str | os.PathLike[str], ...] | list[str] | str | os.PathLike[str] | None = None
    """All the files and folders that it reads, itself or through a library. An edit to one scores everything again."""
    cache: bool = True
    judge: bool = False
    """It calls a model, so `--skip-llm-judge` leaves it out."""

    def __call__(self, evaluator: AnyEvaluator) -> Metric:
        return Metric(evaluator, self)


@dataclass(frozen=True)
class Metric:
    """An evaluator with its settings."""

    evaluator: AnyEvaluator
    settings: metric

    @property
    def __name__(self) -> str:
        return self.settings.name or evaluator_name(self.evaluator)

    def __call__(self, ctx: EvaluatorContext) -> Any:
        return self.evaluator.evaluate(ctx) if isinstance(self.evaluator, Evaluator) else self.evaluator(ctx)


def evaluator_name(evaluator: AnyEvaluator) -> str:
    if isinstance(evaluator, Evaluator):
        return evaluator.get_default_evaluation_name()
    function = getattr(evaluator, "func", evaluator)
    return getattr(function, "__name__", type(function).__name__).strip("<>")
