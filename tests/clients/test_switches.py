import os
import subprocess
import sys
import threading

import openai
import pytest
from opentelemetry.context import _SUPPRESS_INSTRUMENTATION_KEY, attach, detach, set_value
from opentelemetry.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import spanlab
from spanlab.sdk.clients import uninstrument_clients
from spanlab.sdk.clients.stock import turn_off_stock
from tests.support.model_calls import APIS, QUESTION, arguments, resource
from tests.support.provider import Turn

SECRET = "sk-proj-" + "Zq8x3Lm0Vb7Tn2Kc9Rw4" * 3


def stored():
    spanlab.flush()
    with spanlab.open_store() as store:
        return store.spans(order="start")


def programs_provider():
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return provider, exporter


def run(provider, code):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | provider.environment, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_wrap_traces_one_client_and_its_copies(provider):
    client, other = provider.openai(), provider.openai()
    shares_connections = provider.openai(http_client=client._client)
    assert spanlab.wrap(spanlab.wrap(client)) is client
    copies = {"copy": client.with_options(timeout=9).copy(), "copy of other": other.with_options(timeout=9)}
    for name, caller in {"wrapped": client, "other": other, "shares": shares_connections, **copies}.items():
        caller.responses.create(model="m", input=name)
    client.embeddings.create(model="text-embedding-3-small", input=["a", "b"])
    assert [(span.kind, span.input_tokens) for span in stored()] == [("llm", 12), ("llm", 12), ("embedding", 12)]
    assert [span.input for span in stored()[:2]] == ["wrapped", "copy"]


async def test_wrap_anthropic(provider):
    client = spanlab.wrap_anthropic(provider.async_anthropic())
    await client.with_options(timeout=9).messages.create(**arguments("messages"))
    await client.beta.messages.create(**arguments("messages"))
    assert [(span.input, span.output, span.provider) for span in stored()] == [
        (QUESTION, provider.default, "anthropic")
    ] * 2


def test_the_wrong_kind_of_client_is_refused(provider):
    with pytest.raises(ValueError, match=r"use wrap_anthropic\(\)\. It was given Anthropic"):
        spanlab.wrap(provider.anthropic())
    with pytest.raises(ValueError, match=r"use wrap\(\)\. It was given OpenAI"):
        spanlab.wrap_anthropic(provider.openai())


@pytest.mark.parametrize("stock", [None, "before", "after"])
@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_any_combination_counts_each_call_once(provider, request, stock, wrapped, stream):
    request.addfinalizer(turn_off_stock)
    tracer_provider, _ = programs_provider()
    client, claude = provider.openai(), provider.anthropic(open_telemetry={"tracer_provider": tracer_provider})
    if stock == "before":
        OpenAIInstrumentor().instrument(tracer_provider=tracer_provider)
    spanlab.instrument(tracer_provider=tracer_provider)
    spanlab.instrument(tracer_provider=tracer_provider)
    if stock == "after":
        OpenAIInstrumentor().instrument(tracer_provider=tracer_provider)
    if wrapped:
        client, claude = spanlab.wrap(client), spanlab.wrap_anthropic(claude)
    for api, calls in zip(APIS, (client.chat.completions, client.responses, claude.messages), strict=True):
        list(calls.create(**arguments(api, stream=stream)))
    client.embeddings.create(model="text-embedding-3-small", input="a")
    counted = [span for span in stored() if span.is_model_call]
    assert [(span.kind, span.input_tokens) for span in counted] == [("llm", 12)] * 3 + [("embedding", 12)]
    assert [span.output for span in counted[:3]] == [provider.default] * 3
    assert sum(span.input_tokens or 0 for span in stored()) == 48


def test_the_stock_instrumentor_traces_the_rest_of_the_client(provider):
    spanlab.instrument()
    client = provider.openai()
    client.completions.create(model="gpt-3.5-turbo-instruct", prompt="Once")
    client.embeddings.create(
        model="text-embedding-3-small", input="a", extra_headers={"Authorization": "Bearer hush1234"}
    )
    client.chat.completions.create(**arguments("chat"))
    spans = stored()
    assert [span.raw.scope.name for span in spans] == ["opentelemetry.instrumentation.openai.v1"] * 2 + ["spanlab"]
    assert "hush1234" not in repr([span.raw for span in spans])


def test_an_anthropic_span_that_goes_to_another_provider_is_left_alone(provider):
    theirs, exporter = programs_provider()
    spanlab.instrument()
    provider.anthropic(open_telemetry={"tracer_provider": theirs}).messages.create(**arguments("messages"))
    assert [span.name for span in exporter.get_finished_spans()] == ["anthropic.messages.create"]
    assert [(span.parent_id, span.input) for span in stored()] == [(None, QUESTION)]


def test_nothing_is_traced_after_uninstrumenting_or_while_suppressed(provider):
    spanlab.instrument()
    client = provider.openai()
    token = attach(set_value(_SUPPRESS_INSTRUMENTATION_KEY, True))
    client.chat.completions.create(**arguments("chat"))
    detach(token)
    uninstrument_clients()
    client.chat.completions.create(**arguments("chat"))
    client.embeddings.create(model="text-embedding-3-small", input="a")
    assert stored() == []


def test_a_span_that_is_written_later_is_the_same_span(provider):
    spanlab.instrument()

    def calls():
        provider.add(Turn(status=500), Turn("One two three", fault="error"), "Whole.")
        with pytest.raises(openai.APIError):
            list(resource(provider, "chat", max_retries=1).create(**arguments("chat", stream=True)))
        resource(provider, "messages").create(**arguments("messages"))

    def facts(span):
        timed = {
            name: 0 < value <= span.duration_ms / 1000 for name, value in span.attributes.items() if "time_to" in name
        }
        said = {**span.attributes, **timed, "gen_ai.response.id": None}
        return span.name, span.error, said, [(event.name, event.attributes) for event in span.events]

    calls()
    with spanlab.capture(everywhere=True) as captured:
        later = stored()
        calls()
    assert [span.output for span in later] == ["One two", "Whole."]
    assert list(map(facts, later)) == list(map(facts, captured.spans))


@pytest.mark.parametrize("callbacks", [False, True])
def test_calls_have_their_own_parents_tags_and_callbacks(provider, callbacks):
    heard = []
    if callbacks:
        spanlab.on_llm_start(lambda span: heard.append(("start", span.input, span.output)))
        spanlab.on_llm_end(lambda span: heard.append(("end", span.input, span.output)))
    provider.default = lambda request: f"Re: {request.json['input']}"
    spanlab.instrument()
    client, barrier = provider.openai(), threading.Barrier(4)

    def ask(name):
        with spanlab.context(tags=[name]), spanlab.trace(name):
            stream = client.responses.create(model="m", input=name, stream=True)
            barrier.wait(30)
            with spanlab.trace(f"{name} reading"):
                list(stream)

    threads = [threading.Thread(target=ask, args=(name,)) for name in "abcd"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    names = {span.span_id: span.name for span in stored()}
    calls = sorted((names[span.parent_id], span.tags, span.output) for span in stored() if span.kind == "llm")
    assert calls == [(name, (name,), f"Re: {name}") for name in "abcd"]
    told = [("end", n, f"Re: {n}") for n in "abcd"] + [("start", n, None) for n in "abcd"]
    assert sorted(heard) == (told if callbacks else [])


@pytest.mark.parametrize("capture_content", [True, False])
def test_the_programs_own_exporters_see_no_secret_and_no_hidden_content(provider, capture_content):
    theirs, exporter = programs_provider()
    spanlab.instrument(tracer_provider=theirs, capture_content=capture_content)
    provider.add(f"Oslo has {SECRET}", Turn(status=401, error=f"Bad key {SECRET}"))
    calls = resource(provider, "responses")
    calls.create(model="m", input=f"Oslo, use {SECRET}", temperature=0.5)
    with pytest.raises(openai.AuthenticationError):
        calls.create(model="m", input="Hi")
    seen = "".join(span.to_json() for span in exporter.get_finished_spans())
    assert (SECRET in seen, "Oslo" in seen, '"gen_ai.request.temperature": 0.5' in seen) == (
        False,
        capture_content,
        True,
    )


def test_instrument_imports_no_client_needs_no_anthropic_and_stores_a_stream_left_open(provider):
    provider.add("Hi.", Turn("One two three", fault="hang"))
    code = """
import sys
sys.modules["anthropic"] = None
import spanlab
spanlab.instrument()
print("openai" in sys.modules)
from opentelemetry.instrumentation.openai import OpenAIInstrumentor
import openai
openai.embeddings.create(model="text-embedding-3-small", input="a")
stream = openai.chat.completions.create(model="m", messages=[], stream=True)
for _ in range(3):
    next(stream)
"""
    assert run(provider, code) == "False\n"
    assert [(span.kind, span.partial) for span in stored()] == [("embedding", False), ("llm", True)]
    assert stored()[1].output == "One two"
