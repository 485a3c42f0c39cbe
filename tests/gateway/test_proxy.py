import asyncio
import gzip
import json
import socket
from itertools import product
from pathlib import Path

import anthropic
import httpx2
import openai
import pytest

import spanlab
from spanlab.gateway.upstream import Upstream
from tests.support.gateway import Gateway, stored_spans, through
from tests.support.model_calls import APIS, QUESTION, arguments, resource, word_in
from tests.support.provider import Provider, Turn
from tests.support.tracing import run_program

TURN = Turn("It rains in Bø ☔", reasoning="Hm.", cache_read_tokens=4, headers={"x-request-id": "req_7"})
CALLS = list(product(APIS, [False, True]))


def test_bodies_and_headers_pass_unchanged_and_spans_are_those_of_wrap(provider, gateway):
    provider.default = TURN
    for api, stream in CALLS:
        with through(gateway, provider, api).with_streaming_response.create(**arguments(api, stream=stream)) as raw:
            assert b"".join(raw.iter_bytes()) == provider.requests[-1].sent
            assert raw.http_response.request.content == provider.requests[-1].body
            assert (raw.headers["x-request-id"], len(raw.headers.get_list("date"))) == ("req_7", 1)
            sent = dict(raw.http_response.request.headers)
        changed = {
            name
            for name in sent | provider.requests[-1].headers
            if sent.get(name) != provider.requests[-1].headers.get(name)
        }
        assert changed <= {"host", "connection", "accept-encoding"}
    provider.openai(base_url=gateway.url).embeddings.create(model="text-embedding-3-small", input="a")
    with spanlab.capture() as captured:
        for api, stream in CALLS:
            list(resource(provider, api).create(**arguments(api, stream=stream)))
        provider.openai().embeddings.create(model="text-embedding-3-small", input="a")

    def facts(span):
        varying = ("gen_ai.response.id", "gen_ai.response.time_to_first_chunk")
        said = {name: name in varying or value for name, value in span.attributes.items()}
        said.pop("gen_ai.conversation.id", None)
        return span.name, span.kind, span.raw.kind, span.parent_id, span.cost_usd, json.loads(json.dumps(said))

    assert list(map(facts, stored_spans(7))) == list(map(facts, captured.spans))
    assert gateway.stop() == 0
    assert gateway.messages.endswith("Recorded 7 model calls.\n")


def test_errors_redirects_compression_and_other_paths_pass_through(provider, gateway):
    provider.add(
        Turn(status=429, error="Slow down.", headers={"retry-after": "7", "set-cookie": "a=b"}),
        Turn(status=307, body=b"", headers={"location": "/v1/elsewhere"}),
        Turn("Squeezed.", gzip=True),
    )
    url = f"{gateway.url}/chat/completions"
    refused = httpx2.post(url, json=arguments("chat"))
    assert (refused.status_code, refused.headers["retry-after"], refused.content) == (
        429,
        "7",
        provider.requests[0].sent,
    )
    assert httpx2.post(url, json=arguments("chat")).headers["location"] == "/v1/elsewhere"
    squeezed = httpx2.post(url, json=arguments("chat"), headers={"accept-encoding": "br, gzip"})
    assert (squeezed.headers["content-encoding"], squeezed.content) == ("gzip", provider.requests[2].sent)
    provider.add(Turn(body=b'{"choices": []}'))
    httpx2.post(
        url, content=gzip.compress(json.dumps(arguments("chat")).encode()), headers={"content-encoding": "gzip"}
    )

    assert httpx2.get(f"{gateway.url}/models?after=a%2Fb").json()["data"][0]["id"] == "gpt-5-mini"
    assert httpx2.put(f"{gateway.root}/files/a%20b", content=iter([b"one", b"two"])).status_code == 404
    assert [(r.method, r.path, r.body) for r in provider.requests[4:]] == [
        ("GET", "/v1/models?after=a%2Fb", b""),
        ("PUT", "/files/a%20b", b"onetwo"),
    ]
    assert provider.requests[2].headers["accept-encoding"] == "gzip"
    assert not any("cookie" in request.headers for request in provider.requests)
    gateway.stop()
    assert [(span.input, span.output, span.error) for span in stored_spans(4)] == [
        (QUESTION, None, "HTTP 429: Slow down."),
        (QUESTION, None, "HTTP 307"),
        (QUESTION, "Squeezed.", None),
        (QUESTION, None, None),
    ]


def test_chunks_arrive_as_they_are_sent_and_a_client_that_leaves_cancels_the_call(provider, gateway):
    provider.default = Turn("One two three", fault="hang")
    for api in APIS:
        with through(gateway, provider, api).create(**arguments(api, stream=True)) as stream:
            assert next(event for event in stream if word_in(event) == " two")
        assert provider.requests[-1].client_left.wait(20)
    with pytest.raises(openai.APITimeoutError):
        through(gateway, provider, "chat", timeout=0.5).create(**arguments("chat"))
    spans = stored_spans(4)
    assert [(span.output, span.partial) for span in spans] == [("One two", True)] * 3 + [(None, False)]
    assert {span.attributes["error.type"] for span in spans} == {"cancelled"}
    assert all(request.client_left.wait(20) for request in provider.requests)


def test_a_cut_stream_is_cut_for_the_client_and_a_dead_upstream_gives_502(provider, gateway):
    provider.add(Turn("One two three", fault="cut"))
    with pytest.raises(openai.APIConnectionError):
        list(through(gateway, provider, "chat").create(**arguments("chat", stream=True)))
    calls = {api: through(gateway, provider, api) for api in ("chat", "messages")}
    provider._clients.clear()
    provider.stop()
    with pytest.raises(openai.InternalServerError) as by_openai:
        calls["chat"].create(**arguments("chat"))
    with pytest.raises(anthropic.InternalServerError) as by_anthropic:
        calls["messages"].create(**arguments("messages"))
    assert (by_openai.value.status_code, by_openai.value.type) == (502, "api_error")
    assert (by_anthropic.value.body["type"], by_anthropic.value.body["error"]["type"]) == ("error", "api_error")
    cut, *dead = stored_spans(3)
    assert (cut.output, cut.partial) == ("One two", True)
    assert [f"got no answer from 127.0.0.1:{provider.port}" in span.error for span in dead] == [True, True]
    assert gateway.stop() == 0
    assert len(gateway.messages.splitlines()) == 3


def test_our_headers_are_read_and_stripped_and_a_key_is_never_kept(project, provider, gateway):
    key, trace_id, parent_id = "an-odd-looking-key", "ab" * 16, "cd" * 8
    headers = {"X-Spanlab-Tags": "billing, b%C3%B8", "X-Spanlab-Conversation": "c-17"}
    headers["traceparent"] = f"00-{trace_id}-{parent_id}-01"
    provider.add(Turn(status=401, error=f"Unknown key {key}"))
    with pytest.raises(openai.AuthenticationError, match=key):
        through(gateway, provider, "chat", api_key=key).create(
            **arguments("chat"), extra_headers=headers, extra_query={"key": key}
        )
    httpx2.post(f"{gateway.url}/responses", json=arguments("responses"), headers={"traceparent": "nonsense"})
    gateway.stop()
    first, second = stored_spans(2)
    assert (first.tags, first.conversation, first.trace_id, first.parent_id) == (
        ("billing", "bø"),
        "c-17",
        trace_id,
        parent_id,
    )
    assert (second.tags, second.parent_id) == ((), None)
    assert [request.headers.get("authorization") for request in provider.requests] == [f"Bearer {key}", None]
    assert not [name for name in provider.requests[0].headers if "spanlab" in name]
    assert key not in gateway.messages + repr(first.raw)
    assert not any(key.encode() in file.read_bytes() for file in (project / ".spanlab").iterdir())


def test_only_local_programs_reach_only_the_upstream(provider, gateway):
    url = f"{gateway.url}/chat/completions"
    for headers in ({"host": "example.com"}, {"origin": "https://example.com"}, {"origin": "null"}):
        assert 400 <= httpx2.post(url, json=arguments("chat"), headers=headers).status_code < 500
    assert provider.requests == []
    place = httpx2.URL(gateway.root)
    with Provider() as other:
        for target in (
            f"{other.url}/models",
            f"//127.0.0.1:{other.port}/v1/models",
            f"@127.0.0.1:{other.port}/v1/models",
        ):
            with socket.create_connection((place.host, place.port)) as connection:
                connection.sendall(f"GET {target} HTTP/1.1\r\nHost: {place.netloc.decode()}\r\n\r\n".encode())
                assert connection.recv(100).startswith((b"HTTP/1.1 200", b"HTTP/1.1 400"))
        assert other.requests == []
    with socket.create_connection((place.host, place.port)) as connection:
        connection.sendall(
            b"POST /v1/messages HTTP/1.1\r\nHost: %b\r\nContent-Length: 999999999\r\n\r\n" % place.netloc
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_the_gateways_own_token_is_required_and_goes_no_further(provider):
    with Gateway("--upstream", provider.url, "--token", "hush") as gateway:
        tries = [{}, {"authorization": "Bearer hush"}, {"authorization": "Bearer key", "x-spanlab-token": "hush"}]
        assert [httpx2.get(f"{gateway.url}/models", headers=headers).status_code for headers in tries] == [
            401,
            200,
            200,
        ]
        with pytest.raises(openai.AuthenticationError) as refused:
            through(gateway, provider, "chat").create(**arguments("chat"))
    assert refused.value.body["message"].startswith("A token is required")
    assert [request.headers.get("authorization") for request in provider.requests] == [None, "Bearer key"]
    assert "hush" not in repr(provider.requests)


def test_a_failing_store_never_fails_a_call_and_loses_nothing_if_it_recovers(project, provider):
    (project / "blocked").write_text("a file where the folder should be")
    with Gateway("--upstream", provider.url, "--store", project / "blocked" / "spans.db") as gateway:
        assert through(gateway, provider, "responses").create(**arguments("responses")).output_text == provider.default
        assert "not being stored" in gateway.process.stderr.readline()
        (project / "blocked").unlink()
        assert gateway.stop() == 0
    with spanlab.open_store(project / "blocked" / "spans.db") as store:
        assert [span.output for span in store.spans()] == [provider.default]


def test_calls_that_could_not_be_stored_are_counted_at_exit(project, provider):
    (project / "blocked").write_text("a file where the folder should be")
    with Gateway("--upstream", provider.url, "--store", project / "blocked" / "spans.db") as gateway:
        through(gateway, provider, "chat").create(**arguments("chat"))
        assert gateway.stop() == 1
    assert gateway.messages.endswith("Error: 1 of 1 model calls could not be recorded.\n")


async def test_concurrent_streams_keep_their_own_text(provider, gateway):
    provider.default = lambda request: Turn(f"Reply to {request.json['input']}", gap=0.01)
    async with httpx2.AsyncClient(timeout=60) as client:
        bodies = [{"model": "m", "input": str(n), "stream": True} for n in range(40)]
        await asyncio.gather(*(client.post(f"{gateway.url}/responses", json=body) for body in bodies))
    gateway.stop()
    assert {span.input: span.output for span in stored_spans(40)} == {str(n): f"Reply to {n}" for n in range(40)}


@pytest.mark.parametrize(
    ("upstream", "path", "anthropic_client", "url"),
    [
        ("OpenRouter", "/v1/chat/completions", False, "https://openrouter.ai/api/v1/chat/completions"),
        ("openrouter", "/v1/messages", True, "https://openrouter.ai/api/v1/messages"),
        ("openai", "/chat/completions", False, "https://api.openai.com/v1/chat/completions"),
        ("anthropic", "/v1/messages?beta=true", True, "https://api.anthropic.com/v1/messages?beta=true"),
        ("https://api.anthropic.com", "/v1/messages", True, "https://api.anthropic.com/v1/messages"),
        ("https://api.anthropic.com/", "/v1/v1/messages", True, "https://api.anthropic.com/v1/messages"),
        ("https://example.com/v1beta/openai/", "/v1/embeddings", False, "https://example.com/v1beta/openai/embeddings"),
    ],
)
def test_where_a_path_goes(upstream, path, anthropic_client, url):
    assert Upstream.of(upstream).url(path.encode(), model_call=True, anthropic=anthropic_client) == url


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--upstream", "opnai"], "--upstream must be openrouter, openai, anthropic, or a URL"),
        (["--upstream", "http://me:hush@127.0.0.1:1/v1"], "may not hold a user"),
        (["--upstream", "openai", "--replay", "a.jsonl"], "--replay has no upstream"),
        (["--ignore", "x"], "--ignore needs --replay"),
    ],
)
def test_bad_options_get_one_line(cli, options, message):
    result = cli("gateway", *options)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert message in result.stderr
    assert "hush" not in result.stderr


@pytest.mark.parametrize(("store", "spans"), [(None, 3), ("other.db", 1)])
def test_a_program_that_records_in_the_gateways_store_is_recorded_once(provider, gateway, store, spans):
    done = run_program(f"""
import openai, spanlab
spanlab.instrument({store!r})
with spanlab.trace("step"):
    for url in {gateway.url!r}, {provider.url!r}:
        openai.OpenAI(base_url=url, api_key="k").chat.completions.create(model="m", messages=[])
""")
    assert (done.stderr, gateway.stop()) == ("", 0)
    with spanlab.open_store() as found:
        assert [len(trace.spans) for trace in found.traces()] == [spans]
        assert list(Path(found.location).parent.glob(".gateway*")) == []
    assert [name for request in provider.requests for name in request.headers if "spanlab" in name] == []
