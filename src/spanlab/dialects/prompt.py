"""Everything that a model call sent, so that it can be shown and sent again."""

from dataclasses import replace

from spanlab.dialects import messages
from spanlab.dialects import view as extra
from spanlab.dialects.values import indexed, loaded, loaded_object
from spanlab.model import Attributes, Json, Lazy, Prompt
from spanlab.model import attributes as names
from spanlab.wire import make_prompt, read_tools

# The request body's name for each of the conventions' and OpenLLMetry's attributes.
_PARAMETERS = {
    **{
        names.REQUEST_PREFIX + name: name
        for name in (
            "temperature",
            "top_p",
            "top_k",
            "max_tokens",
            "max_completion_tokens",
            "frequency_penalty",
            "presence_penalty",
            "seed",
            "stream",
            "n",
            "reasoning_effort",
        )
    },
    "gen_ai.request.stop_sequences": "stop",
    "gen_ai.request.choice.count": "n",
    "gen_ai.request.reasoning.level": "reasoning_effort",
    "gen_ai.request.previous_response.id": "previous_response_id",
    "gen_ai.openai.request.seed": "seed",
    "openai.request.service_tier": "service_tier",
    "llm.chat.stop_sequences": "stop",
    "llm.frequency_penalty": "frequency_penalty",
    "llm.presence_penalty": "presence_penalty",
    "llm.request.reasoning_effort": "reasoning_effort",
    "llm.top_k": "top_k",
}
OUTPUT_SCHEMA = "gen_ai.request.structured_output_schema"
# Frameworks record these among the parameters, but they are not the request's, or the Prompt has them elsewhere.
_NOT_PARAMETERS = frozenset(
    {"model", "model_name", "messages", "input", "system", "instructions", "tools", "functions", "id", "created_at"}
    | {"base_url", "api_key", "extra_headers", "timeout", "max_retries", "labels", "system_instruction"}
    | {"context_window", "num_output", "is_chat_model", "is_function_calling_model", "system_role"}
)


def lazy_prompt(view: Attributes) -> Lazy[Prompt]:
    def read() -> Prompt:
        try:
            return read_prompt(view)
        except RecursionError:
            return Prompt()

    return Lazy(read)


def read_prompt(view: Attributes) -> Prompt:
    if callable(whole := view.get(extra.PROMPT)) and isinstance(prompt := whole(), Prompt):
        return replace(prompt, parameters={name: v for name, v in prompt.parameters.items() if not _is_class(v)})
    tools = messages.tool_list(view.get(names.TOOL_DEFINITIONS)) or [
        {**tool, "parameters": loaded(tool.get("parameters"))} for tool in indexed(view, "llm.request.functions.")
    ]
    return make_prompt(
        messages.conversation(view.get(names.INPUT_MESSAGES)),
        messages.parts(view.get(names.SYSTEM_INSTRUCTIONS)) or None,
        read_tools(tools),
        _parameters(view),
    )


def framework_parameters(value: Json) -> dict[str, Json]:
    """The request's own fields, from a framework's record of a call's settings."""
    return {
        name: setting
        for name, setting in loaded_object(value).items()
        if not (setting in (None, "Infinity") or _is_class(setting))
        if not (name in _NOT_PARAMETERS or name.startswith(("_", "ls_")))
    }


def _is_class(setting: Json) -> bool:
    """A pydantic model given for structured output, of which only the name was recorded."""
    return type(setting) is str and setting.startswith("<class '")


def _parameters(view: Attributes) -> dict[str, Json]:
    found = dict(loaded_object(view.get(names.PARAMETERS)))
    if found and names.API in view:
        return found
    for attribute, name in _PARAMETERS.items():
        if (value := loaded(view.get(attribute))) not in (None, [], ()):
            found.setdefault(name, list(value) if type(value) is tuple else value)
    if schema := loaded_object(view.get(OUTPUT_SCHEMA)):
        named = schema if "schema" in schema else {"name": schema.get("title", "output"), "schema": schema}
        found.setdefault("response_format", {"type": "json_schema", "json_schema": named})
    if budget := view.get("anthropic.thinking.budget_tokens"):
        found.setdefault("thinking", {"type": "enabled", "budget_tokens": budget})
    return found
