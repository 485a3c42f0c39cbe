"""From a trace of any framework to a recording."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from spanlab.model import Message, Span, SpanlabError, Trace, attributes
from spanlab.recordings.comparable import as_history, unwrapped
from spanlab.recordings.steps import ModelStep, Recording, Step, ToolStep
from spanlab.recordings.tool_uses import ToolUse, tool_uses
from spanlab.wire import read_parts
from spanlab.wire.shapes import string_of

# By a word in the name of the instrumentation's scope.
_CONTENT_SETTINGS = {
    "spanlab": "capture_content=True in spanlab.instrument() and in the configuration",
    "pydantic": "InstrumentationSettings(include_content=True)",
    "openai_agents": "RunConfig(trace_include_sensitive_data=True), and unset the OPENINFERENCE_HIDE_* variables",
    "openinference": "OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_OUTPUTS=false",
    "opentelemetry.instrumentation.openai.v1": "TRACELOOP_TRACE_CONTENT=true",
    "opentelemetry.instrumentation.anthropic": "TRACELOOP_TRACE_CONTENT=true",
}
_GATEWAY = "spanlab.gateway"
_USUAL_SETTING = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only (true in older instrumentors)"


def recording_of(*traces: Trace) -> Recording:
    """Several traces make one recording when a program's calls share no root span."""
    whole = Trace(traces[0].trace_id, tuple(sorted((s for t in traces for s in t.spans), key=lambda s: s.raw.start_ns)))
    around = tools_around(whole)
    placed: list[tuple[int, int, Step]] = []
    for records in _by_call(whole, "llm").values():
        span = _fullest(records)
        inside = max((around[record.span_id] for record in records), key=len)
        placed.append((span.raw.start_ns, span.raw.end_ns, _model_step(span, inside)))
    tool_records = _by_call(whole, "tool")
    for use in tool_uses(whole):
        if use.span is not None:
            records = tool_records[use.span.span_id]
            inside = min((around[record.span_id] for record in records), key=len)
            placed.append((use.start_ns, use.span.raw.end_ns, _tool_step(_fullest(records), use, inside)))
        elif use.answered:
            placed.append((use.start_ns, use.start_ns, _untraced_step(use)))
    if not placed:
        raise SpanlabError(
            f"The trace {whole.trace_id} has no model call and no tool call, so nothing can be replayed."
        )
    placed.sort(key=lambda entry: entry[:2])
    steps = tuple(replace(step, number=number) for number, (_, _, step) in enumerate(placed, 1))
    return Recording(steps, traces[0].name, traces[0].trace_id, _is_ordered(placed))


def tools_around(trace: Trace) -> dict[str, tuple[str, ...]]:
    """For each span's id, the names of the tools that it ran inside, outermost first."""
    around: dict[str, tuple[str, ...]] = {}
    for _, span in trace.walk():
        parent, names = trace.by_id.get(span.parent_id or ""), around.get(span.parent_id or "", ())
        is_new = parent is not None and parent.kind == "tool" and parent.step not in names
        around[span.span_id] = (*names, parent.step) if parent and is_new else names
    return around


def _by_call(trace: Trace, kind: str) -> dict[str, list[Span]]:
    calls: dict[str, list[Span]] = {}
    for span in trace.spans:
        if span.kind == kind:
            calls.setdefault(span.duplicate_of or span.span_id, []).append(span)
    return calls


def _is_exact(span: Span) -> bool:
    if span.kind == "llm":
        return attributes.API in span.attributes
    return attributes.KIND in span.attributes and span.raw.scope.name != _GATEWAY  # which reads tools from messages


def _fullest(records: Sequence[Span]) -> Span:
    """Of several records of one call, ours is the one that saw exactly what was sent."""
    return max(records, key=lambda span: (span.content_captured, _is_exact(span), span.duplicate_of is None))


def _no_content(span: Span) -> SpanlabError:
    if span.duplicate_of is not None:
        return SpanlabError(
            f"{span.name!r} ({span.span_id}) only repeats a call whose content is in another trace. "
            f"Use the trace that `spanlab span {span.duplicate_of}` shows."
        )
    if span.raw.dropped_attributes:
        setting = "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000"
    else:
        setting = next((s for word, s in _CONTENT_SETTINGS.items() if word in span.raw.scope.name), _USUAL_SETTING)
    return SpanlabError(
        f"The content of {span.name!r} ({span.span_id}) was not captured, so the trace cannot be replayed. "
        f"Set {setting}, and trace the run again."
    )


def _error_type(span: Span) -> str | None:
    raised = (event.attributes.get("exception.type") for event in reversed(span.events) if event.name == "exception")
    kind = string_of(span.attributes.get(attributes.ERROR_TYPE))
    if span.kind == "tool":
        kind = string_of(next(raised, None)) or kind
    return kind if span.error is not None else None


def _model_step(span: Span, inside: tuple[str, ...]) -> ModelStep:
    # Some instrumentations keep no messages for a call that failed.
    answered = (span.reply and span.reply.parts) or span.finish_reason
    if span.error is None and not (span.content_captured and span.messages and answered):
        raise _no_content(span)
    if span.error is not None and _is_exact(span) and not span.content_captured:
        raise _no_content(span)
    status = span.attributes.get(attributes.HTTP_STATUS)
    instructions, system = _system_texts(span)
    return ModelStep(
        number=0,
        instructions=instructions,
        exact=_is_exact(span),
        inside=inside,
        model=span.model,
        prompt=replace(span.prompt, system=system, messages=tuple(map(as_history, span.messages))),
        reply=span.reply,
        finish_reason=span.finish_reason,
        response_model=span.response_model,
        usage=span.usage,
        error=span.error,
        error_type=_error_type(span),
        status=status if isinstance(status, int) and span.error is not None else None,
        partial=span.partial,
        one_try=span.error is not None and span.raw.scope.name == _GATEWAY,
    )


def _system_texts(span: Span) -> tuple[str | None, str | None]:
    given = span.attributes.get(attributes.SYSTEM_INSTRUCTIONS)
    first = Message("system", read_parts(unwrapped(given))).text if not _is_exact(span) else None
    if first and (span.system or "").startswith(f"{first}\n"):
        return first, (span.system or "")[len(first) + 1 :]
    return None, span.system


def _tool_step(span: Span, use: ToolUse, inside: tuple[str, ...]) -> ToolStep:
    if not span.content_captured:
        raise _no_content(span)
    error, error_type = span.error, _error_type(span)
    if error and error_type == "pydantic_ai.exceptions.ToolRetryError":  # what it turns a tool's ModelRetry into
        error, error_type = error.removeprefix("ToolRetryError: "), "pydantic_ai.exceptions.ModelRetry"
    return ToolStep(
        number=0,
        exact=_is_exact(span),
        inside=inside,
        name=span.step,
        arguments=span.input if _is_exact(span) else use.arguments,
        result=span.output if error is None else None,
        error=error,
        error_type=error_type,
    )


def _untraced_step(use: ToolUse) -> ToolStep:
    return ToolStep(number=0, name=use.name, arguments=use.arguments, result=use.result)


def _is_ordered(placed: Sequence[tuple[int, int, Step]]) -> bool:
    models = [(start, end, step) for start, end, step in placed if isinstance(step, ModelStep)]
    if any(later[0] < earlier[1] for earlier, later in itertools.pairwise(models)):
        return False
    if any(step.inside for *_, step in models) and any(s.reply and len(s.reply.tool_calls) > 1 for *_, s in models):
        return False
    busy_until = {ModelStep: 0, ToolStep: 0}
    for start, end, step in placed:
        if not step.inside:
            if start < busy_until[ToolStep if isinstance(step, ModelStep) else ModelStep]:
                return False
            busy_until[type(step)] = max(busy_until[type(step)], end)
    return True
