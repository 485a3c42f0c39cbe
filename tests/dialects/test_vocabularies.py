"""What each vocabulary documents and the recordings do not show."""

import json

import pytest

from spanlab.dialects import read_span
from spanlab.model import Event, LogRecord, Media, Message, RawSpan, Scope, Text, ToolCall, ToolDefinition, Usage


def read(attributes, name="span", logs=(), scope="", **fields):
    written = {key: json.dumps(value) if isinstance(value, dict) else value for key, value in attributes.items()}
    return read_span(RawSpan("a" * 32, "b" * 16, None, name, 0, 1, written, scope=Scope(scope), **fields), logs)


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def raised(kind, message):
    return (Event("exception", 0, {"exception.type": kind, "exception.message": message}),)


CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
RECORDS = [{"content": "likes tea"}]
STEPS = {
    "retrieval": (
        {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.retrieval.query.text": "q",
            "gen_ai.retrieval.documents": '[{"id": "d", "score": 0.5}]',
        },
        ("retrieval", "q", [{"id": "d", "score": 0.5}]),
    ),
    "a search of memory": (
        {"gen_ai.operation.name": "search_memory", "gen_ai.memory.query.text": "q", "gen_ai.memory.records": RECORDS},
        ("memory", "q", RECORDS),
    ),
    "a write to memory": (
        {"gen_ai.operation.name": "upsert_memory", "gen_ai.memory.records": json.dumps(RECORDS)},
        ("memory", RECORDS, None),
    ),
    "a new memory store": ({"gen_ai.operation.name": "create_memory_store"}, ("memory", None, None)),
    "planning": ({"gen_ai.operation.name": "plan"}, ("operation", None, None)),
    "a stored reply, fetched again": (
        {**CHAT, "gen_ai.operation.name": "fetch_response", "gen_ai.output.messages": said("assistant", "a")},
        ("other", None, None),
    ),
    "reranker": (
        {
            "openinference.span.kind": "RERANKER",
            "reranker.query": "q",
            "reranker.output_documents.10.document.content": "b",
            "reranker.output_documents.2.document.content": "a",
        },
        ("retrieval", "q", [{"content": "a"}, {"content": "b"}]),
    ),
    "guardrail": (
        {"openinference.span.kind": "GUARDRAIL", "input.value": "hi", "output.value": "true"},
        ("operation", "hi", True),
    ),
    "a tool's one string": (
        {"openinference.span.kind": "TOOL", "input.value": "Oslo", "output.value": "1.10"},
        ("tool", {"input": "Oslo"}, "1.10"),
    ),
    "a repr with a backslash": (
        {"openinference.span.kind": "TOOL", "input.value": repr({"find": "\\d\n"})},
        ("tool", {"find": "\\d\n"}, None),
    ),
    "text that only resembles a repr": (
        {"openinference.span.kind": "TOOL", "input.value": r"'\d+'"},
        ("tool", {"input": r"'\d+'"}, None),
    ),
    "a tool's repr": ({"openinference.span.kind": "TOOL", "input.value": "{'n': 1}"}, ("tool", {"n": 1}, None)),
    "hidden values": (
        {"openinference.span.kind": "TOOL", "input.value": "__REDACTED__", "output.value": "__REDACTED__"},
        ("tool", None, None),
    ),
    "traceloop decorator": (
        {
            "traceloop.span.kind": "tool",
            "traceloop.entity.input": {"args": [], "kwargs": {"n": 1}},
            "traceloop.entity.output": '"ok"',
        },
        ("tool", {"n": 1}, "ok"),
    ),
    "mlflow memory": ({"mlflow.spanType": '"MEMORY"', "mlflow.spanInputs": {"k": 1}}, ("memory", {"k": 1}, None)),
    "an object as the one argument": (
        {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": {"order": {"id": 7}}},
        ("tool", {"order": {"id": 7}}, None),
    ),
    "our own text that looks like a number": (
        {"spanlab.kind": "tool", "gen_ai.tool.call.arguments": {}, "gen_ai.tool.call.result": '"42"'},
        ("tool", {}, "42"),
    ),
    "a pending Logfire span": ({**CHAT, "logfire.span_type": "pending_span"}, ("other", None, None)),
    "any other span": ({"http.method": "GET", "gen_ai.conversation.id": "c"}, ("other", None, None)),
    "no operation": (
        {"gen_ai.system": "openai", "gen_ai.request.model": "m", "gen_ai.prompt": "q", "gen_ai.completion": "a"},
        ("llm", "q", "a"),
    ),
    "a plain completion": (
        {"openinference.span.kind": "LLM", "llm.prompts.0.prompt.text": "q", "llm.choices.0.completion.text": "a"},
        ("llm", "q", "a"),
    ),
    "a Langfuse generation written by hand": (
        {
            "langfuse.observation.type": "generation",
            "langfuse.observation.input": "q",
            "langfuse.observation.output": "a",
        },
        ("llm", "q", "a"),
    ),
    "a reply body with its content removed": (
        {"mlflow.spanType": '"LLM"', "mlflow.spanOutputs": {"model": "m", "usage": {}, "choices": []}},
        ("llm", None, None),
    ),
    "the Agents SDK's streamed chat completion": (
        {
            "openinference.span.kind": "LLM",
            "output.value": json.dumps([{"object": "response", "output": [{"role": "assistant", "content": "a"}]}]),
        },
        ("llm", None, "a"),
    ),
    "messages cut by a length limit": ({**CHAT, "gen_ai.input.messages": said("user", "q")[:20]}, ("llm", None, None)),
}


@pytest.mark.parametrize(("attributes", "expected"), STEPS.values(), ids=STEPS)
def test_kind_input_and_output(attributes, expected):
    span = read(attributes)
    assert (span.kind, span.input, span.output) == expected
    assert span.content_captured == (expected[1:] != (None, None))


@pytest.mark.parametrize(
    "attributes",
    [
        {"spanlab.tags": ["a", "b"], "gen_ai.conversation.id": "7"},
        {"openinference.span.kind": "CHAIN", "tag.tags": ["a", "b"], "session.id": "7"},
        {"openinference.span.kind": "CHAIN", "tag.tags": '["a", "b"]', "metadata": {"thread_id": 7}},
        {"langfuse.observation.type": "span", "langfuse.trace.tags": ["a", "b"], "session.id": "7"},
        {"logfire.span_type": "span", "logfire.tags": ["LLM", "b"], "spanlab.tags": ["a"], "session.id": "7"},
        {
            "ai.operationId": "ai.toolCall",
            "ai.telemetry.metadata.tags": ["a", "b"],
            "ai.telemetry.metadata.sessionId": "7",
        },
        {"openinference.span.kind": "LLM", "tag.tags": ["b"], "spanlab.tags": ["a"], "session.id": "7"},
    ],
)
def test_tags_and_conversation(attributes):
    span = read(attributes)
    assert (span.tags, span.conversation) == (("a", "b"), "7")


@pytest.mark.parametrize(
    ("attributes", "usage"),
    [
        ({"gen_ai.usage.input_tokens": "12", "gen_ai.usage.output_tokens": 5.0}, Usage(12, 5)),
        ({"gen_ai.usage.input_tokens": -1, "gen_ai.usage.output_tokens": 2**40}, Usage()),
        ({"gen_ai.usage.input_tokens": True}, Usage()),
        ({"gen_ai.usage.input_tokens": 9, "gen_ai.usage.cache_write.input_tokens": 4}, Usage(9, None, None, 4)),
        ({"gen_ai.usage.input_tokens": 9, "gen_ai.usage.cache_creation.input_tokens": 4}, Usage(9, None, None, 4)),
        ({"gen_ai.usage.prompt_tokens": 3, "gen_ai.usage.cache_read_input_tokens": 900}, Usage(903, None, 900)),
        (
            {
                "langfuse.observation.type": "generation",
                "langfuse.observation.usage_details": {"input": 10, "input_cache_read": 5, "output": 2, "total": 17},
            },
            Usage(15, 2, 5),
        ),
    ],
)
def test_usage(attributes, usage):
    assert read(CHAT | attributes).usage == usage


def test_parameters_and_tools_have_the_names_of_a_request():
    schema = {"title": "Verdict", "type": "object"}
    span = read(
        CHAT
        | {"gen_ai.request.temperature": 0.0, "gen_ai.request.stop_sequences": ["\n"], "gen_ai.request.seed": 0}
        | {"gen_ai.request.structured_output_schema": schema, "server.address": "https://api.groq.com/openai/v1"}
        | {"llm.request.functions.0.name": "f", "llm.request.functions.0.parameters": {"type": "object"}}
    )
    assert span.prompt.parameters == {
        "temperature": 0.0,
        "seed": 0,
        "stop": ["\n"],
        "response_format": {"type": "json_schema", "json_schema": {"name": "Verdict", "schema": schema}},
    }
    assert (span.prompt.tools, span.endpoint) == ((ToolDefinition("f", None, {"type": "object"}),), "api.groq.com")


def test_a_handoff_is_a_step_but_no_tool():
    scope = "openinference.instrumentation.openai_agents"
    assert read({"openinference.span.kind": "TOOL"}, "handoff to billing", scope=scope).kind == "operation"


def test_a_crew_with_no_name_is_the_same_step_in_every_run():
    name, scope = "Crew_34fb1dfb-2c81-4f5a-a0a5-2c0ffee0ffee.kickoff", "openinference.instrumentation.crewai"
    assert read({"openinference.span.kind": "CHAIN"}, name, scope=scope).step == "Crew"


def test_several_choices_give_the_first():
    choices = [{"role": "assistant", "parts": [{"type": "tool_call", "name": name, "arguments": {}}]} for name in "ab"]
    span = read(CHAT | {"gen_ai.request.choice.count": 2, "gen_ai.output.messages": json.dumps(choices)})
    assert span.tool_calls == (ToolCall(None, "a", {}),)


def test_an_exception_may_be_a_log_record():
    about = {"exception.type": "openai.RateLimitError", "exception.message": "slow down"}
    log = LogRecord("a" * 32, "b" * 16, 1, "gen_ai.client.operation.exception", attributes=about)
    assert read(CHAT | {"error.type": "429"}, logs=[log], status=2).error == "RateLimitError: slow down"
    assert read(CHAT, logs=[log]).error is None


def test_a_blob_in_a_structured_message_is_bytes():
    blob = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": b"\x89PNG"}
    span = read(CHAT | {"gen_ai.input.messages": [{"role": "user", "parts": [blob]}]})
    assert span.messages == (Message("user", (Media("image", "image/png", data="iVBORw=="),)),)


def test_log_records_are_read_in_order_of_time():
    def log(time_ns, name, body):
        return LogRecord("a" * 32, "b" * 16, time_ns, attributes={"event.name": name}, body=body)

    gemini = {"content": {"role": "model", "parts": [{"text": "hm", "thought": True}, {"text": "a"}]}}
    logs = [log(3, "gen_ai.choice", gemini), *(log(n, "gen_ai.user.message", {"content": f"q{n}"}) for n in (2, 1))]
    span = read(CHAT, logs=logs)
    assert span.messages == (Message("user", (Text("q1"),)), Message("user", (Text("q2"),)))
    assert (span.input, span.output) == ("q2", "a")


@pytest.mark.parametrize(
    ("attributes", "fields", "expected"),
    [
        ({}, {"status": 2}, ("error", None)),
        ({"error.type": "timeout"}, {}, ("timeout", None)),
        ({}, {"events": raised("KeyError", "handled")}, (None, None)),
        ({}, {"status": 2, "events": raised("a.KeyError", "k")}, ("KeyError: k", None)),
        ({}, {"status": 2, "events": raised("langgraph.errors.ParentCommand", "Command()")}, (None, None)),
        (
            {},
            {"status": 2, "events": raised("pydantic_ai.exceptions.ApprovalRequired", "")},
            (None, "ApprovalRequired"),
        ),
        ({"spanlab.interrupt": "GraphInterrupt: (Interrupt(value={'ask': 1}, id='x'),)"}, {}, (None, '{"ask": 1}')),
        ({"langfuse.observation.type": "span", "langfuse.observation.level": "ERROR"}, {}, ("error", None)),
    ],
)
def test_errors_and_pauses(attributes, fields, expected):
    span = read(attributes, **fields)
    assert (span.error, span.interrupt) == expected


@pytest.mark.parametrize(
    ("attributes", "fields"),
    [({"spanlab.partial": True}, {}), ({}, {"status": 2}), ({"gen_ai.is_streaming": True}, {"name": "openai.chat"})],
)
def test_a_cut_stream_is_an_error_that_keeps_what_arrived(attributes, fields):
    span = read(CHAT | attributes | {"gen_ai.output.messages": said("assistant", "It ra")}, **fields)
    assert (span.status, span.output, span.gaps) == ("error", "It ra", ("cut stream", "unknown usage"))
