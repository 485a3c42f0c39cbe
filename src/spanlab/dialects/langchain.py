"""LangChain's and LangGraph's own values, which every instrumentation of them records in much the same way."""

import re
from collections.abc import Iterable, Mapping

from spanlab.dialects import messages
from spanlab.dialects import view as extra
from spanlab.dialects.values import dig, guessed, text
from spanlab.dialects.view import View, fill
from spanlab.model import Json, as_text
from spanlab.model import attributes as names
from spanlab.wire.shapes import first_of, list_of, object_of

_PLUMBING = re.compile(r"Runnable[A-Z]|Channel(Write|Read)|__(start|end)__$|_(write|route)$|Prompt$|Unnamed$")
_OWN_TAGS = ("seq:step:", "graph:step:", "map:key:", "branch:", "condition:", "retry:attempt:", "langsmith:")
_AGENT_LOOP = ("model", "tools")
_USAGE = {
    names.INPUT_TOKENS: ("input_tokens",),
    names.OUTPUT_TOKENS: ("output_tokens",),
    names.CACHE_READ_TOKENS: ("input_token_details", "cache_read"),
    names.CACHE_WRITE_TOKENS: ("input_token_details", "cache_creation"),
    names.REASONING_TOKENS: ("output_token_details", "reasoning"),
}


def chain_kind(name: str, metadata: Mapping[str, Json]) -> str:
    """A graph's nodes and the chains that someone named are steps. The glue between them is not.

    Nor are the two nodes of `create_agent`'s loop, so that an agent has the same steps as in any other framework.
    """
    node = metadata.get("langgraph_node")
    if metadata.get("ls_integration") == "langchain_create_agent":
        if node is None or name == metadata.get("lc_agent_name"):
            return "agent"
        if name in _AGENT_LOOP:
            return "other"
    return "other" if _PLUMBING.match(name) else "operation"


def users_tags(tags: Iterable[str]) -> list[str]:
    return [tag for tag in tags if not tag.startswith(_OWN_TAGS)]


def state_input(state: Json) -> Json:
    """The user's last text, when a graph's state is only its messages. Any other value stays."""
    if type(state) is dict and state.keys() == {"messages"}:
        return messages.last_text(state["messages"], "user") or state
    return state


def state_output(state: Json) -> Json:
    """The agent's answer, when a graph's state is only its messages. Any other value stays."""
    if type(state) is dict and "messages" in state:
        if state.get("structured_response") is not None:
            return state["structured_response"]
        if state.keys() <= {"messages", "structured_response", "__interrupt__"}:
            return messages.last_text(list_of(state["messages"])[-1:], "assistant") or state
    return state


def tool_result(view: View, value: Json) -> Json:
    """What the tool returned, out of the ToolMessage that LangChain wraps it in."""
    fields = messages.langchain_message(value)
    if fields is None or fields["type"] != "tool":
        return value
    result = messages.result_value(fields["content"])
    failure = as_text(result) if fields.get("status") == "error" else None
    fill(view, {names.TOOL_CALL_ID: fields.get("tool_call_id"), extra.ERROR: failure})
    return guessed(result)


def fill_from_messages(view: View, value: Json) -> bool:
    """A chat model's input, which is a batch of conversations. False when this is not one."""
    batch = dig(value, "messages") if type(value) is dict else value
    if not messages.langchain_message(dig(batch, 0, 0)):
        return False
    fill(view, {names.INPUT_MESSAGES: batch[0]})
    return True


def fill_from_result(view: View, value: Json) -> bool:
    """An LLMResult. False when this is not one."""
    generation = object_of(dig(value, "generations", 0, 0))
    if not generation:
        return False
    fields = messages.langchain_message(generation.get("message")) or {}
    about = {**object_of(value.get("llm_output")), **object_of(fields.get("response_metadata"))}
    facts = {
        names.OUTPUT_MESSAGES: [fields or generation.get("text")],
        names.RESPONSE_ID: text(about.get("id")),
        names.RESPONSE_MODEL: first_of(about, "model_name", "model"),
        names.FINISH_REASONS: first_of(about, "finish_reason", "stop_reason"),
    }
    fill(view, facts)
    fill(view, {name: dig(fields, "usage_metadata", *path) for name, path in _USAGE.items()})
    older = object_of(about.get("token_usage"))
    fill(view, {names.INPUT_TOKENS: older.get("prompt_tokens"), names.OUTPUT_TOKENS: older.get("completion_tokens")})
    return True
