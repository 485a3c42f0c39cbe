import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanlab.model import Message, Reasoning, Text, ToolCall, Usage
from spanlab.wire import (
    Failure,
    Reply,
    answer_with,
    outcome_attributes,
    read_outcome,
    read_reply,
    read_request,
    read_stream,
    request_attributes,
    write_request,
)
from tests.support import provider_bodies
from tests.support.provider import Turn

APIS = ["chat", "responses", "messages"]
REQUEST = {"model": "m", "stream": True, "stream_options": {"include_usage": True}}
TURN = Turn("It rains in Bø ☔", [("weather", {"city": "Bø"}), ("time", {})], "Look it up.", cache_read_tokens=4)


def encoded(events, newline="\n"):
    data = (
        event if isinstance(event, str) else json.dumps(event, ensure_ascii=False, separators=(",", ":"))
        for event in events
    )
    return "".join(f"data: {text}{newline}{newline}" for text in data).encode()


def stream_of(api, newline="\n"):
    return encoded((event for _, event in provider_bodies.events(api, TURN, REQUEST, 1)), newline)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("api", APIS)
def test_a_stream_says_what_the_unstreamed_reply_says(api, newline):
    whole = read_reply(provider_bodies.whole(api, TURN, REQUEST, 1))
    assert whole.message.text == TURN.text
    assert read_stream(api, b"\xef\xbb\xbf: keep-alive\n\n" + stream_of(api, newline)) == (whole, True)


@pytest.mark.parametrize("api", APIS)
def test_a_stream_cut_at_any_byte_gives_the_start_of_the_text_and_no_output_count(api):
    stream = stream_of(api)
    texts = set()
    for length in range(0, stream.index(b"weather"), 7):
        reply, whole = read_stream(api, stream[:length])
        assert (whole, reply.usage.output_tokens) == (False, None)
        texts.add((reply.message and reply.message.text) or "")
    assert texts == {"", "It", "It rains", "It rains in", "It rains in Bø", TURN.text}


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0, 0, 1]), st.sampled_from(["content"] * 4 + ["reasoning"]), st.text('a"\\}\né'))
    )
)
def test_events_that_are_joined_before_parsing_keep_each_choices_text(pieces):
    choices = [
        {"index": n, "delta": {name: text}, "logprobs": None, "finish_reason": None} for n, name, text in pieces * 3
    ]
    reply, _ = read_stream(
        "chat", encoded({"choices": [choice], "obfuscation": "x" * n} for n, choice in enumerate(choices))
    )
    said = {
        n: "".join(text for m, name, text in pieces * 3 if (m, name) == (n, "content")) for n, _, _ in sorted(pieces)
    }
    assert [message.text or "" for message in reply.messages] == list(said.values())


def test_an_event_may_span_several_data_lines():
    stream = b'data:{"choices": [{"delta":\ndata: {"content": "Hi"}}]}\n\ndata: [DONE]\n\n'
    assert read_stream("chat", stream) == (Reply((Message("assistant", (Text("Hi"),)),)), True)


def test_calls_that_a_server_numbers_alike_are_told_apart_by_id():
    pieces = [
        {"index": 0, "id": "a", "function": {"name": "f", "arguments": '{"n"'}},
        {"index": 0, "function": {"arguments": ": 1}"}},
        {"index": 0, "id": "b", "function": {"name": "f", "arguments": '{"n": 2}'}},
    ]
    reply, _ = read_stream("chat", encoded({"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces))
    assert reply.message.tool_calls == (ToolCall("a", "f", {"n": 1}), ToolCall("b", "f", {"n": 2}))


@pytest.mark.parametrize("api", APIS)
def test_a_written_stream_reads_back(api):
    message = Message("assistant", (Reasoning("Hm."), Text("Rain."), ToolCall("a", "weather", {"city": "Oslo"})))
    reply = Reply((message,), usage=Usage(20, 5, 8, 2, 3), model="m-1", id="r")
    read, whole = read_stream(api, b"".join(answer_with(api, read_request(REQUEST), reply).chunks))
    assert (read.message, read.usage, read.model, read.id, whole) == (message, reply.usage, "m-1", "r", True)
    read, whole = read_stream(api, b"".join(answer_with(api, read_request(REQUEST), reply, cut=True).chunks))
    assert (read.message, whole) == (message, False)


@pytest.mark.parametrize(
    ("status", "body", "failure"),
    [
        (
            200,
            b"<html>\n Sign in </html>",
            Failure("unreadable_reply", "The reply is not a model's: '<html> Sign in </html>'"),
        ),
        (502, b"<h1>Bad Gateway</h1>", Failure("502", "HTTP 502: <h1>Bad Gateway</h1>")),
        (503, b"", Failure("503", "HTTP 503")),
        (200, b'\n\n{"error": {"code": 402, "message": "No credit"}}', Failure("402", "No credit")),
        (200, b'{"status": "up"}', Failure("unreadable_reply", 'The reply is not a model\'s: \'{"status": "up"}\'')),
        (
            429,
            b'{"error": {"code": 429, "message": "Provider returned error", "metadata": {"raw": "Slow down"}}}',
            Failure("429", "HTTP 429: Provider returned error: Slow down"),
        ),
        (404, b'{"error": "model not found"}', Failure("404", "HTTP 404: model not found")),
    ],
)
def test_a_reply_that_is_no_answer_is_a_failure(status, body, failure):
    outcome = read_outcome("chat", status, body)
    assert (outcome.failure, outcome.partial) == (failure, False)


def test_blank_lines_that_keep_the_connection_open_are_not_a_stream():
    body = provider_bodies.whole("chat", TURN, REQUEST, 1)
    outcome = read_outcome("chat", 200, b"\n         \n" * 50 + json.dumps(body).encode())
    assert (outcome.reply, outcome.failure) == (read_reply(body), None)


@pytest.mark.parametrize(("error", "kind"), [({"code": 502, "message": "Gone"}, "502"), (None, "provider_error")])
def test_a_choice_that_ends_in_an_error_fails_the_call(error, kind):
    choice = {"delta": {"content": "It"}, "finish_reason": "error", "error": error}
    streamed = read_outcome("chat", 200, encoded([{"choices": [choice]}, "[DONE]"]))
    whole = read_outcome("chat", 200, json.dumps({"choices": [{"message": {"content": "A"}}, choice]}).encode())
    assert (streamed.failure.type, streamed.partial, streamed.reply.message.text) == (kind, True, "It")
    assert whole.failure == streamed.failure


def test_a_spoken_reply_keeps_its_transcript_and_its_usage():
    spoken = [{"choices": [{"delta": {"audio": {"transcript": word, "data": "QUJD"}}}]} for word in ("It", " rains")]
    usage = {"choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}}
    reply, _ = read_stream("chat", encoded([*spoken, usage, *[{"choices": [], "moderation": {}}] * 3, "[DONE]"]))
    assert (reply.message.text, reply.usage) == ("It rains", Usage(3, 2))


def test_anthropics_own_blocks_stream_as_they_come_unstreamed():
    def block(index, start, *deltas, **stop):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index, **stop}

    summary = {"type": "compaction", "content": "So far.", "encrypted_content": "QUJD"}
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "rain"}}
    fallback = {"type": "fallback", "from": {"model": "first"}, "to": {"model": "second"}}
    spent = [{"type": "compaction", "input_tokens": 1000, "output_tokens": 50}, {"type": "message", "input_tokens": 9}]
    usage = {"input_tokens": 9, "output_tokens": 4, "iterations": spent}
    events = [
        {"type": "message_start", "message": {"model": "first", "role": "assistant", "content": []}},
        *block(0, {"type": "compaction", "content": None}, summary | {"type": "compaction_delta"}),
        *block(1, search | {"input": {}}, {"partial_json": '{"query":'}, {"partial_json": ' "rain"}'}),
        *block(2, {"type": "tool_use", "id": "a", "name": "pay"}, {"partial_json": '{"to":'}, incomplete=True),
        *block(2, fallback),
        *block(3, {"type": "tool_use", "id": "b", "name": "pay"}, incomplete=True),
        {"type": "message_delta", "delta": {"stop_reason": "max_tokens"}, "usage": usage},
    ]
    whole = {"model": "second", "content": [summary, search, fallback], "stop_reason": "max_tokens", "usage": usage}
    assert read_stream("messages", encoded(events)) == (read_reply(whole), True)
    assert read_reply(whole).usage == Usage(1009, 54)


@pytest.mark.parametrize(
    ("api", "reason"),
    [("messages", "schema_enforcement_failed"), ("messages", "server_timeout"), ("responses", "max_messages")],
)
def test_a_reply_that_stopped_early_is_not_written_as_finished(api, reason):
    reply = Reply((Message("assistant", (ToolCall("a", "pay", {}),)),), (reason,))
    assert read_stream(api, b"".join(answer_with(api, read_request(REQUEST), reply).chunks))[0].finish_reason == reason


def test_a_call_of_a_custom_tool_is_written_as_one():
    call = {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT 1"}
    result = {"type": "custom_tool_call_output", "call_id": "a", "output": "1"}
    in_chat = {"id": "a", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    reply = read_reply({"output": [call]})

    body = {"model": "m", "input": [call, result], "tools": [{"type": "custom", "name": "sql"}]}
    assert write_request("responses", "m", read_request(body).prompt) == body
    (item,) = json.loads(answer_with("responses", read_request(body), reply).chunks[0])["output"]
    assert item.items() >= call.items()
    asked = read_request({"tools": [{"type": "custom", "custom": {"name": "sql"}}]})
    assert json.loads(answer_with("chat", asked, reply).chunks[0])["choices"][0]["message"]["tool_calls"] == [in_chat]


WORDS = st.sampled_from(
    [
        "type",
        "role",
        "content",
        "parts",
        "choices",
        "message",
        "delta",
        "index",
        "tool_calls",
        "function",
        "arguments",
        "name",
        "id",
        "output",
        "input",
        "usage",
        "text",
        "error",
        "response",
        "item",
        "source",
        "messages",
        "tools",
        "system",
        "status",
        "content_block",
        "output_index",
        "stop",
        "refusal",
        "assistant",
        "tool",
        "user",
        "image",
        "tool_result",
        "tool_use",
        "reasoning",
        "function_call",
        "blob",
        "image_url",
        "input_audio",
        "file",
        "content_block_delta",
        "content_block_start",
        "message_start",
        "message_delta",
        "response.completed",
        "completed",
        "response.output_text.delta",
        "response.output_item.added",
    ]
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=12,
)


def places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, (dict, list)):
            yield from places(item)


@settings(max_examples=300)
@given(st.sampled_from(APIS), st.lists(st.tuples(st.integers(0, 10_000), ANY_JSON), min_size=1, max_size=4))
def test_real_bodies_with_any_json_put_in_them_are_read_without_raising(api, changes):
    whole = provider_bodies.whole(api, TURN, REQUEST, 1)
    prompt = read_request({"messages": [{"role": "user", "content": "Hi"}]}).prompt
    request = write_request(api, "m", prompt) | {"messages": whole.get("output") or [whole], "stop": ["x"]}
    events = [event for _, event in provider_bodies.events(api, TURN, REQUEST, 1)]
    for value in json.loads(json.dumps([whole, request, events, events[:-1]])):
        for position, replacement in changes:
            found = list(places(value))
            holder, key = found[position % len(found)]
            holder[key] = json.loads(json.dumps(replacement))
        body = encoded(value) if isinstance(value, list) else json.dumps(value).encode()
        written = outcome_attributes(read_outcome(api, 200, body)) | request_attributes(read_request(value))
        assert all(isinstance(item, (str, int, float, tuple)) for item in written.values())
