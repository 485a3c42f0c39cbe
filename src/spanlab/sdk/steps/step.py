"""What a decorated function or a `trace()` block records: its name, its kind, its arguments and its result."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import Span, SpanKind, set_span_in_context

from spanlab.model import Kind
from spanlab.model import attributes as names
from spanlab.model.signatures import signature_of
from spanlab.sdk.scope import Tags, as_tags
from spanlab.sdk.spans import content, start_span

_OPERATIONS: dict[Kind, str] = {
    "agent": "invoke_agent",
    "tool": "execute_tool",
    "llm": "chat",
    "embedding": "embeddings",
    "retrieval": "retrieval",
}
_NAMES = {"agent": names.AGENT_NAME, "tool": names.TOOL_NAME}
_CLIENTS = ("llm", "embedding", "retrieval")
_FRAMEWORK_CONTEXT = re.compile(r"\b(?:RunContext|RunContextWrapper|ToolContext|ToolRuntime)\b")
"""Frameworks pass these to a tool beside the model's arguments, and they hold the whole run."""


class Step:
    """The part of a span that is known before the call."""

    def __init__(self, kind: Kind, name: str, tags: Tags = (), operation: str | None = None) -> None:
        operation = operation or _OPERATIONS.get(kind)
        self.kind, self.name = kind, name
        self.span_name = f"{operation} {name}" if operation else name
        self.span_kind = SpanKind.CLIENT if kind in _CLIENTS else SpanKind.INTERNAL
        self.attributes: dict[str, Any] = {names.KIND: kind, _NAMES.get(kind, names.STEP): name}
        self._input, self._output = names.INPUT, names.OUTPUT
        if operation:
            self.attributes[names.OPERATION] = operation
        if tags := as_tags(tags):
            self.attributes[names.TAGS] = tags
        if kind == "tool":
            self._input, self._output = names.TOOL_ARGUMENTS, names.TOOL_RESULT

    def start(self, arguments: object, extra: Mapping[str, Any] | None = None) -> Span:
        """The input is on the span from its start, where samplers and the start callbacks can see it."""
        attributes = {**self.attributes, **self.input(arguments), **(extra or {})}
        return start_span(self.named(attributes), attributes, kind=self.span_kind)

    def named(self, attributes: Mapping[str, Any]) -> str:
        return self.span_name

    def inside(self, span: Span, within: Context | None = None) -> Context:
        """The context in which the step's own code runs."""
        return set_span_in_context(span, within)

    def input(self, value: object) -> Mapping[str, Any]:
        return content(self._input, value) if value is not None else {}

    def output(self, value: object) -> Mapping[str, Any]:
        return content(self._output, value)

    def record(self, span: Span, result: object, inside: Context) -> None:
        """Put the result on the span."""
        for name, value in self.output(result).items():  # quicker than `set_attributes`, for one
            span.set_attribute(name, value)


class Parameters:
    """Names a call's arguments, at a small part of the cost of `Signature.bind`. Defaults are not filled in."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            parameters = list(signature_of(function).parameters.values())
        except TypeError, ValueError:
            parameters = []
        self._positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._hidden = [p.name for p in parameters if _FRAMEWORK_CONTEXT.search(str(p.annotation))]
        self._hidden += [name for name in self._positional[:1] if name in ("self", "cls")]

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self._positional, args, strict=False))
        if len(args) > len(named):
            named[self._rest] = args[len(named) :]
        named.update(kwargs)
        for name in self._hidden:
            named.pop(name, None)
        return named
