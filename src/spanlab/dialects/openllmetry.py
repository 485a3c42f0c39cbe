"""OpenLLMetry (Traceloop). Old versions flatten the messages; new ones follow the GenAI conventions."""

from typing import Any

from spanlab.dialects import langchain, messages
from spanlab.dialects import view as extra
from spanlab.dialects.calls import fill_values
from spanlab.dialects.values import dig, guessed, indexed, loaded, strings, text
from spanlab.dialects.view import View, fill, rename
from spanlab.model import Json, RawSpan
from spanlab.model import attributes as names
from spanlab.wire.shapes import first_of

_ENTITIES = {"workflow": "operation", "task": "operation", "agent": "agent", "tool": "tool"}
_PROPERTY = "traceloop.association.properties."
_NAMES = {
    "llm.request.type": names.OPERATION,
    "gen_ai.openai.api_base": names.SERVER_ADDRESS,
    "llm.usage.reasoning_tokens": names.REASONING_TOKENS,
    "gen_ai.completion.0.finish_reason": names.FINISH_REASONS,
    "gen_ai.response.finish_reason": names.FINISH_REASONS,
    "gen_ai.response.stop_reason": names.FINISH_REASONS,
    "gen_ai.is_streaming": names.REQUEST_STREAM,
    "llm.is_streaming": names.REQUEST_STREAM,
    f"{_PROPERTY}session_id": names.CONVERSATION,
    f"{_PROPERTY}thread_id": names.CONVERSATION,
    f"{_PROPERTY}tags": extra.TAGS,
}
# These names tell the kind when the limit on attributes has pushed the first ones out.
_SPAN_NAMES = {"openai.chat": "chat", "openai.completion": "completion", "openai.embeddings": "embeddings"}


def translate(view: View, raw: RawSpan) -> None:
    rename(view, _NAMES)
    if kind := _ENTITIES.get(str(view.get("traceloop.span.kind"))):
        _entity(view, raw, kind)
        return
    if "gen_ai.workflow.nodes" in view:
        # A second span around a LangGraph run, with the same name and no content.
        view[names.KIND] = "other"
    fill(view, {names.OPERATION: _SPAN_NAMES.get(raw.name)})
    if names.INPUT_MESSAGES not in view:
        if raw.dropped_attributes and view.get(names.OPERATION) == "chat":
            sent = messages.surviving(raw.attributes, "gen_ai.prompt.", "role", "content")
        else:
            sent = indexed(raw.attributes, "gen_ai.prompt.")
        fill(view, {names.INPUT_MESSAGES: [_message(fields, "user") for fields in sent] or None})
    if names.OUTPUT_MESSAGES not in view and (written := indexed(raw.attributes, "gen_ai.completion.")):
        view[names.OUTPUT_MESSAGES] = [_message(fields, "assistant") for fields in written]
    if raw.name == "openai.chat" and view.get(names.REQUEST_STREAM) is True and _never_finished(view, raw):
        view[names.PARTIAL] = True


def _never_finished(view: View, raw: RawSpan) -> bool:
    """OpenLLMetry ends a stream that broke with status OK. Only the missing finish reason shows it."""
    began = names.OUTPUT_MESSAGES in view and not raw.dropped_attributes
    return began and not view.get(names.FINISH_REASONS)


def _entity(view: View, raw: RawSpan, kind: str) -> None:
    name = text(view.get("traceloop.entity.name")) or raw.name
    given = guessed(first_of(view, "traceloop.entity.input", "gen_ai.task.input", names.TOOL_ARGUMENTS))
    made = guessed(first_of(view, "traceloop.entity.output", "gen_ai.task.output", names.TOOL_RESULT))
    # Its LangChain handler records the callback's own arguments around the values.
    if type(given) is dict and "kwargs" in given and "tags" in given:
        if kind == "operation":
            metadata = given.get("metadata")
            kind = langchain.chain_kind(name, metadata if type(metadata) is dict else {})
        fill(view, {names.TOOL_CALL_ID: dig(given, "kwargs", "tool_call_id")})
        fill(view, {extra.TAGS: langchain.users_tags(strings(given["tags"])) or None})
        given = first_of(given, "inputs", "input_str")
    if type(made) is dict and made.keys() in ({"outputs", "kwargs"}, {"output", "kwargs"}):
        made = first_of(made, "outputs", "output")
    view[names.STEP] = name
    fill_values(view, kind, given, made)


def _message(fields: dict[str, Any], role: str) -> Json:
    content = fields.get("content")
    # A list of content parts is written as JSON.
    if type(content) is str and content.startswith('[{"type"'):
        content = loaded(content)
    calls = indexed(fields, "tool_calls.")
    if "function_call.name" in fields:
        calls.append({"name": fields["function_call.name"], "arguments": fields.get("function_call.arguments")})
    if fields.get("role") == "thinking":
        return {"role": "assistant", "parts": [{"type": "reasoning", "content": content}]}
    return {
        "role": "tool" if "tool_call_id" in fields else fields.get("role") or ("assistant" if calls else role),
        "content": content,
        "tool_calls": [messages.tool_call(c.get("id"), c.get("name"), c.get("arguments")) for c in calls],
        "tool_call_id": fields.get("tool_call_id"),
    }
