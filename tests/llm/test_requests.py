import asyncio
import json
import threading
import time

import pytest
from pydantic_ai import messages as ai
from pydantic_ai.models.function import FunctionModel

from spanlab.llm import Model, ModelError
from spanlab.model import ConfigError, Message, Prompt, Text, ToolCall, ToolDefinition, ToolResult
from tests.support.judging import provider_fixture  # noqa: F401
from tests.support.provider import Turn

HELLO = Prompt("Be brief.", (Message("user", (Text("Hello"),)),))


@pytest.mark.parametrize(
    ("name", "path"),
    [("small", "/v1/chat/completions"), ("openai:small", "/v1/responses"), ("anthropic:small", "/v1/messages")],
)
async def test_each_api_is_called_with_its_key(provider, name, path):
    provider.add(Turn("Hi", input_tokens=9, output_tokens=2))
    reply = await Model.of(name).request(HELLO)
    (request,) = provider.requests
    assert (reply.message.text, reply.usage.input_tokens, reply.usage.output_tokens) == ("Hi", 9, 2)
    assert (request.path, request.json["model"]) == (path, "small")
    assert "test-key" in request.headers.get("x-api-key", request.headers.get("authorization"))


def test_one_model_serves_one_event_loop_after_another(provider):
    provider.add("one", "two")
    assert [asyncio.run(Model.of("small").request(HELLO)).message.text for _ in range(2)] == ["one", "two"]


async def test_a_model_object_gets_the_history_tools_and_settings():
    seen = []

    def answer(messages, info):
        seen.extend([[type(part).__name__ for m in messages for part in m.parts], info.model_settings])
        return ai.ModelResponse([ai.ToolCallPart(info.function_tools[0].name, {"city": "Bergen"}, "c2")])

    history = (
        *HELLO.messages,
        Message("assistant", (ToolCall("c1", "weather", {"city": "Oslo"}),)),
        Message("tool", (ToolResult("c1", "rain"),)),
    )
    prompt = Prompt("Be brief.", history, (ToolDefinition("weather"),), {"temperature": 0.5})
    reply = await Model.of(FunctionModel(answer)).request(prompt)
    assert seen == [["SystemPromptPart", "UserPromptPart", "ToolCallPart", "ToolReturnPart"], {"temperature": 0.5}]
    assert reply.message.tool_calls == (ToolCall("c2", "weather", {"city": "Bergen"}),)


async def test_a_retry_waits_for_as_long_as_the_provider_asks(provider):
    times = []
    limited = Turn(status=429, headers={"retry-after-ms": "", "retry-after": "1"})
    provider.add(*(lambda _, turn=turn: times.append(time.monotonic()) or turn for turn in (limited, "Hi")))
    assert (await Model.of("small").request(HELLO)).message.text == "Hi"
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    "fault",
    [
        Turn(status=503),
        Turn(status=402),
        Turn(fault="reset"),
        Turn(body=b"<html>Gateway</html>"),
        Turn(body=b'{"choices": [{"message": {"content": "H"}, "finish_reason": "error"}]}'),
    ],
)
async def test_a_passing_fault_is_retried(provider, fault):
    provider.add(fault, "Hi")
    assert (await Model.of("small").request(HELLO)).message.text == "Hi"


@pytest.mark.parametrize(
    ("turn", "tries", "message"),
    [
        (Turn(status=500, error="Out of order"), 4, "small failed: HTTP 500 Out of order"),
        (Turn(status=400, error="Bad test-key"), 1, "small failed: HTTP 400 Bad [REDACTED:api-key]"),
        (Turn(status=403, error="Flagged by moderation"), 1, "small failed: HTTP 403 Flagged by moderation"),
        (Turn(status=403, error="Request blocked: injection"), 1, "small failed: HTTP 403 Request blocked: injection"),
        (Turn(status=400, error="No insufficient_quota"), 1, "small failed: HTTP 400 No insufficient_quota"),
        (Turn(body=b'{"error": {"code": 400, "message": "Too long"}}'), 1, "small failed: HTTP 400 Too long"),
        (
            Turn(status=429, error="Later", headers={"retry-after-ms": "3600000"}),
            1,
            "small failed: HTTP 429 Later (it asks for a wait of 3600 s)",
        ),
    ],
)
async def test_a_failed_call_gives_the_providers_reason(provider, turn, tries, message):
    provider.default = turn
    with pytest.raises(ModelError) as raised:
        await Model.of("small").request(HELLO)
    assert (str(raised.value), len(provider.requests)) == (message, tries)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (400, {"type": "invalid_request_error", "message": "Your credit balance is too low to access the API."}),
        (400, {"type": "invalid_request_error", "message": "You have reached your specified API usage limits."}),
        (
            429,
            {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}},
        ),
        (429, {"code": "project_spend_limit_exceeded", "message": "Limit"}),
        (429, {"code": "insufficient_quota", "message": "Quota"}),
        (200, {"code": 402, "message": "No credit"}),
    ],
)
async def test_an_empty_account_stops_the_run_at_once(provider, status, error):
    provider.default = Turn(status=status, body=json.dumps({"error": error}).encode())
    with pytest.raises(ConfigError, match="Check the API key and its account"):
        await Model.of("small").request(HELLO)
    assert len(provider.requests) == 1


async def test_a_call_that_hangs_is_given_up(provider):
    provider.default = Turn(fault="hang")
    with pytest.raises(ModelError, match="no answer within the time limit"):
        await Model.of("small").request(HELLO, timeout=0.2)


async def test_a_wrong_key_stops_the_calls_that_are_waiting(provider):
    provider.default = Turn(status=401, error="Incorrect API key provided: test-key", delay=0.1)
    model = Model.of("small", concurrency=2)
    errors = await asyncio.gather(*(model.request(HELLO) for _ in range(20)), return_exceptions=True)
    assert {(type(error), str(error)) for error in errors} == {
        (ConfigError, "127.0.0.1 refused the API key for small (HTTP 401). Check OPENAI_API_KEY.")
    }
    assert len(provider.requests) == 2


async def test_no_more_calls_are_under_way_than_allowed(provider):
    together, running, most = threading.Barrier(3, timeout=20), [], []

    def hold(request):
        running.append(request)
        most.append(len(running))
        together.wait()
        running.pop()
        return "Hi"

    provider.default = hold
    await asyncio.gather(*(Model.of("small", concurrency=3).request(HELLO) for _ in range(12)))
    assert max(most) == 3
