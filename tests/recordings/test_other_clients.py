"""A model call that a recording cannot answer is not sent, whichever HTTP library makes it."""

import asyncio
import json
import urllib.request

import httpx
import httpx2
import pytest
import requests

import spanlab
from spanlab import Divergence
from tests.support.provider import Provider, Turn

ASKING = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


def with_async_httpx(url, body):
    async def post():
        async with httpx.AsyncClient() as client:
            await client.post(url, json=body)

    asyncio.run(post())


SENDERS = {
    "httpx": lambda url, body: httpx.post(url, json=body),
    "async httpx": with_async_httpx,
    "httpx2": lambda url, body: httpx2.post(url, json=body),
    "requests": lambda url, body: requests.post(url, json=body),
    "urllib": lambda url, body: urllib.request.urlopen(url, json.dumps(body).encode()).close(),
}


@pytest.fixture
def provider():
    with Provider(default=Turn(body=b"{}")) as provider:
        yield provider


@spanlab.tool
def greet():
    return "Hello"


@pytest.fixture
def trace():
    with spanlab.capture() as captured:
        greet()
    return captured.trace


@pytest.mark.parametrize("sender", SENDERS)
def test_it_is_stopped_in_the_block_and_only_there(provider, trace, sender):
    send, url = SENDERS[sender], f"{provider.url}/messages?beta=true"
    with pytest.raises(Divergence, match="called /v1/messages, which was not sent"), spanlab.recorded(trace):
        send(url, ASKING)
    assert provider.requests == []

    with spanlab.recorded(trace):
        send(url, {"to": "ada", "text": greet()})
    with spanlab.recorded(trace, models="live"):
        send(url, ASKING | {"user": greet()})
    send(url, ASKING)
    assert len(provider.requests) == 3


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1beta/models/gemini-2.5-flash:streamGenerateContent?alt=sse", {}),
        ("/model/us.amazon.nova-pro-v1%3A0/converse", {}),
        ("/openai/deployments/ours/chat/completions", {}),
        ("/api/chat", ASKING),
    ],
)
def test_other_providers_paths(provider, trace, path, body):
    with pytest.raises(Divergence, match="was not sent"), spanlab.recorded(trace):
        httpx.post(provider.root + path, json=body)
    assert provider.requests == []
