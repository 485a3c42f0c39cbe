"""Google's Agent Development Kit. Its older spans hold Gemini's request and response objects."""

from spanlab.dialects import view as extra
from spanlab.dialects.prompt import OUTPUT_SCHEMA
from spanlab.dialects.values import dig, guessed, loaded_object
from spanlab.dialects.view import View, fill, rename
from spanlab.model import RawSpan
from spanlab.model import attributes as names
from spanlab.wire.shapes import first_of, object_of

_NAMES = {
    "gcp.vertex.agent.session_id": names.CONVERSATION,
    "gcp.vertex.agent.tool_call_args": names.TOOL_ARGUMENTS,
    "gcp.vertex.agent.tool_response": names.TOOL_RESULT,
}
_CONFIG = {
    "system_instruction": names.SYSTEM_INSTRUCTIONS,
    "tools": names.TOOL_DEFINITIONS,
    "response_schema": OUTPUT_SCHEMA,
    "max_output_tokens": "gen_ai.request.max_tokens",
    **{name: names.REQUEST_PREFIX + name for name in ("temperature", "top_p", "top_k", "seed", "stop_sequences")},
}
_USAGE = {
    "prompt_token_count": names.INPUT_TOKENS,
    "candidates_token_count": names.OUTPUT_TOKENS,
    "cached_content_token_count": names.CACHE_READ_TOKENS,
    "thoughts_token_count": names.REASONING_TOKENS,
}


def translate(view: View, raw: RawSpan) -> None:
    rename(view, _NAMES)
    if view.get("gen_ai.system") == "gcp.vertex.agent":
        del view["gen_ai.system"]
    if raw.name == "call_llm":
        _call(view)
    elif view.get(names.TOOL_NAME) == "(merged tools)":
        # A summary of parallel calls, each of which has a span of its own.
        view[names.KIND] = "other"
    elif names.TOOL_NAME in view:
        _tool(view)
    elif raw.name.startswith("agent_run ["):
        view.update({names.KIND: "agent", names.STEP: raw.name[11:-1]})
    elif view.get(names.OPERATION) == "invoke_workflow" and "gcp.vertex.agent.invocation_id" in view:
        # The runner's span around the root agent has that agent's name, and would show it as two steps.
        view[names.KIND] = "other"


def _call(view: View) -> None:
    view[names.KIND] = "llm"
    request = loaded_object(view.get("gcp.vertex.agent.llm_request"))
    response = loaded_object(view.get("gcp.vertex.agent.llm_response"))
    config, usage = object_of(request.get("config")), object_of(response.get("usage_metadata"))
    facts = {
        names.REQUEST_MODEL: request.get("model"),
        names.INPUT_MESSAGES: request.get("contents"),
        names.OUTPUT_MESSAGES: response.get("content"),
        names.RESPONSE_MODEL: response.get("model_version"),
        extra.ERROR: first_of(response, "error_message", "error_code"),
    }
    fill(view, facts)
    fill(view, {ours: config.get(theirs) for theirs, ours in _CONFIG.items()})
    fill(view, {ours: usage.get(theirs) for theirs, ours in _USAGE.items()})


def _tool(view: View) -> None:
    result = guessed(view.get(names.TOOL_RESULT))
    if view.get("gcp.vertex.agent.tool_response") == "{}" == view.get(names.TOOL_ARGUMENTS):
        # With content off, both are written as empty objects.
        view[extra.INPUT] = result = None
    elif type(result) is dict and result.keys() == {"result"}:
        result = result["result"]
    elif dig(result, "isError") is True:
        view[extra.ERROR] = dig(result, "content", 0, "text") or "error"
    view[extra.OUTPUT] = result
