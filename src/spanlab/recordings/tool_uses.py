"""The tools that a run used, whether they have spans of their own or show only in the model's messages."""

import itertools
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, replace

from spanlab.model import Json, Span, ToolResult, Trace, as_text, attributes
from spanlab.recordings.comparable import unwrapped

# Frameworks offer these to the model as tools, but no function stands behind them.
_NOT_FUNCTIONS = ("transfer_to_", "final_result")


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    arguments: Json
    result: Json
    error: str | None
    start_ns: int
    span: Span | None = None
    """None when the tool was not traced."""
    answered: bool = True
    """False when a model asked for an untraced tool and the trace does not show whether it ran."""


def tool_uses(trace: Trace) -> list[ToolUse]:
    """In order of starting."""
    requested = {
        (ask.name, as_text(unwrapped(*ask.arguments.values()))): ask.arguments
        for call in trace.model_calls
        for ask in call.tool_calls
        if isinstance(ask.arguments, dict) and len(ask.arguments) == 1
    }
    uses = [
        ToolUse(span.step, _by_name(span, requested), span.output, span.error, span.raw.start_ns, span)
        for span in trace.tool_calls
        if not span.step.startswith(_NOT_FUNCTIONS) or attributes.KIND in span.attributes
    ]
    # A framework traces every tool that it runs, so there a request with no span was never carried out.
    if all(attributes.KIND in span.attributes for span in trace.tool_calls):
        uses += _untraced(trace)
    return sorted(uses, key=lambda use: use.start_ns)


def _by_name(span: Span, requested: Mapping[tuple[str, str], Json]) -> Json:
    """LangChain records a tool's only argument without its name, which the model's request still has."""
    nameless = (
        isinstance(span.input, dict) and span.input.keys() == {"input"} and attributes.KIND not in span.attributes
    )
    return requested.get((span.step, as_text(unwrapped(span.input["input"]))), span.input) if nameless else span.input


def _untraced(trace: Trace) -> list[ToolUse]:
    traced = {span.step for span in trace.tool_calls}
    uses: list[ToolUse] = []
    waiting: dict[str | None, deque[int]] = {}
    for call in trace.model_calls:
        for answer in _new_results(call) if waiting else ():
            if asked := waiting.get(answer.id):
                index = asked.popleft()
                uses[index] = replace(uses[index], result=answer.result, answered=True)
        for ask in call.tool_calls:
            if ask.name not in traced and not ask.name.startswith(_NOT_FUNCTIONS):
                waiting.setdefault(ask.id, deque()).append(len(uses))
                uses.append(ToolUse(ask.name, ask.arguments, None, None, call.raw.end_ns, answered=False))
    return uses


def _new_results(call: Span) -> list[ToolResult]:
    """The results that a call sends for the first time. Local servers use the same ids in every turn."""
    latest = list(itertools.takewhile(lambda message: message.role != "assistant", reversed(call.messages)))
    return [part for message in reversed(latest) for part in message.parts if type(part) is ToolResult]
