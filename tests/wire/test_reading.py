import pytest

from spanlab.model import (
    Media,
    Message,
    OtherPart,
    Prompt,
    Reasoning,
    Text,
    ToolCall,
    ToolDefinition,
    ToolResult,
    Usage,
)
from spanlab.wire import (
    api_of,
    genai_messages,
    genai_tools,
    parse_json,
    read_cost,
    read_messages,
    read_reply,
    read_request,
    read_tools,
    read_usage,
    write_request,
)
from spanlab.wire.writers.common import finish_of

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
PNG = "data:image/png;base64,aGk="
PROMPT = Prompt(
    "Be brief.",
    (
        Message("user", (Text("Rain here?"), Media("image", "image/png", data="aGk="))),
        Message(
            "assistant",
            (Text("Looking."), ToolCall("a", "weather", {"city": "Oslo"}), ToolCall("b", "weather", {"city": "Bø"})),
        ),
        Message("tool", (ToolResult("a", "rain"),)),
        Message("tool", (ToolResult("b", "sun"),)),
        Message("user", (Text("Thanks."),)),
    ),
    (ToolDefinition("weather", "Today's.", SCHEMA),),
    {"temperature": 0.5},
)
OSLO, BO = '{"city": "Oslo"}', '{"city": "Bø"}'
BODIES = {
    "chat": {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {
                "role": "user",
                "content": [{"type": "text", "text": "Rain here?"}, {"type": "image_url", "image_url": {"url": PNG}}],
            },
            {
                "role": "assistant",
                "content": "Looking.",
                "tool_calls": [
                    {"id": "a", "type": "function", "function": {"name": "weather", "arguments": OSLO}},
                    {"id": "b", "type": "function", "function": {"name": "weather", "arguments": BO}},
                ],
            },
            {"role": "tool", "tool_call_id": "a", "content": "rain"},
            {"role": "tool", "tool_call_id": "b", "content": "sun"},
            {"role": "user", "content": "Thanks."},
        ],
        "tools": [
            {"type": "function", "function": {"name": "weather", "description": "Today's.", "parameters": SCHEMA}}
        ],
    },
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {
                "role": "user",
                "content": [
                    {"type": "input_text", "text": "Rain here?"},
                    {"type": "input_image", "image_url": PNG, "detail": "auto"},
                ],
            },
            {"role": "assistant", "content": "Looking."},
            {"type": "function_call", "call_id": "a", "name": "weather", "arguments": OSLO},
            {"type": "function_call", "call_id": "b", "name": "weather", "arguments": BO},
            {"type": "function_call_output", "call_id": "a", "output": "rain"},
            {"type": "function_call_output", "call_id": "b", "output": "sun"},
            {"role": "user", "content": "Thanks."},
        ],
        "tools": [{"type": "function", "name": "weather", "description": "Today's.", "parameters": SCHEMA}],
    },
    "messages": {
        "system": "Be brief.",
        "messages": [
            {
                "role": "user",
                "content": [
                    {"type": "text", "text": "Rain here?"},
                    {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "aGk="}},
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "a", "name": "weather", "input": {"city": "Oslo"}},
                    {"type": "tool_use", "id": "b", "name": "weather", "input": {"city": "Bø"}},
                ],
            },
            {
                "role": "user",
                "content": [
                    {"type": "tool_result", "tool_use_id": "a", "content": "rain"},
                    {"type": "tool_result", "tool_use_id": "b", "content": "sun"},
                    {"type": "text", "text": "Thanks."},
                ],
            },
        ],
        "tools": [{"name": "weather", "description": "Today's.", "input_schema": SCHEMA}],
    },
}


@pytest.mark.parametrize("api", BODIES)
def test_one_conversation_reads_the_same_and_is_written_back_in_every_api(api):
    body = {"model": "m", "temperature": 0.5, **BODIES[api]}
    request = read_request(body)
    assert (request.model, request.prompt) == ("m", PROMPT)
    assert write_request(api, "m", PROMPT) == body


def test_the_conventions_json_reads_back():
    extra = Message("assistant", (Reasoning("Hm.", "sig"), OtherPart("web_search_call", {"type": "web_search_call"})))
    messages = (*PROMPT.messages, extra, Message("user", (Media("document", uri="https://example.com/a.pdf"),)))
    assert read_messages(genai_messages(messages)) == messages
    assert read_tools(genai_tools(PROMPT.tools)) == PROMPT.tools


def test_a_later_system_message_keeps_its_place():
    roles = ["developer", "system", "user", "system"]
    prompt = read_request({"messages": [{"role": role, "content": str(n)} for n, role in enumerate(roles)]}).prompt
    assert prompt == Prompt("0\n1", (Message("user", (Text("2"),)), Message("system", (Text("3"),))))


def test_tools_that_the_provider_runs_survive_a_round_trip():
    search = {"type": "web_search_20250305", "name": "web_search", "max_uses": 2}
    body = {"model": "m", "messages": [], "tools": [*BODIES["messages"]["tools"], search]}
    prompt = read_request(body).prompt
    assert (prompt.tools, prompt.parameters) == (PROMPT.tools, {"tools": [search]})
    assert write_request("messages", "m", prompt) == body


@pytest.mark.parametrize(("written", "read"), [('{"a": 1}', {"a": 1}), ("", {}), ('{"a": ', '{"a": '), ("7", "7")])
def test_arguments_that_are_not_an_object_stay_text(written, read):
    call = {"id": "a", "function": {"name": "f", "arguments": written}}
    reply = read_reply({"choices": [{"message": {"content": "", "tool_calls": [call]}}]})
    assert reply.message == Message("assistant", (ToolCall("a", "f", read),))


@pytest.mark.parametrize(
    "body",
    [
        {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "No."}, "finish_reason": "stop"}]},
        {"status": "completed", "output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]},
        {"content": [{"type": "text", "text": "No."}], "stop_reason": "refusal"},
    ],
)
def test_a_refusal_is_the_reply_with_that_reason(body):
    reply = read_reply(body)
    assert (reply.message.text, reply.finish_reason) == ("No.", "refusal")


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"input_tokens": 5, "cache_read_input_tokens": 90, "cache_creation_input_tokens": 5}, Usage(100, None, 90, 5)),
        ({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 90}}, Usage(100, None, 90)),
        ({"prompt_tokens": 100, "cache_read_input_tokens": 90, "completion_tokens": 0}, Usage(100, 0, 90)),
        ({"prompt_tokens": 100, "prompt_cache_hit_tokens": 64}, Usage(100, None, 64)),
        ({"prompt_tokens": -1, "completion_tokens": True}, Usage()),
        ({"prompt_tokens": float("nan"), "completion_tokens": 2**70}, Usage()),
    ],
)
def test_cached_tokens_count_once_and_nonsense_is_unknown(usage, expected):
    assert read_usage(usage) == expected


def test_a_reported_cost_includes_what_the_users_own_key_paid():
    details = {"cost_details": {"upstream_inference_cost": 2}}
    assert [read_cost({"cost": 0.5, "is_byok": byok, **details}) for byok in (False, True)] == [0.5, 2.5]
    assert read_cost({"cost": "0.5"}) is None


def test_only_model_calls_have_an_api():
    paths = ["/v1/chat/completions/", "/api/v1/responses", "/v1/messages", "/openai/deployments/x/embeddings"]
    assert list(map(api_of, paths)) == ["chat", "responses", "messages", "embeddings"]
    others = ["/v1/threads/t/messages", "/v1/messages/count_tokens", "/v1/completions", "/v1/responses/r/cancel"]
    assert list(map(api_of, others)) == [None] * 4


def test_json_that_python_and_node_write_is_read():
    assert parse_json(b'{"a": "\\ud800"}') == {"a": "\ud800"}
    assert parse_json(b"[" * 100_000) is None


@pytest.mark.parametrize(
    "body",
    [
        {"output": [], "status": "incomplete", "incomplete_details": {"reason": "reasoning_deadline_exceeded"}},
        {"output": [], "status": "incomplete", "incomplete_details": {"reason": "max_messages"}},
        {"content": [], "stop_reason": "server_timeout"},
    ],
)
def test_a_reply_that_any_limit_stopped_was_cut_short(body):
    assert finish_of(Message("assistant"), read_reply(body).finish_reason) == "length"
