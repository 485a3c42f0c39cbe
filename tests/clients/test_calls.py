import json

import anthropic
import httpx
import httpx2
import openai
import pydantic
import pytest

import spanlab
from spanlab.model import Media, Message, Reasoning, Text, ToolCall, ToolDefinition, Usage
from spanlab.wire import write_request
from tests.support import provider_bodies
from tests.support.model_calls import APIS, MODELS, QUESTION, arguments, resource, word_in
from tests.support.provider import Turn

RICH = Turn(
    "It rains in Oslo ☔",
    [("weather", {"city": "Oslo"}, "call_a"), ("time", {}, "call_b")],
    "Look it up.",
    input_tokens=120,
    output_tokens=30,
    cache_read_tokens=100,
    reasoning_tokens=7,
)
every_api = pytest.mark.parametrize("api", APIS)


def assert_rich(captured, api, *, streamed=False):
    (span,) = captured.spans
    signature = "c2lnbmVk" if api == "messages" else None
    calls = (ToolCall("call_a", "weather", {"city": "Oslo"}), ToolCall("call_b", "time", {}))
    assert (span.kind, span.name, span.error, span.partial) == ("llm", f"chat {MODELS[api]}", None, False)
    assert (span.model, span.system, span.input, span.output) == (MODELS[api], "Be brief.", QUESTION, RICH.text)
    assert span.reply == Message("assistant", (Reasoning("Look it up.", signature), Text(RICH.text), *calls))
    assert span.usage == Usage(120, 30, 100, 0 if api == "messages" else None, 7)
    assert span.cost_usd > 0
    first_chunk = span.attributes.get("gen_ai.response.time_to_first_chunk")
    assert 0 < first_chunk <= span.duration_ms / 1000 if streamed else first_chunk is None


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_a_call(provider, api, stream):
    provider.add(RICH)
    with spanlab.capture() as captured:
        result = resource(provider, api).create(**arguments(api, stream=stream))
        if stream:
            assert "".join(filter(None, map(word_in, result))) == RICH.text
    assert_rich(captured, api, streamed=stream)


@every_api
@pytest.mark.parametrize("stream", [False, True])
async def test_an_async_call(provider, api, stream):
    provider.add(RICH)
    with spanlab.capture() as captured:
        result = await resource(provider, api, asynchronous=True).create(**arguments(api, stream=stream))
        if stream:
            assert "".join([word_in(event) or "" async for event in result]) == RICH.text
    assert_rich(captured, api, streamed=stream)


@every_api
def test_the_stream_helpers(provider, api):
    provider.add(RICH)
    given = arguments(api, stream=True)
    del given["stream"]
    with spanlab.capture() as captured, resource(provider, api).stream(**given) as stream:
        stream.until_done()
    assert_rich(captured, api, streamed=True)


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_raw_responses_reach_the_caller_unchanged(provider, api, stream):
    provider.add(RICH, RICH)
    calls = resource(provider, api)
    with spanlab.capture() as captured, calls.with_streaming_response.create(**arguments(api, stream=stream)) as raw:
        assert b"".join(raw.iter_bytes()) == provider.requests[0].sent
    assert_rich(captured, api, streamed=stream)
    with spanlab.capture() as captured:
        raw = calls.with_raw_response.create(**arguments(api, stream=stream))
        assert raw.http_response.read() == provider.requests[1].sent
        assert raw.http_response.elapsed.total_seconds() > 0
    assert_rich(captured, api, streamed=stream)


class Forecast(pydantic.BaseModel):
    rain: bool


@pytest.mark.parametrize(
    ("api", "option"), [("chat", "response_format"), ("responses", "text_format"), ("messages", "output_format")]
)
def test_parse(provider, api, option):
    provider.add('{"rain": true}')
    with spanlab.capture() as captured:
        resource(provider, api).parse(**arguments(api), **{option: Forecast})
    (span,) = captured.spans
    assert span.output == '{"rain": true}'
    assert write_request(api, span.model, span.prompt) == provider.requests[0].json


def test_a_reply_that_parse_refuses_is_still_a_paid_call(provider):
    provider.add(Turn('{"ra', truncated=True))
    with spanlab.capture() as captured, pytest.raises(openai.LengthFinishReasonError):
        provider.openai().chat.completions.parse(**arguments("chat"), response_format=Forecast)
    assert [(s.output, s.finish_reason, s.output_tokens, s.error) for s in captured.spans] == [
        ('{"ra', "length", 5, None)
    ]


def test_the_request_can_be_rebuilt_from_the_span(provider):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}}
    with spanlab.capture() as captured:
        provider.openai().chat.completions.create(
            model="gpt-4o-mini",
            messages=[{"role": "user", "content": [{"type": "text", "text": "What is this?"}, image]}],
            tools=[
                {"type": "function", "function": {"name": "look", "parameters": {"type": "object"}, "strict": True}}
            ],
            seed=7,
            stop=["\n"],
            tool_choice="required",
            max_completion_tokens=9,
            n=2,
            extra_body={"provider": {"order": ["a"]}},
        )
    (span,) = captured.spans
    assert span.messages == (Message("user", (Text("What is this?"), Media("image", "image/png", data="aGk="))),)
    assert span.prompt.tools == (ToolDefinition("look", None, {"type": "object"}),)
    assert write_request("chat", span.model, span.prompt) == provider.requests[0].json
    assert len(json.loads(span.attributes["gen_ai.output.messages"])) == 2
    named = {key: span.attributes[f"gen_ai.request.{key}"] for key in ("seed", "max_tokens", "choice.count")}
    assert named == {"seed": 7, "max_tokens": 9, "choice.count": 2}


@every_api
def test_tracing_changes_nothing_in_the_request(provider, api):
    calls = resource(provider, api)
    list(calls.create(**arguments(api, stream=True)))
    spanlab.instrument()
    list(calls.create(**arguments(api, stream=True)))
    plain, traced = provider.requests
    assert (traced.headers, traced.body) == (plain.headers, plain.body)


def test_a_chat_stream_without_usage_has_unknown_tokens(provider):
    with spanlab.capture() as captured:
        list(provider.openai().chat.completions.create(**arguments("chat"), stream=True))
    assert [(span.usage, span.cost_usd, span.error) for span in captured.spans] == [(Usage(), None, None)]


@every_api
def test_retries_are_events_on_one_span(provider, api):
    provider.add(Turn(status=429), Turn(status=500), "At last.")
    with spanlab.capture() as captured:
        resource(provider, api, max_retries=2).create(**arguments(api))
    (span,) = captured.spans
    assert (span.output, span.error, span.input_tokens) == ("At last.", None, 12)
    assert [(event.name, event.attributes["http.response.status_code"]) for event in span.events] == [
        ("retry", 429),
        ("retry", 500),
    ]


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_a_refused_call(provider, api, stream):
    provider.add(Turn(status=429, error="Slow down."))
    with spanlab.capture() as captured, pytest.raises(Exception, match="Slow down") as raised:
        resource(provider, api).create(**arguments(api, stream=stream))
    (span,) = captured.spans
    assert type(raised.value).__name__ == "RateLimitError"
    assert (span.input, span.output, span.partial, span.gaps) == (QUESTION, None, False, ())
    assert "Slow down." in span.error
    assert (span.attributes["http.response.status_code"], span.attributes["error.type"]) == (429, "rate_limit_error")


@pytest.mark.parametrize(("fault", "error"), [("reset", openai.APIConnectionError), ("hang", openai.APITimeoutError)])
def test_a_server_that_does_not_answer(provider, fault, error):
    provider.add(Turn(fault=fault))
    with spanlab.capture() as captured, pytest.raises(error):
        provider.openai(timeout=0.2 if fault == "hang" else 30).chat.completions.create(**arguments("chat"))
    assert [(span.status, span.attributes["error.type"]) for span in captured.spans] == [("error", error.__name__)]


def test_a_page_in_place_of_a_reply_is_an_error(provider):
    provider.add(Turn(body=b"<html>Sign in</html>", headers={"content-type": "text/html"}))
    with spanlab.capture() as captured:
        assert provider.openai().chat.completions.create(**arguments("chat")) == "<html>Sign in</html>"
    assert "<html>Sign in</html>" in captured.trace.error


def test_a_compressed_reply_that_the_caller_reads(provider):
    provider.add(Turn("Squeezed.", gzip=True))
    calls = provider.openai().chat.completions.with_streaming_response
    with spanlab.capture() as captured, calls.create(**arguments("chat")) as raw:
        assert raw.parse().choices[0].message.content == "Squeezed."
    assert captured.trace.output == "Squeezed."


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize("stream", [False, True])
async def test_either_http_library_and_only_the_model_clients_traffic(provider, library, stream):
    provider.add(RICH, RICH)
    given = arguments("chat", stream=stream)
    with spanlab.capture() as captured, library.Client() as http:
        result = provider.openai(http_client=http).chat.completions.create(**given)
        list(result)
    assert_rich(captured, "chat", streamed=stream)
    with spanlab.capture() as captured:
        async with library.AsyncClient() as http:
            result = await provider.async_openai(http_client=http).chat.completions.create(**given)
            if stream:
                [event async for event in result]
            await http.post(f"{provider.url}/chat/completions", json=given)
            await provider.async_openai(http_client=http).models.list()
    assert_rich(captured, "chat", streamed=stream)


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_either_http_library_reports_why_a_stream_was_cut(provider, library):
    provider.add(Turn("One two three", fault="cut"))
    calls = provider.openai(http_client=library.Client()).chat.completions.with_raw_response
    with spanlab.capture() as captured, pytest.raises(library.RemoteProtocolError):
        calls.create(**arguments("chat", stream=True)).http_response.read()
    assert [(s.output, s.attributes["error.type"]) for s in captured.spans] == [("One two", "RemoteProtocolError")]


def test_an_http_client_with_its_own_send_makes_one_attempt(provider):
    class Logging(httpx2.Client):
        def send(self, request, **options):
            return super().send(request, **options)

    with spanlab.capture() as captured:
        for http in (httpx2.Client(), Logging()):
            provider.openai(http_client=http).chat.completions.create(**arguments("chat"))
    assert [span.events for span in captured.spans] == [(), ()]


def test_azure(provider):
    with spanlab.capture() as captured:
        client = openai.AzureOpenAI(azure_endpoint=provider.root, api_key="test-key", api_version="2024-10-21")
        client.chat.completions.create(**arguments("chat"))
    assert provider.requests[0].path.startswith("/openai/deployments/gpt-4o-mini/chat/completions")
    assert [(span.model, span.input_tokens) for span in captured.spans] == [("gpt-4o-mini", 12)]


def test_anthropics_cloud_clients(provider):
    body = provider_bodies.whole("messages", Turn("From the cloud."), {}, 1)
    provider.default = Turn(body=json.dumps(body).encode())
    vertex = anthropic.AnthropicVertex(base_url=provider.root, region="r", project_id="p", access_token="test-key")
    bedrock = anthropic.AnthropicBedrock(base_url=provider.root, aws_region="r", api_key="test-key")
    with spanlab.capture() as captured:
        for client in (vertex, bedrock):
            client.messages.create(**arguments("messages"))
    said = [(span.model, span.input, span.output, span.input_tokens) for span in captured.spans]
    assert said == [(MODELS["messages"], QUESTION, "From the cloud.", 12)] * 2


def test_a_long_stream_is_whole_and_one_past_the_limit_still_reaches_the_caller(provider, monkeypatch):
    provider.default = "word " * 400
    calls = provider.openai().chat.completions
    with spanlab.capture() as captured:
        for limit in (1 << 20, 20_000):
            for module in ("encodings", "spans"):
                monkeypatch.setattr(f"spanlab.wire.{module}.LARGEST_BODY", limit)
            assert "".join(word_in(e) or "" for e in calls.create(**arguments("chat", stream=True))) == provider.default
    whole, too_large = captured.spans
    assert (whole.output, whole.error) == (provider.default, None)
    assert (too_large.attributes["error.type"], 0 < len(too_large.output) < 2000) == ("too_large", True)


def test_a_cost_that_the_provider_reports_is_used(provider):
    provider.add(Turn("Hi.", cost=0.125))
    with spanlab.capture() as captured:
        provider.openai().chat.completions.create(**arguments("chat"))
    assert captured.trace.cost_usd == 0.125


def test_a_fault_in_reading_never_reaches_the_program(provider, monkeypatch, caplog):
    monkeypatch.setattr("spanlab.sdk.clients.call.read_outcome", lambda *_: 1 / 0)
    with spanlab.capture() as captured:
        words = map(word_in, provider.openai().chat.completions.create(**arguments("chat", stream=True)))
        assert "".join(filter(None, words)) == provider.default
    assert [span.input for span in captured.spans] == [QUESTION]
    assert "could not read a model's reply" in caplog.text
