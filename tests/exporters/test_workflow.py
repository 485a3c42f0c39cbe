import contextlib
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider

import spanlab
from spanlab.exporters import WorkflowExporter
from spanlab.model import ConfigError, NotFoundError
from spanlab.sdk import llm
from tests.support.provider import Provider, Turn


@spanlab.tool
def divide(a, b):
    return a / b


@spanlab.memory("write")
def remember(fact): ...


@spanlab.memory("read")
def recall():
    return "fact"


@spanlab.agent(id="writer")
def write():
    return llm(lambda prompt: "draft")(recall())


@spanlab.agent(id="lead")
def lead(topic):
    with spanlab.trace("prepare"), contextlib.suppress(ZeroDivisionError):
        remember(topic)
        divide(1, 0)
    return write()


def attached(**options):
    exporter = WorkflowExporter(**options)
    spanlab.attach(TracerProvider(), exporter)
    return exporter


def outline(workflow):
    return {
        agent["agent_id"]: [(s["type"], s["input"], s["output"], s["tool_name"]) for s in agent["steps"]]
        for agent in workflow["agents"]
    }


def test_successive_traces_gather_under_their_nearest_agents(project):
    exporter = attached()
    lead("tides")
    divide(4, 2)
    workflow = exporter.workflow()
    assert outline(workflow) == {
        "lead": [
            ("AGENT", {"topic": "tides"}, "draft", None),
            ("MEMORY_WRITE", {"fact": "tides"}, None, None),
            ("TOOL_ERROR", {"a": 1, "b": 0}, "ZeroDivisionError: division by zero", "divide"),
        ],
        "writer": [("AGENT", {}, "draft", None), ("MEMORY_READ", {}, "fact", None), ("LLM", "fact", "draft", None)],
        "default": [("TOOL", {"a": 4, "b": 2}, 2.0, "divide")],
    }
    step = workflow["agents"][0]["steps"][0]
    assert list(step) == ["step_id", "type", "input", "output", "timestamp", "latency", "tool_name"]
    exporter.save("out/workflow.json")
    assert json.loads((project / "out/workflow.json").read_text()) == workflow


def test_reset_starts_anew_and_the_bound_pushes_out_the_oldest():
    exporter = attached(max_spans=2)
    divide(0, 1)
    first = exporter.workflow_id
    exporter.reset()
    assert (exporter.workflow()["agents"], len(exporter.workflow(first)["agents"])) == ([], 1)
    for n in (1, 2, 3):
        divide(n, 1)
    assert ([step[2] for step in outline(exporter.workflow())["default"]], exporter.dropped) == ([2, 3], 1)
    with pytest.raises(NotFoundError, match="There is no workflow"):
        exporter.workflow(first)


def test_a_failed_post_raises_and_keeps_the_data(monkeypatch):
    exporter = attached()
    divide(4, 2)
    with pytest.raises(ConfigError, match="SPANLAB_WORKFLOW_URL"):
        exporter.send()
    with Provider(Turn(status=503), Turn(body=b"{}")) as server:
        monkeypatch.setenv("SPANLAB_WORKFLOW_URL", f"{server.url}/v1/chat/completions")
        with pytest.raises(spanlab.SpanlabError, match="it answered 503"):
            exporter.send()
        exporter.send(exporter.workflow_id)
    assert [request.json for request in server.requests] == [exporter.workflow()] * 2
    with pytest.raises(spanlab.SpanlabError, match="was not sent"):
        exporter.send()
