"""A recorded request's parameters, in the words of the API that it is sent to now."""

from collections.abc import Mapping
from typing import NamedTuple

from spanlab.model import Json
from spanlab.wire import Api
from spanlab.wire.shapes import object_of


class _Names(NamedTuple):
    chat: str | None
    responses: str | None
    messages: str | None
    settings: str | None
    """pydantic-ai's."""


_SAME_MEANING = [
    _Names("temperature", "temperature", "temperature", "temperature"),
    _Names("top_p", "top_p", "top_p", "top_p"),
    _Names(None, None, "top_k", "top_k"),
    _Names("max_tokens", "max_output_tokens", "max_tokens", "max_tokens"),
    _Names("stop", None, "stop_sequences", "stop_sequences"),
    _Names("seed", None, None, "seed"),
    _Names("presence_penalty", None, None, "presence_penalty"),
    _Names("frequency_penalty", None, None, "frequency_penalty"),
    _Names("parallel_tool_calls", "parallel_tool_calls", None, "parallel_tool_calls"),
    _Names("tool_choice", "tool_choice", "tool_choice", "tool_choice"),
    _Names("response_format", "text", "output_config", None),
    _Names("reasoning_effort", "reasoning", None, "thinking"),
]
_BY_NAME = {name: names for names in _SAME_MEANING for name in names if name and name != "thinking"}
_BY_NAME["max_completion_tokens"] = _BY_NAME["max_tokens"]
_DELIVERY = frozenset({"stream", "stream_options", "background"})
_ONE_FIELD = {"text": "format", "output_config": "format", "reasoning": "effort"}
_SAMPLING = ("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty", "logit_bias", "logprobs", "stop")


def translate(
    parameters: Mapping[str, Json], source: str | None, target: Api | None
) -> tuple[dict[str, Json], list[str]]:
    """The parameters to send, and the names of those that `target` has no word for.

    `source` is None when the recording does not say which API it used, and `target` for a pydantic-ai model.
    """
    wanted = {name: value for name, value in parameters.items() if name not in _DELIVERY and value is not None}
    if source == target and source is not None:
        return wanted, []
    kept: dict[str, Json] = {}
    dropped: list[str] = []
    for name, value in wanted.items():
        new_name = getattr(_BY_NAME.get(name), target or "settings", None)
        new_value = _value(_BY_NAME[name].chat, value, target) if new_name else None
        if new_name and new_value is not None:
            kept[new_name] = new_value
            # Only one field of these objects has a counterpart.
            if field := _ONE_FIELD.get(name):
                dropped += [f"{name}.{other}" for other in object_of(value) if other != field]
        else:
            dropped.append(name)
    return kept, dropped


def refused_by(profile: Mapping[str, Json], parameters: Mapping[str, Json]) -> list[str]:
    """The parameters that would fail the call, by what pydantic-ai's `profile` of the model knows."""
    effort = parameters.get("reasoning_effort") or object_of(parameters.get("reasoning")).get("effort")
    reasons = profile.get("thinking_enabled_by_default") if effort is None else effort != "none"
    refused: tuple[str, ...] = ()
    if profile.get("anthropic_disallows_sampling_settings") or (reasons and profile.get("openai_supports_reasoning")):
        refused = _SAMPLING
    elif profile.get("anthropic_disallows_temperature_with_top_p") and "temperature" in parameters:
        refused = ("top_p",)
    return [name for name in parameters if name in refused]


def _value(meaning: str | None, value: Json, target: Api | None) -> Json:
    match meaning:
        case "stop":
            return [value] if isinstance(value, str) else value
        case "tool_choice":
            return _tool_choice(value, target)
        case "response_format":
            return _output_format(value, target) if isinstance(value, dict) else None
        case "reasoning_effort":
            effort = value.get("effort") if isinstance(value, dict) else value
            return {"effort": effort} if effort and target == "responses" else effort
    return value


def _tool_choice(choice: Json, target: Api | None) -> Json:
    match choice:
        case {"function": {"name": name}} | {"name": name}:
            return {
                "chat": {"type": "function", "function": {"name": name}},
                "responses": {"type": "function", "name": name},
                "messages": {"type": "tool", "name": name},
                None: [name],
            }[target]
        case "required" | {"type": "any"}:
            return {"type": "any"} if target == "messages" else "required"
        case ("auto" | "none" as mode) | {"type": "auto" | "none" as mode}:
            return {"type": mode} if target == "messages" else mode
    return None


def _output_format(given: Mapping[str, Json], target: Api | None) -> Json:
    match given.get("format") or given:
        case {"json_schema": dict(described)} | ({"schema": _} as described):
            if target == "messages":
                return {"format": {"type": "json_schema", "schema": described.get("schema")}}
            named = {"name": "output"} | {key: value for key, value in described.items() if key != "type"}
            kind = {"type": "json_schema"}
            return kind | {"json_schema": named} if target == "chat" else {"format": kind | named}
        case {"type": "json_object" | "text"} as plain if target != "messages":
            return plain if target == "chat" else {"format": plain}
    return None
