"""Langfuse's SDK."""

from collections.abc import Mapping

from spanlab.dialects import langchain
from spanlab.dialects import view as extra
from spanlab.dialects.calls import fill_values
from spanlab.dialects.prompt import OUTPUT_SCHEMA, framework_parameters
from spanlab.dialects.values import count, decoded, guessed, loaded, loaded_object
from spanlab.dialects.view import View, fill, fill_usage, rename
from spanlab.model import Json, RawSpan
from spanlab.model import attributes as names
from spanlab.model.raw import STATUS_ERROR
from spanlab.wire import read_usage
from spanlab.wire.shapes import first_of

_KINDS = {
    "generation": "llm",
    "embedding": "embedding",
    "agent": "agent",
    "tool": "tool",
    "retriever": "retrieval",
    **dict.fromkeys(("span", "chain", "guardrail", "evaluator"), "operation"),
}
_OWN = "langfuse.observation."
_NAMES = {
    "langfuse.trace.tags": extra.TAGS,
    "langfuse.session.id": names.CONVERSATION,
    f"{_OWN}metadata.response_format": OUTPUT_SCHEMA,
    f"{_OWN}metadata.text_format": OUTPUT_SCHEMA,
}
# Langfuse's own counts do not overlap: `input` leaves out every `input_*`, and `output` every `output_*`.
_BUCKETS = {
    names.CACHE_READ_TOKENS: ("input_cached_tokens", "input_cache_read", "cache_read_input_tokens"),
    names.CACHE_WRITE_TOKENS: ("input_cache_creation", "cache_creation_input_tokens"),
    names.REASONING_TOKENS: ("output_reasoning_tokens", "output_reasoning"),
}


def translate(view: View, raw: RawSpan) -> None:
    get = view.get
    rename(view, _NAMES)
    kind = _KINDS.get(str(get(f"{_OWN}type")).lower(), "other")
    if kind == "operation":
        about = {key: guessed(get(f"{_OWN}metadata.{key}")) for key in ("langgraph_node", "ls_integration")}
        kind = langchain.chain_kind(raw.name, about)
    if get(f"{_OWN}level") == "ERROR":
        view[extra.ERROR] = get(f"{_OWN}status_message") or "error"
    if kind != "llm" and kind != "embedding":
        fill_values(view, kind, guessed(get(f"{_OWN}input")), guessed(get(f"{_OWN}output")))
        return
    # One attribute holds the requested model until a reply's replaces it.
    failed = raw.status == STATUS_ERROR or extra.ERROR in view
    settings = get(f"{_OWN}model.parameters")
    facts = {
        names.REQUEST_MODEL if failed else names.RESPONSE_MODEL: get(f"{_OWN}model.name"),
        names.RESPONSE_ID: decoded(get(f"{_OWN}metadata.id")),
        names.FINISH_REASONS: decoded(get(f"{_OWN}metadata.finish_reason")),
        names.COST: loaded_object(get(f"{_OWN}cost_details")).get("total") or None,
        names.PARAMETERS: lambda: framework_parameters(settings),
    }
    fill(view, facts)
    _usage(view, loaded_object(get(f"{_OWN}usage_details")))
    fill_values(view, kind, loaded(get(f"{_OWN}input")), loaded(get(f"{_OWN}output")))


def _usage(view: View, details: Mapping[str, Json]) -> None:
    if "input" not in details and "output" not in details:
        fill_usage(view, read_usage(details))
        return
    for side, name in (("input", names.INPUT_TOKENS), ("output", names.OUTPUT_TOKENS)):
        if side in details:
            fill(view, {name: sum(count(tokens) or 0 for key, tokens in details.items() if side in key)})
    fill(view, {name: first_of(details, *keys) for name, keys in _BUCKETS.items()})
