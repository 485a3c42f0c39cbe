"""An `@llm` around a call that is traced anyway."""

import functools
import uuid

import pytest
from opentelemetry.trace import SpanKind

import spanlab
from spanlab.model import UsageError
from tests.support.provider import Provider
from tests.support.tracing import run_program


@pytest.mark.parametrize(("between", "calls"), [("operation", 1), ("tool", 2), ("agent", 2)])
def test_a_call_under_a_plain_step_is_the_same_call_but_one_under_a_tool_or_an_agent_is_not(between, calls):
    with Provider() as provider, spanlab.capture() as captured:

        @spanlab.llm
        def translate(text):
            with spanlab.trace("attempt", between):
                reply = provider.openai().responses.create(model="gpt-5-mini", input=f"Translate: {text}")
            return reply.output_text

        translate("Hei")
    trace = captured.trace
    assert (len(trace.model_calls), trace.input_tokens, trace.root.input) == (calls, 12, "Hei")


def test_tokens_count_once_in_the_store_when_the_function_returns_the_reply():
    with Provider() as provider:
        done = run_program(f"""
import openai, spanlab
spanlab.instrument()

@spanlab.operation
def attempt(text):
    return openai.OpenAI(base_url={provider.url!r}, api_key="k").responses.create(model="gpt-5-mini", input=text)

spanlab.llm(lambda text: attempt(text))("Hei")
""")
    with spanlab.open_store() as store:
        totals = store.metrics()
    assert (done.stderr, totals.spans, totals.model_calls, totals.input_tokens) == ("", 3, 1, 12)


@pytest.mark.parametrize("returns", ["the reply", "its text", "an untraced reply"])
def test_a_reply_from_the_functions_own_cache_is_not_a_second_call(returns):
    with Provider() as provider, spanlab.capture() as captured, spanlab.trace("run"):

        @spanlab.llm
        @functools.cache
        def ask(prompt):
            if returns == "an untraced reply":
                return {"id": uuid.uuid4().hex, "content": "Hello", "usage": {"input_tokens": 12, "output_tokens": 1}}
            reply = provider.openai().responses.create(model="gpt-5-mini", input=prompt)
            return reply.output_text if returns == "its text" else reply

        for prompt in ("Hei", "Hallo", "Hei"):
            ask(prompt)
    trace = captured.trace
    assert (len(trace.model_calls), trace.input_tokens, trace.spans[-1].kind) == (2, 24, "operation")


def test_a_stub_that_repeats_its_reply_is_called_each_time():
    with spanlab.capture() as captured, spanlab.trace("run"):
        for _ in range(2):
            spanlab.llm(lambda prompt: {"id": "chatcmpl-1", "content": "Hello"})("Hei")
    assert len(captured.trace.model_calls) == 2


def test_the_span_is_a_clients_call_named_for_its_model_and_a_stream_is_not_its_output():
    with spanlab.capture() as captured:
        spanlab.llm(lambda prompt, model: iter("ab"), name="ask")("Hei", model="m")
    (span,) = captured.spans
    assert (span.name, span.step, span.raw.kind, span.output) == ("chat m", "ask", SpanKind.CLIENT.value + 1, None)


def test_trace_as_a_decorator_names_the_one_to_use():
    with pytest.raises(UsageError, match=r"use @spanlab\.operation"):
        spanlab.trace("step")(print)
