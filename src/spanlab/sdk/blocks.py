"""`trace()` and `interrupt()`: steps that are not a whole function."""

from collections.abc import Mapping
from types import TracebackType
from typing import Any, NoReturn, Self

from opentelemetry.context import attach, get_current
from opentelemetry.trace import INVALID_SPAN, Span, get_current_span

from spanlab.model import KINDS, UsageError
from spanlab.model import attributes as names
from spanlab.sdk.model_step import ModelStep
from spanlab.sdk.provider import current_provider
from spanlab.sdk.scope import Tags, leave
from spanlab.sdk.serialising import to_json
from spanlab.sdk.spans import end_span, guarded, open_steps, record_error
from spanlab.sdk.steps import Step

_NOT_A_DECORATOR = "spanlab.trace takes a name and goes in a `with`. For a function, use @spanlab.operation."


class Block:
    """What `with trace(...) as span` gives. The methods of an OpenTelemetry span work on it too."""

    span: Span = INVALID_SPAN

    def __init__(self, step: Step, input: object, metadata: Mapping[str, object] | None) -> None:
        self._step, self._input, self._metadata = step, input, metadata

    def set_input(self, value: object) -> None:
        self.span.set_attributes(self._step.input(value))

    def set_output(self, value: object) -> None:
        self.span.set_attributes(self._step.output(value))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.span, name)

    def __call__(self, _function: object) -> NoReturn:
        raise UsageError(_NOT_A_DECORATOR)

    def __enter__(self) -> Self:
        if current_provider() is not None:
            extra = None if self._metadata is None else {names.METADATA: guarded(to_json(self._metadata))}
            self.span = self._step.start(self._input, extra)
        if self.span.is_recording():
            open_steps[self.span] = None
        self._context = get_current() if self.span is INVALID_SPAN else self._step.inside(self.span)
        self._token = attach(self._context)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        leave(self._token, self._context)
        if error is not None and self.span.is_recording():
            record_error(self.span, error)
        end_span(self.span)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self.__exit__(kind, error, traceback)


def trace(
    name: str,
    kind: str = "operation",
    *,
    metadata: Mapping[str, object] | None = None,
    tags: Tags = (),
    input: object = None,
) -> Block:
    """Record a `with` block as a step."""
    known = next((known for known in KINDS if known == kind.lower()), None)
    if known is None:
        raise UsageError(f"{kind!r} is not a kind of span. The kinds are {', '.join(KINDS)}.")
    if not isinstance(name, str):
        raise UsageError(_NOT_A_DECORATOR)
    return Block(ModelStep(name, tags) if known == "llm" else Step(known, name, tags), input, metadata)


def interrupt(reason: str = "interrupted") -> None:
    """Mark the current run as paused, as when it waits for a person. The program itself carries on."""
    span, why = get_current_span(), guarded(str(reason))
    if span.is_recording():
        span.set_attribute(names.INTERRUPT, why)
    else:
        with trace("interrupt") as block:
            block.span.set_attribute(names.INTERRUPT, why)
