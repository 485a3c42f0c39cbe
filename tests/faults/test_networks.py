"""Real programs and commands against providers and collectors that hang, reset, rate-limit or send a web page."""

import json
from pathlib import Path

import pytest

from spanlab.model import Batch
from spanlab.store import open_store
from tests.faults.programs import cases, full_only, linux, pairs, python, spanlab
from tests.support.collector import HANG, RESET, Collector
from tests.support.gateway import Gateway
from tests.support.provider import Provider, Turn
from tests.support.spans import llm, span_id

pytestmark = linux

# The page holds a verdict, which nobody may read.
PAGE, HTML = b"<!doctype html><title>Sign in</title>\nScore: 10", {"content-type": "text/html"}
PROVIDERS = {
    "hangs": Turn("Score: 10", fault="hang", after=0),
    "resets": Turn(fault="reset"),
    "rate-limits": Turn(status=429),
    "sends a page": Turn(body=PAGE, headers=HTML),
    "sends an error page": Turn(body=PAGE, status=502, headers=HTML),
}
COLLECTORS = {
    "hangs": HANG,
    "resets": RESET,
    "rate-limits": (429, {"retry-after": "1"}, b""),
    "sends a page": (200, HTML, PAGE),
    "sends an error page": (502, HTML, PAGE),
}
CALLS = """
import anthropic, openai

options, messages = {"max_retries": 0, "timeout": 2}, [{"role": "user", "content": "Hi"}]
chat, claude = openai.OpenAI(**options), anthropic.Anthropic(**options)
for stream in (False, True):
    for create, asked in [
        (chat.chat.completions.create, {"messages": messages}),
        (chat.responses.create, {"input": messages}),
        (claude.messages.create, {"messages": messages, "max_tokens": 9}),
    ]:
        try:
            reply = create(model="m", stream=stream, **asked)
            print(list(reply) if stream else reply)
        except Exception as error:
            print(type(error).__name__)
"""
STEPS = "import spanlab; spanlab.instrument(); [spanlab.tool(abs)(n) for n in range({})]"
SUITES = """
from spanlab.evals import Judge, Suite, case

Suite("stored", kind="llm", evaluators=[Judge(timeout=1)])

@case(Suite("asked", task=str.upper), input="Hi", evaluators=[Judge(timeout=1)])
def test_it(response):
    assert response == "HI"
"""


def stored_call():
    with open_store() as store:
        store.add(Batch([llm("call")]))
    return span_id("call")


def stored_statuses():
    with open_store() as store:
        return [span.status for span in store.spans(kind="llm")]


@full_only
@pytest.mark.parametrize("fault", PROVIDERS)
def test_a_traced_program_sees_what_it_would_have_and_each_call_is_an_error(fault):
    with Provider(default=PROVIDERS[fault]) as provider:
        plain = python("-c", CALLS, **provider.environment)
        traced = python("-c", f"import spanlab; spanlab.instrument(){CALLS}", **provider.environment)
    assert (traced.code, traced.out, traced.err) == (0, plain.out, "")
    assert stored_statuses() == ["error"] * 6


@full_only
@pytest.mark.parametrize("fault", PROVIDERS)
def test_the_gateway_records_each_call_as_an_error(fault):
    with Provider(default=PROVIDERS[fault]) as provider, Gateway("--upstream", provider.url) as gateway:
        urls = {"OPENAI_BASE_URL": gateway.url, "ANTHROPIC_BASE_URL": gateway.root}
        assert python("-c", CALLS, **provider.environment | urls).code == 0
        assert (gateway.stop(), "Traceback" in gateway.messages) == (0, False), gateway.messages
    assert stored_statuses() == ["error"] * 6


ASKING = {
    "eval": "eval --suites-path suites.py --suite stored",
    "test": "test run suites.py --suite asked",
    "compare": "compare -p Hi -m one,two -r 1 --timeout 1",
}


@pytest.mark.parametrize(("fault", "command"), pairs(PROVIDERS, ASKING, ("sends a page", "eval")))
def test_nothing_passes_or_wins_without_a_reply(fault, command):
    Path("suites.py").write_text(SUITES)
    stored_call()
    with Provider(default=PROVIDERS[fault]) as provider:
        done = spanlab(*ASKING[command].split(), "--format", "json", SPANLAB_JUDGE="referee", **provider.environment)
    assert (done.code, "Traceback" in done.err, bool(provider.requests)) == (5, False, True), done.err
    assert not json.loads(done.out).get("winner")
    with open_store() as store:
        assert not [score for score in store.scores(source="judge") if score.passed]


@full_only
@pytest.mark.parametrize("fault", PROVIDERS)
def test_a_replay_fails_in_one_line(fault):
    # The limit covers the retries too, so a short one would end them before they name the cause.
    seconds, cause = (5, "no answer within 5 s") if fault == "hangs" else (120, "understudy failed")
    with Provider(default=PROVIDERS[fault]) as provider:
        done = spanlab("replay", stored_call(), "--model", "understudy", "--timeout", seconds, **provider.environment)
    assert (cause in done.complaint, done.out, bool(provider.requests)) == (True, "", True), done.err


@pytest.mark.parametrize("fault", cases(COLLECTORS, "sends a page"))
def test_forwarded_spans_are_stored_at_once_and_delivered_when_the_collector_is_well(fault):
    with Collector(*[COLLECTORS[fault]] * 99) as collector:
        first = python("-c", STEPS.format(50), OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
        assert (first.code, "Traceback" in first.err, spanlab("count").out) == (0, False, "50\n")
        collector.script.clear()
        python("-c", f"{STEPS.format(1)}; spanlab.flush()", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert len({span.span_id for span in collector.spans}) == 51, first.err


@pytest.mark.parametrize("fault", cases(COLLECTORS, "sends a page"))
def test_export_fails_in_one_line(fault):
    stored_call()
    with Collector(*[COLLECTORS[fault]] * 99) as collector:
        done = spanlab("export", "--endpoint", collector.url, OTEL_EXPORTER_OTLP_TIMEOUT="500")
    assert "1 span" in done.complaint
