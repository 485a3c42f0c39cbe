"""MLflow Tracing, which writes every attribute as JSON, strings included."""

from spanlab.dialects import langchain
from spanlab.dialects.calls import fill_values
from spanlab.dialects.values import decoded, loaded_object
from spanlab.dialects.view import View, fill
from spanlab.model import RawSpan
from spanlab.model import attributes as names

_KINDS = {
    "LLM": "llm",
    "CHAT_MODEL": "llm",
    "EMBEDDING": "embedding",
    "AGENT": "agent",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "RERANKER": "retrieval",
    "MEMORY": "memory",
    **dict.fromkeys(("CHAIN", "WORKFLOW", "TASK", "GUARDRAIL", "EVALUATOR"), "operation"),
}
_NAMES = {
    "session.id": names.CONVERSATION,
    "mlflow.llm.model": names.RESPONSE_MODEL,
    "mlflow.llm.provider": names.PROVIDER,
}
_USAGE = {
    "input_tokens": names.INPUT_TOKENS,
    "output_tokens": names.OUTPUT_TOKENS,
    "cache_read_input_tokens": names.CACHE_READ_TOKENS,
    "cache_creation_input_tokens": names.CACHE_WRITE_TOKENS,
}


def translate(view: View, raw: RawSpan) -> None:
    get = view.get
    kind = _KINDS.get(str(decoded(get("mlflow.spanType"))), "other")
    if kind == "operation":
        kind = langchain.chain_kind(raw.name, loaded_object(get("metadata")))
    # The provider's own reply comes first, since it has the reasoning tokens too.
    fill_values(view, kind, decoded(get("mlflow.spanInputs")), decoded(get("mlflow.spanOutputs")))
    fill(view, {ours: decoded(view[theirs]) for theirs, ours in _NAMES.items() if theirs in view})
    fill(view, {names.TOOL_DEFINITIONS: get("mlflow.chat.tools")})
    if usage := loaded_object(get("mlflow.chat.tokenUsage")):
        fill(view, {ours: usage.get(theirs) for theirs, ours in _USAGE.items()})
