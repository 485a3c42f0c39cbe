"""What a judge is shown of a span, a trace or a task's run."""

from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python
from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.otel._errors import SpanTreeRecordingError

from spanlab.evals.evaluators.bridge import SpanContext, trace_of
from spanlab.evals.judging.transcript import conversation, reply_text, tool_results
from spanlab.model import as_text


@dataclass(frozen=True, slots=True)
class Evidence:
    """A field that is None is left out."""

    output: Any
    input: Any = None
    reference: Any = None
    context: Any = None
    tool_results: str | None = None


def shown(value: Any) -> str:
    """Any value as text, the fields of dataclasses and pydantic models included."""
    return value if isinstance(value, str) else as_text(to_jsonable_python(value, fallback=str, bytes_mode="base64"))


def evidence_of(ctx: EvaluatorContext, *, tools: bool) -> Evidence:
    if isinstance(ctx, SpanContext) and ctx.span.kind == "llm":
        # A model call holds its whole history, so its score need not wait for, or depend on, the rest of the trace.
        call = ctx.span
        output = reply_text(ctx.output, call.tool_calls) if call.tool_calls else ctx.output
        return Evidence(output, ctx.inputs, ctx.expected_output, conversation(call, tools=tools))
    output = ctx.output
    try:
        results = tool_results(trace_of(ctx)) if tools else None
    except SpanTreeRecordingError:  # `Dataset.evaluate` with no TracerProvider records no spans.
        results = None
    return Evidence(output, ctx.inputs, ctx.expected_output, tool_results=results)
