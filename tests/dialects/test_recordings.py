import json
from dataclasses import replace

import pytest

from spanlab.dialects import read_span
from spanlab.model import MODEL_CALLS, Media, ToolCall, ToolResult, as_text
from tests.support import corpus

CHECKED = [name for name in corpus.names() if not corpus.expected(name).get("advisory")]
FIELDS = "kind model response_model tool_name input_tokens output_tokens cache_read_tokens cache_write_tokens"


def facts_of(span):
    facts = {name: getattr(span, name) for name in (*FIELDS.split(), "reasoning_tokens")}
    facts |= {"error": span.error is not None, "tool_arguments": span.input, "tool_result": span.output}
    if span.kind == "llm":
        facts |= {
            "content_captured": span.content_captured,
            "last_user": span.input,
            "output_text": span.output,
            "system": span.system,
            "n_input_messages": len(span.messages),
            "tool_calls": [{"name": call.name, "arguments": call.arguments} for call in span.tool_calls],
        }
    return facts


@pytest.mark.parametrize("name", CHECKED)
def test_every_fact_and_total(name):
    expected, traces = corpus.expected(name), corpus.traces(name)
    spans = {span.span_id: span for trace in traces for span in trace.spans}
    for wanted in expected["spans"]:
        span = spans[wanted["span_id"]]
        got = facts_of(spans[span.duplicate_of or span.span_id])
        if "system" in wanted and wanted["system"] in as_text(got["system"]):
            got["system"] = wanted["system"]  # some frameworks add to it
        if wanted.get("output_is_json") and "output_text" in wanted:
            got["output_text"], wanted["output_text"] = (json.loads(each["output_text"]) for each in (got, wanted))
        keys = (got.keys() & wanted.keys()) - wanted.get("only_in", {}).keys()
        assert {key: got[key] for key in keys} == {key: wanted[key] for key in keys}, wanted["scenario"]
    written = expected.get("total_output_tokens_as_recorded", expected["total_output_tokens"])
    assert sum(len(trace.model_calls) for trace in traces) == expected["model_calls"]
    assert sum(trace.input_tokens or 0 for trace in traces) == expected["total_input_tokens"]
    assert sum(trace.output_tokens or 0 for trace in traces) in (written, expected["total_output_tokens"])
    others = [each if isinstance(each, str) else each["span_id"] for each in expected.get("other_spans", ())]
    assert [spans[each].name for each in others if spans[each].kind in (*MODEL_CALLS, "tool")] == []


@pytest.mark.parametrize(
    "name",
    ["openinference-langchain", "vercel-ai-5", "vercel-ai-7", "vercel-ai-7-legacy", "pydantic-ai-v2", "strands"],
)
def test_one_agent_reads_alike_in_every_framework(name):
    def outline(trace):
        return [(step.kind, step.step, step.input, step.output) for step in trace.steps]

    expected = outline(corpus.trace("pydantic-ai-v5", "tool_loop"))
    assert [step[:2] for step in expected] == [("agent", "travel_agent"), ("tool", "get_weather")]
    assert outline(corpus.trace(name, "tool_loop")) == expected


@pytest.mark.parametrize("name", [name for name in CHECKED if "overflow" not in name and "plus" not in name])
def test_a_call_after_a_tool_can_be_sent_again(name):
    spans = {span.span_id: span for trace in corpus.traces(name) for span in trace.spans}
    calls = [
        each for each in corpus.expected(name)["spans"] if (each["scenario"], each["kind"]) == ("tool_loop", "llm")
    ]
    span = spans[calls[-1]["span_id"]]
    prompt = spans[span.duplicate_of or span.span_id].prompt
    asked, called, answered = prompt.messages
    (call,), (result,) = called.tool_calls, answered.parts
    assert (asked.role, called.role, answered.role) == ("user", "assistant", "tool")
    assert call == ToolCall(call.id, "get_weather", {"city": "Lisbon T-d1c5", "days": 5})
    assert type(result) is ToolResult
    assert result.id == call.id
    assert "Found record 99c54c7e" in as_text(result.result)
    if not name.startswith(("strands", "otel-openai-v2", "anthropic-sdk")):  # these record no definitions
        assert [tool.name for tool in prompt.tools] == ["get_weather", "book_hotel"]


@pytest.mark.parametrize(
    "name", ["vercel-ai-5", "openinference-langchain", "pydantic-ai-v5", "openinference-anthropic"]
)
def test_an_image_is_media_and_not_text(name):
    (call,) = corpus.trace(name, "image").model_calls
    image = call.messages[-1].parts[-1]
    assert image == Media("image", "image/png", data=image.data)
    assert image.data.startswith("iVBOR")


@pytest.mark.parametrize(
    "name", ["llamaindex", "crewai", "smolagents", "langgraph-openinference", "langgraph-openllmetry"]
)
def test_agent_frameworks(name):
    trace = next(trace for trace in corpus.traces(name) if trace.tool_calls)
    tool = trace.tool_calls[0]
    assert [(call.model, call.input_tokens) for call in trace.model_calls] == [
        ("gpt-4o-mini", 100),
        ("gpt-4o-mini", 200),
    ]
    assert (trace.input_tokens, trace.output_tokens, trace.output, trace.gaps) == (300, 30, "It rains.", ())
    assert (tool.step, tool.input, tool.output) == ("get_weather", {"city": "Oslo", "days": 2}, "Rain in Oslo")
    assert [step.step for step in trace.steps if step.kind == "agent"] in (["travel"], ["FunctionAgent"])


def test_llamaindex_retrieval():
    trace = corpus.traces("llamaindex")[-1]
    (found,) = [step for step in trace.steps if step.kind == "retrieval"]
    assert (found.input, [document["content"] for document in found.output]) == ("Is Oslo wet?", ["Oslo is wet."])
    assert [call.kind for call in trace.model_calls] == ["embedding", "llm"]


@pytest.mark.parametrize("name", ["langgraph-openinference", "langgraph-openllmetry"])
def test_a_graph_has_named_steps_and_pauses(name):
    trace = corpus.traces(name)[-1]
    assert [step.step for step in trace.steps] == ["LangGraph", "fetch", "route", "approve"]
    assert (trace.status, trace.interrupt, trace.conversation) == ("interrupted", "needs approval", "t-1")
    assert [span.error for span in trace.spans if span.error] == []


@pytest.mark.parametrize("name", ["openinference-openai", "openinference-langchain", "openllmetry-openai-0.40"])
def test_dropped_attributes_lose_facts_but_never_change_them(name):
    whole = corpus.trace(name, "tool_loop").model_calls[-1]
    attributes = list(whole.attributes.items())
    assert None not in (whole.input, whole.system)
    for dropped in range(1, len(attributes) - 1):
        cut = read_span(replace(whole.raw, attributes=dict(attributes[dropped:]), dropped_attributes=dropped))
        assert cut.kind == "llm"
        for fact in ("input", "system", "output", "input_tokens"):
            assert getattr(cut, fact) in (None, getattr(whole, fact)), (dropped, fact)


def test_a_class_recorded_as_its_repr_is_no_parameter():
    (call,) = corpus.trace("mlflow-openai", "structured").model_calls
    assert call.prompt.parameters == {}


def test_litellm_calls_that_overwrote_each_other_on_an_open_span_all_count():
    (trace,) = corpus.traces("litellm-under-parent")
    calls = [(call.input_tokens, call.output_tokens, call.output, call.tool_calls) for call in trace.model_calls]
    assert sorted(calls) == [(475, 94, None, ()), (704, 84, "The best match is Perth, filed as M-d3f2.", ())]
