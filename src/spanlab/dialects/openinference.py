"""OpenInference: OpenAI, Anthropic, LangChain, LangGraph, OpenAI Agents, LlamaIndex, CrewAI, smolagents and others."""

from typing import Any

from spanlab.dialects import langchain, messages
from spanlab.dialects import view as extra
from spanlab.dialects.calls import fill_values
from spanlab.dialects.openinference_agents import REFINEMENTS
from spanlab.dialects.prompt import framework_parameters
from spanlab.dialects.values import dig, guessed, indexed, loaded, loaded_object, shown, text
from spanlab.dialects.view import View, fill, fill_from_reply, rename
from spanlab.model import Attributes, Json, Prompt, RawSpan
from spanlab.model import attributes as names
from spanlab.model.raw import STATUS_ERROR
from spanlab.wire import read_cost, read_request
from spanlab.wire.shapes import first_of, present

_KINDS = {
    "LLM": "llm",
    "DECISION": "llm",
    "EMBEDDING": "embedding",
    "TOOL": "tool",
    "AGENT": "agent",
    "CHAIN": "operation",
    "GUARDRAIL": "operation",
    "EVALUATOR": "operation",
    "RETRIEVER": "retrieval",
    "RERANKER": "retrieval",
}
_CONTEXT = {
    "tag.tags": extra.TAGS,
    "tool.name": names.TOOL_NAME,
    "tool.id": names.TOOL_CALL_ID,
    "tool_call.id": names.TOOL_CALL_ID,
    "agent.name": names.AGENT_NAME,
}
_CALL = {
    "llm.request.model_name": names.REQUEST_MODEL,
    "decision.request.model_name": names.REQUEST_MODEL,
    "llm.response.model_name": names.RESPONSE_MODEL,
    "decision.response.model_name": names.RESPONSE_MODEL,
    "llm.provider": names.PROVIDER,
    "llm.system": names.PROVIDER,
    "decision.provider": names.PROVIDER,
    "llm.finish_reason": names.FINISH_REASONS,
    "llm.token_count.prompt": names.INPUT_TOKENS,
    "decision.token_count.input": names.INPUT_TOKENS,
    "llm.token_count.completion": names.OUTPUT_TOKENS,
    "decision.token_count.output": names.OUTPUT_TOKENS,
    "llm.token_count.prompt_details.cache_read": names.CACHE_READ_TOKENS,
    "llm.token_count.prompt_details.cache_write": names.CACHE_WRITE_TOKENS,
    "llm.token_count.completion_details.reasoning": names.REASONING_TOKENS,
    "llm.cost.total": names.COST,
}
_ROLE = "llm.input_messages.{}.message.role"


def translate(view: View, raw: RawSpan) -> None:
    _vocabulary(view, raw)
    if refine := REFINEMENTS.get(raw.scope.name):
        refine(view, raw.name)


def _vocabulary(view: View, raw: RawSpan) -> None:
    get = view.get
    kind = _KINDS.get(str(get("openinference.span.kind")).upper(), "other")
    metadata = loaded_object(get("metadata"))
    rename(view, _CONTEXT)
    if metadata:
        thread = first_of(metadata, "session_id", "conversation_id", "thread_id")
        fill(view, {"session.id": thread, names.TOOL_CALL_ID: metadata.get("lc_tool_call_id")})
    if kind == "llm" or kind == "embedding":
        view[names.KIND] = kind
        _call(view, raw, metadata.get("ls_model_name"))
        return
    if kind == "operation":
        kind = langchain.chain_kind(raw.name, metadata)
    fill_values(view, kind, guessed(get("input.value")), guessed(get("output.value")))
    if kind == "retrieval":
        _retrieval(view)
    elif kind != "tool" and "llm.token_count.prompt" in view:
        rename(view, _CALL)
        rename(view, {"llm.model_name": names.REQUEST_MODEL})


def _call(view: View, raw: RawSpan, configured_model: Json) -> None:
    attributes, get = raw.attributes, view.get
    rename(view, _CALL)
    settings = loaded_object(get("llm.invocation_parameters") or get("embedding.invocation_parameters"))
    fill(view, {names.REQUEST_MODEL: first_of(settings, "model", "model_name") or configured_model})
    fill(view, {names.SERVER_ADDRESS: settings.get("base_url")})
    view[names.PARAMETERS] = lambda: framework_parameters(settings)
    view[names.TOOL_DEFINITIONS] = lambda: (
        [tool.get("tool.json_schema") for tool in indexed(attributes, "llm.tools.")] or settings.get("tools")
    )
    view[extra.PROMPT] = lambda: _prompt_as_sent(attributes)

    if written := indexed(attributes, "llm.output_messages."):
        view[names.OUTPUT_MESSAGES] = [_message(fields, "assistant") for fields in written]
    # The raw reply has the response's id, and whatever the limit on attributes cost the flattened one.
    made = loaded(get("output.value"))
    if dig(made, 0, "object") == "response":
        # The Agents SDK records a streamed chat completion as a list of one Responses body, with a made-up id.
        made = {**made[0], "id": None}
    if type(made) is dict:
        if written and "id" in made and not raw.dropped_attributes:
            fill(view, {names.RESPONSE_ID: made["id"], names.COST: read_cost(made.get("usage"))})
        elif not langchain.fill_from_result(view, made):
            fill_from_reply(view, made)
    elif view[names.KIND] == "llm":
        choices = [choice.get("completion.text") for choice in indexed(attributes, "llm.choices.")]
        fill(view, {names.OUTPUT_MESSAGES: choices or made})
    named = first_of(view, "llm.model_name", "embedding.model_name", "decision.model_name")
    fill(view, {names.RESPONSE_MODEL if raw.status != STATUS_ERROR else names.REQUEST_MODEL: named})

    if raw.dropped_attributes or _ROLE.format(0) not in attributes:
        _incomplete_input(view, attributes)
    else:
        view[names.INPUT_MESSAGES] = lambda: _messages(indexed(attributes, "llm.input_messages."))
        if asked := _last_user_text(attributes):
            view[extra.INPUT] = asked


def _last_user_text(attributes: Attributes) -> str | None:
    """Found without reading the whole history. None when it is not one plain text."""
    index, last = 0, None
    while (role := attributes.get(_ROLE.format(index))) is not None:
        if role == "user":
            last = index
        index += 1
    message = f"llm.input_messages.{last}.message."
    return None if message + "tool_call_id" in attributes else text(shown(attributes.get(message + "content")))


def _incomplete_input(view: View, attributes: Attributes) -> None:
    if sent := messages.surviving(attributes, "llm.input_messages.", "message.role", "message.content"):
        view[names.INPUT_MESSAGES] = lambda: _messages(sent)
        if sent[0].get("message.role") == "system":
            fill(view, {names.SYSTEM_INSTRUCTIONS: sent[0].get("message.content")})
    _unflattened_input(view, attributes)


def _messages(flattened: list[dict[str, Any]]) -> list[Json]:
    return [_message(fields, "user") for fields in flattened]


def _unflattened_input(view: View, attributes: Attributes) -> None:
    """Embeddings, plain completions, and calls whose flattened messages were dropped."""
    texts = [item.get("embedding.text") for item in indexed(attributes, "embedding.embeddings.")]
    texts += [item.get("prompt.text") for item in indexed(attributes, "llm.prompts.")]
    given = loaded(attributes.get("input.value"))
    whole: View = {}
    if not langchain.fill_from_messages(whole, given) and type(given) is dict:
        given = first_of(given, "messages", "input", "prompts", "prompt")
    said = whole.get(names.INPUT_MESSAGES) or [item for item in texts if item] or attributes.get("llm.prompts") or given
    if said is not None:
        view[names.INPUT_MESSAGES] = said


def _prompt_as_sent(attributes: Attributes) -> Prompt | None:
    body = loaded_object(attributes.get("input.value"))
    return read_request(body).prompt if "model" in body and ("messages" in body or "input" in body) else None


def _message(fields: dict[str, Any], role: str) -> Json:
    get = fields.get
    role = text(get("message.role")) or role
    content = shown(get("message.content"))
    if len(fields) <= 2 and content is not None and role != "tool":
        return {"role": role, "parts": [{"type": "text", "content": content}]}
    blocks = [_block(block) for block in indexed(fields, "message.contents.")]
    if role == "tool" or "message.tool_call_id" in fields:
        result = content if content is not None else messages.result_value([block for block in blocks if block] or None)
        return {"role": "tool", "tool_call_id": get("message.tool_call_id"), "content": result}
    if content and not any(block and block.get("type") == "text" for block in blocks):
        blocks.append({"type": "text", "text": content})
    calls = [
        messages.tool_call(
            c.get("tool_call.id"), c.get("tool_call.function.name"), c.get("tool_call.function.arguments")
        )
        for c in indexed(fields, "message.tool_calls.")
    ]
    if name := get("message.function_call_name"):
        calls.append(messages.tool_call(None, name, get("message.function_call_arguments_json")))
    return {"role": role, "parts": [*blocks, *({"type": "tool_call", **call} for call in calls)]}


def _block(fields: dict[str, Any]) -> Json:
    said = shown(fields.get("message_content.text"))
    if fields.get("message_content.type") == "reasoning":
        signature = first_of(fields, "message_content.signature", "message_content.encrypted_content")
        return {"type": "reasoning", "text": said, "signature": signature}
    for modality in ("image", "audio", "video"):
        if url := shown(fields.get(f"message_content.{modality}.{modality}.url")):
            return {"type": "uri", "modality": modality, "uri": url}
    return None if said is None else {"type": "text", "text": said}


def _retrieval(view: View) -> None:
    found = indexed(view, "retrieval.documents.") or indexed(view, "reranker.output_documents.")
    if found:
        view[extra.OUTPUT] = [
            present(
                id=document.get("document.id"),
                content=shown(document.get("document.content")),
                score=document.get("document.score"),
                metadata=loaded(document.get("document.metadata")),
            )
            for document in found
        ]
    if query := shown(view.get("reranker.query")):
        view[extra.INPUT] = query
