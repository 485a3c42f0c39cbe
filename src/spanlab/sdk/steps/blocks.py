"""`trace()` and `interrupt()`: steps that are not a whole function."""

from collections.abc import Mapping
from types import TracebackType
from typing import Any, NoReturn, Self

from opentelemetry.context import Context, get_current
from opentelemetry.trace import INVALID_SPAN, Span, get_current_span

from spanlab.model import KINDS, UsageError
from spanlab.model import attributes as names
from spanlab.sdk.provider import current_provider
from spanlab.sdk.scope import Entries, Tags
from spanlab.sdk.serialising import to_json
from spanlab.sdk.spans import end_span, guarded, open_steps, record_error
from spanlab.sdk.steps.model_step import ModelStep
from spanlab.sdk.steps.step import Step

_NOT_A_DECORATOR = "spanlab.trace takes a name and goes in a `with`. For a function, use @spanlab.operation."


class Block:
    """What `with trace(...) as span` gives. The methods of an OpenTelemetry span work on it too."""

    def __init__(self, step: Step, input: object, metadata: Mapping[str, object] | None) -> None:
        self._step, self._input, self._metadata = step, input, metadata
        self._entries: Entries[Span] = Entries()
        self._opened_in = self._entries
        self._latest: Span = INVALID_SPAN

    @property
    def span(self) -> Span:
        return self._entries.current() or self._latest

    def set_output(self, value: object) -> None:
        self.span.set_attributes(self._step.output(value))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.span, name)

    def __call__(self, _function: object) -> NoReturn:
        raise UsageError(_NOT_A_DECORATOR)

    def __enter__(self) -> Self:
        span: Span = INVALID_SPAN
        if current_provider() is not None:
            extra = None if self._metadata is None else {names.METADATA: guarded(to_json(self._metadata))}
            span = self._step.start(self._input, extra)
        if span.is_recording():
            open_steps[span] = None
        self._entries.enter(span, Context(get_current().copy()) if span is INVALID_SPAN else self._step.inside(span))
        # Each entry gets a block of its own, which keeps to its span while the same object is entered again.
        entered = type(self)(self._step, self._input, self._metadata)
        entered._latest = self._latest = span
        entered._opened_in = self._entries
        return entered

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        # A caller of `__enter__` may exit the block that it got back.
        span = (self._entries if self._entries.current() is not None else self._opened_in).leave()
        if error is not None and span.is_recording():
            record_error(span, error)
        end_span(span)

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
