"""Each example runs as a user would run it, with no key."""

import json
import subprocess
import sys
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import spanlab
from tests.support.provider import Provider, Turn

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def test_every_example_has_a_test():
    assert [path.stem for path in EXAMPLES.glob("*.py") if f"test_{path.stem}" not in globals()] == []


def test_existing_provider(project):
    assert run("existing_provider")[0] == "Capital of France? -> Paris. (14 + 2 tokens)"
    assert [span.output for span in spanlab.read_spans("runs.jsonl")] == ["Paris."]
    assert "expected_output: Paris." in (project / "capitals.yaml").read_text()


def test_pydantic_ai_dataset():
    assert run("pydantic_ai_dataset") == ["2 cases in packing.yaml, 100% passed"]


def test_forwarding():
    with Provider(default=Turn(body=b"")) as collector:
        assert run("forwarding", f"{collector.url}/traces") == ["Order 7 has shipped.", "Stored and forwarded."]
    received = ExportTraceServiceRequest.FromString(b"".join(request.body for request in collector.requests))
    names = [span.name for source in received.resource_spans for scope in source.scope_spans for span in scope.spans]
    assert names == ["execute_tool find_order", "invoke_agent order_desk"]
    assert "never leaves" not in str(received)
    with spanlab.open_store() as store:
        assert store.count() == 2


def test_agents_with_memory(project):
    assert run("agents_with_memory")[0] == "The moon pulls the sea. The sun pulls about half as hard."
    agents = json.loads((project / "workflow.json").read_text())["agents"]
    assert [(agent["agent_id"].split("-")[0], [step["type"] for step in agent["steps"]]) for agent in agents] == [
        ("editor", ["AGENT"]),
        ("Researcher", ["AGENT", "TOOL", "MEMORY_WRITE"]),
        ("Researcher", ["AGENT", "TOOL", "MEMORY_WRITE"]),
        ("writer", ["AGENT", "MEMORY_READ", "LLM"]),
    ]
    with spanlab.open_store() as store:
        assert [(len(trace.spans), trace.tags) for trace in store.traces()] == [(10, ("tides",))]


def test_react_agent():
    assert run("react_agent") == ["Travel > weather > search > calculator", "3 model calls, ok"]
