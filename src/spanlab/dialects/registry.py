"""Which dialect a span is in."""

from collections.abc import Callable, Sequence

from spanlab.dialects import (
    adk,
    events,
    langfuse,
    litellm,
    logfire,
    mlflow,
    native,
    openinference,
    openllmetry,
    pydantic_ai,
    strands,
    vercel,
)
from spanlab.dialects.view import View
from spanlab.model import Attributes, LogRecord, RawSpan
from spanlab.model import attributes as names

type Translate = Callable[[View, RawSpan], None]

_BY_SCOPE: dict[str, Translate] = {
    "pydantic-ai": pydantic_ai.translate,
    "gcp.vertex.agent": adk.translate,
    "strands.telemetry.tracer": strands.translate,
    "litellm": litellm.translate,
    "opentelemetry.instrumentation.openai.v1": openllmetry.translate,
}
# Some file formats and proxies lose the scope, so every dialect is also known by an attribute. The first match decides.
_BY_ATTRIBUTE: dict[str, Translate] = {
    names.KIND: native.translate,
    "openinference.span.kind": openinference.translate,
    "ai.operationId": vercel.translate,
    "mlflow.spanType": mlflow.translate,
    "langfuse.observation.type": langfuse.translate,
    "gen_ai.agent.call.id": pydantic_ai.translate,
    "gcp.vertex.agent.event_id": adk.translate,
    "gen_ai.event.start_time": strands.translate,
    "litellm.call_id": litellm.translate,
    "traceloop.span.kind": openllmetry.translate,
    "llm.request.type": openllmetry.translate,
    "gen_ai.workflow.nodes": openllmetry.translate,
    "gen_ai.is_streaming": openllmetry.translate,
    "gen_ai.prompt.0.content": openllmetry.translate,
    "gen_ai.completion.0.role": openllmetry.translate,
    "gen_ai.prompt": events.translate_whole_text,
    "logfire.span_type": logfire.translate,
}
_MARKERS = frozenset(_BY_ATTRIBUTE)


def translated(raw: RawSpan, logs: Sequence[LogRecord]) -> Attributes:
    """The span's attributes in the GenAI conventions' names. Most spans already are, and are not copied."""
    attributes = raw.attributes
    translate = _BY_SCOPE.get(raw.scope.name)
    if translate is None and not _MARKERS.isdisjoint(attributes):
        for marker, translate in _BY_ATTRIBUTE.items():  # noqa: B007
            if marker in attributes:
                break
    if translate is None and not raw.events and not logs:
        return attributes
    view = dict(attributes)
    if raw.events or logs:
        events.gather(view, raw, logs)
    if translate is not None:
        translate(view, raw)
    return view
