import asyncio
import gc
from contextlib import suppress

import pytest

import spanlab
from tests.support.model_calls import APIS, arguments, resource, word_in
from tests.support.provider import Turn

pytestmark = pytest.mark.parametrize("api", APIS)
TEXT = "One two three four"


def assert_partial(captured, cause):
    (span,) = captured.spans
    assert (span.output, span.status, span.partial, span.finish_reason) == ("One two", "error", True, None)
    assert (span.output_tokens, span.attributes["error.type"]) == (None, cause)
    assert "cut stream" in captured.trace.gaps


def read_two_words(stream):
    assert next(word for event in stream if (word := word_in(event)) == " two") == " two"


@pytest.mark.parametrize("fault", ["cut", "end", "error"])
def test_a_stream_that_the_server_breaks(provider, api, fault):
    provider.add(Turn(TEXT, fault=fault))
    words = []
    with spanlab.capture() as captured, suppress(Exception):
        for event in resource(provider, api).create(**arguments(api, stream=True)):
            words.append(word_in(event) or "")
    assert "".join(words) == "One two"
    reported = "server_error" if api == "responses" else "api_error"
    cut = "APIConnectionError" if api == "messages" else "RemoteProtocolError"
    assert_partial(captured, {"cut": cut, "end": "incomplete_stream", "error": reported}[fault])


def test_a_stream_that_is_closed_early_ends_at_once(provider, api):
    provider.add(Turn(TEXT, fault="hang"))
    with spanlab.capture() as captured:
        with resource(provider, api).create(**arguments(api, stream=True)) as stream:
            read_two_words(stream)
        assert_partial(captured, "abandoned")
        del stream
        gc.collect()
    assert_partial(captured, "abandoned")
    assert provider.requests[0].client_left.wait(10)


def test_a_stream_that_is_dropped(provider, api):
    provider.add(Turn(TEXT, fault="hang"))
    with spanlab.capture() as captured:
        read_two_words(resource(provider, api).create(**arguments(api, stream=True)))
        gc.collect()
        assert_partial(captured, "abandoned")


def test_a_stream_that_is_never_read(provider, api):
    with spanlab.capture() as captured:
        resource(provider, api).create(**arguments(api, stream=True))
        gc.collect()
        assert [(span.output, span.status, span.partial) for span in captured.spans] == [(None, "error", True)]


def test_a_stream_still_open_when_a_capture_ends_is_in_it(provider, api):
    provider.add(Turn(TEXT, fault="hang"))
    with spanlab.capture() as captured:
        stream = resource(provider, api).create(**arguments(api, stream=True))
        read_two_words(stream)
    assert_partial(captured, "abandoned")
    stream.close()


@pytest.mark.parametrize("stream", [False, True])
async def test_a_cancelled_call(provider, api, stream):
    reached = asyncio.Event()
    loop = asyncio.get_running_loop()

    def hang(_request):
        if not stream:
            loop.call_soon_threadsafe(reached.set)
        return Turn(TEXT, fault="hang")

    async def ask():
        async for event in await resource(provider, api, asynchronous=True).create(**arguments(api, stream=stream)):
            if word_in(event) == " two":
                reached.set()

    provider.add(hang)
    with spanlab.capture() as captured:
        task = asyncio.create_task(ask())
        await reached.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
    if stream:
        assert_partial(captured, "cancelled")
    assert [(span.status, span.attributes["error.type"]) for span in captured.spans] == [("error", "cancelled")]
