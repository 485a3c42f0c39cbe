"""A traced call is answered again, to the real clients, from its span alone."""

import anthropic
import openai
import pytest

import spanlab
from spanlab.model import Trace
from spanlab.recordings import recording_of
from spanlab.recordings.answers import answer_of
from spanlab.sdk.clients import answering
from tests.support.model_calls import APIS, QUESTION, arguments, resource, word_in
from tests.support.provider import Turn

every_api = pytest.mark.parametrize("api", APIS)
TURN = Turn("It rains.", [("weather", {"city": "Oslo"})], "Hm.", cache_read_tokens=3, reasoning_tokens=2)


def recorded_span(provider, api, turn, **options):
    provider.add(turn)
    with spanlab.capture() as captured:
        try:
            list(resource(provider, api).create(**arguments(api, **options)))
        except openai.APIError, anthropic.APIError:
            assert turn.fault or turn.status != 200
    provider.requests.clear()
    return captured.spans[0]


def answers_of(span):
    (step,) = recording_of(Trace(span.trace_id, (span,))).steps
    return answering(lambda asked: answer_of(step, asked.api, asked.request))


@every_api
@pytest.mark.parametrize("recorded_with", APIS)
def test_a_reply_suits_each_clients_strictest_reading(provider, api, recorded_with):
    span = recorded_span(provider, recorded_with, TURN)
    calls = resource(provider, api, _strict_response_validation=True)
    given = arguments(api, stream=True)
    del given["stream"]
    with answers_of(span), spanlab.capture() as captured:
        calls.create(**arguments(api))
        with calls.stream(**given) as stream:
            stream.until_done()
    said = [(s.output, s.tool_calls, s.input_tokens, s.cache_read_tokens, s.reasoning_tokens) for s in captured.spans]
    assert said == [("It rains.", span.tool_calls, 12, 3, 2)] * 2
    assert provider.requests == []


@every_api
async def test_a_cut_stream_is_cut_again(provider, api):
    span = recorded_span(provider, api, Turn("One two three", fault="cut"), stream=True)
    words = []

    async def read():
        async for event in await resource(provider, api, asynchronous=True).create(**arguments(api, stream=True)):
            words.append(word_in(event) or "")

    with answers_of(span), pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)):
        await read()
    assert "".join(words) == "One two"


@every_api
@pytest.mark.parametrize("fault", ["error", "end"])
def test_a_stream_that_fails_without_a_cut_fails_in_the_same_way(provider, api, fault):
    def run():
        with spanlab.capture() as captured:
            try:
                list(resource(provider, api).create(**arguments(api, stream=True)))
            except (openai.APIError, anthropic.APIError) as error:
                raised = type(error)
            else:
                raised = None
        (span,) = captured.spans
        return span, (raised, span.output, span.error, span.attributes["error.type"])

    provider.add(Turn("One two three", fault=fault))
    span, live = run()
    with answers_of(span):
        assert run()[1] == live
    assert len(provider.requests) == 1


def test_an_error_inside_a_200_is_handed_over_again_without_the_key(provider):
    span = recorded_span(provider, "chat", Turn(body=b'{"error": {"code": 502, "message": "No route for test-key"}}'))
    with answers_of(span):
        error = resource(provider, "chat").create(**arguments("chat")).error
    assert (error["code"], error["message"]) == ("502", "No route for [REDACTED:api-key]")


@every_api
@pytest.mark.parametrize(
    ("turn", "error"), [(Turn(status=429), "RateLimitError"), (Turn(fault="reset"), "APIConnectionError")]
)
def test_an_error_is_raised_again_and_not_retried(provider, api, turn, error):
    span = recorded_span(provider, api, turn)
    with (
        answers_of(span),
        spanlab.capture() as captured,
        pytest.raises((openai.APIError, anthropic.APIError)) as raised,
    ):
        resource(provider, api, max_retries=3).create(**arguments(api))
    assert type(raised.value).__name__ == error
    assert [(again.status, again.events) for again in captured.spans] == [("error", ())]


@every_api
def test_what_the_answerer_raises_reaches_the_caller_as_it_is(provider, api):
    asked = []

    def refuse(question):
        asked.append(question)
        raise AssertionError("Not recorded.")

    with answering(refuse), pytest.raises(AssertionError, match="Not recorded"):
        resource(provider, api, max_retries=3).create(**arguments(api))
    assert [(one.api, one.request.prompt.messages[0].text) for one in asked] == [(api, QUESTION)]
    assert provider.requests == []


def test_other_calls_are_put_to_the_answerer_and_none_lets_them_through(provider):
    asked = []
    with answering(asked.append):
        assert provider.openai().completions.create(model="old", prompt="Once").choices[0].text == provider.default
    assert [(one.api, one.path, one.request.model) for one in asked] == [(None, "/v1/completions", "old")]
