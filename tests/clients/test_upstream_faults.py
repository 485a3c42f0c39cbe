"""Why Chat Completions and Responses do not go through opentelemetry-instrumentation-openai.

Each case runs twice. Under `spanlab` it must pass, and under `stock` it must fail unless it is listed as mended. When
the instrumentor passes them all, the detour in `sdk/clients/stock.py` can go.
"""

import asyncio
import gc
import json
from contextlib import suppress
from importlib.metadata import version

import openai
import pytest
from opentelemetry.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

import spanlab
from spanlab.sdk.clients import uninstrument_clients
from spanlab.sdk.clients.stock import turn_off_stock
from tests.support.model_calls import QUESTION, arguments, resource
from tests.support.provider import Turn

# In one case, release 0.61 raises into the caller.
FAILS = pytest.mark.xfail(strict=True, raises=(AssertionError, AttributeError), reason="an upstream fault")
RELEASE = tuple(map(int, version("opentelemetry-instrumentation-openai").split(".")[:2]))
MENDED_BY_0_64 = "incomplete_response", "generator", "base64_image", "headers_stay_out", "-seed-", "-stop-"


@pytest.fixture(params=["stock", "spanlab"])
def tracer(request):
    mended = RELEASE >= (0, 64) and any(case in request.node.name for case in MENDED_BY_0_64)
    if request.param == "stock" and not mended:
        request.applymarker(FAILS)
    return request.param


@pytest.fixture
def spans(tracer):
    """Gives the spans that have ended."""
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    if tracer == "stock":
        OpenAIInstrumentor().instrument(tracer_provider=provider)
    else:
        spanlab.instrument(tracer_provider=provider)
    yield exporter.get_finished_spans
    turn_off_stock()


def test_a_chat_stream_that_fails_midway_is_an_error(provider, spans):
    provider.add(Turn("One two three", fault="error"))
    with suppress(openai.APIError):
        list(resource(provider, "chat").create(**arguments("chat", stream=True)))
    gc.collect()
    assert [span.status.status_code for span in spans()] == [StatusCode.ERROR]


@pytest.mark.parametrize("api", ["chat", "responses"])
async def test_a_cancelled_call_has_a_span(provider, spans, api):
    provider.add(Turn(fault="hang"))
    task = asyncio.create_task(resource(provider, api, asynchronous=True).create(**arguments(api)))
    while not provider.requests:
        await asyncio.sleep(0.005)
    task.cancel()
    await asyncio.wait([task])
    assert [span.status.status_code for span in spans()] == [StatusCode.ERROR]


def test_a_stream_that_is_closed_early_ends_its_span(provider, spans):
    stream = resource(provider, "chat").create(**arguments("chat", stream=True))
    next(stream)
    stream.close()
    assert len(spans()) == 1


def test_an_incomplete_response_has_a_span(provider, spans):
    provider.add(Turn("One", truncated=True))
    resource(provider, "responses").create(**arguments("responses"))
    assert [span.attributes["gen_ai.usage.output_tokens"] for span in spans()] == [5]


def test_a_response_that_is_streamed_raw_has_a_span(provider, spans):
    with resource(provider, "responses").with_streaming_response.create(**arguments("responses", stream=True)) as raw:
        list(raw.iter_lines())
    assert [span.attributes.get("gen_ai.usage.output_tokens") for span in spans()] == [5]


@pytest.mark.parametrize("name", ["messages", "tools"])
def test_a_generator_is_sent_whole(provider, spans, name):
    given = arguments("chat", tools=[{"type": "function", "function": {"name": "weather"}}])
    resource(provider, "chat").create(**given | {name: (item for item in given[name])})
    assert provider.requests[0].json == given
    assert QUESTION in spans()[0].attributes["gen_ai.input.messages"]


def test_a_sync_call_leaves_the_event_loop_set(provider, spans):
    loop, found = asyncio.new_event_loop(), None
    asyncio.set_event_loop(loop)
    resource(provider, "chat").create(**arguments("chat"))
    with suppress(RuntimeError):
        found = asyncio.get_event_loop()
    asyncio.set_event_loop(None)
    loop.close()
    assert found is loop


def test_a_base64_image_does_not_lose_the_messages(provider, spans):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}}
    content = [{"type": "text", "text": QUESTION}, image]
    resource(provider, "chat").create(model="m", messages=[{"role": "user", "content": content}])
    assert QUESTION in spans()[0].attributes.get("gen_ai.input.messages", "")


def test_extra_headers_stay_out_of_the_span(provider, spans):
    resource(provider, "chat").create(**arguments("chat"), extra_headers={"X-Tenant": "hush1234"})
    assert "hush1234" not in spans()[0].to_json()


def test_extra_headers_are_not_changed(provider, spans):
    headers = {"X-Tenant": "a"}
    resource(provider, "chat").create(**arguments("chat"), extra_headers=headers)
    assert (headers, "traceparent" in provider.requests[0].headers) == ({"X-Tenant": "a"}, False)


@pytest.mark.parametrize(
    ("name", "value"),
    [("seed", 4242424242), ("stop", "THE END"), ("tool_choice", "required"), ("max_completion_tokens", 7171717)],
)
def test_a_parameter_is_recorded(provider, spans, name, value):
    resource(provider, "chat").create(**arguments("chat"), **{name: value})
    assert str(value) in json.dumps(dict(spans()[0].attributes))


def test_uninstrumenting_stops_the_spans(provider, spans, tracer):
    OpenAIInstrumentor().uninstrument() if tracer == "stock" else uninstrument_clients()
    resource(provider, "chat").create(**arguments("chat"))
    provider.openai().embeddings.create(model="text-embedding-3-small", input="a")
    assert spans() == ()
