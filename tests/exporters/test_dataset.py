import io
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_evals import Dataset

import spanlab
from spanlab.exporters import DatasetExporter
from spanlab.exporters.dataset_files import write_yaml
from spanlab.exporters.dataset_rows import DatasetStats
from spanlab.model import Batch
from tests.support.provider import Provider, Turn
from tests.support.shop import SCRIPT, Shop, shop_trace

Plain = Dataset[Any, Any, Any]


def chat(tracer, question, *parts, **more):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m", **more}
    if question:
        attributes["gen_ai.input.messages"] = json.dumps([{"role": "user", "content": question}])
        attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": parts}])
    tracer.start_span("chat m", attributes=attributes).end()


def test_rows_and_stats_under_the_stock_processor():
    cases, provider = DatasetExporter(), TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(cases))
    tracer, text = provider.get_tracer("app"), {"type": "text", "content": "Oslo"}
    for _ in range(2):
        chat(tracer, "Capital? sk-proj-" + "a1B2c3D4" * 6, text)
    provider.force_flush()
    early = cases.rows
    chat(tracer, "Weather?", text, {"type": "tool_call", "id": "1", "name": "weather", "arguments": {}})
    chat(tracer, None)
    chat(tracer, "Hidden?", {"type": "text"})
    chat(tracer, None, **{"gen_ai.input.messages": "[{broken", "gen_ai.output.messages": "[{broken"})
    chat(tracer, "Cut?", text, **{"spanlab.partial": True})
    tracer.start_span("GET /").end()
    provider.shutdown()
    assert cases.rows == early
    assert [(row.inputs, row.expected_output) for row in early] == [("Capital? [REDACTED:api-key]", "Oslo")] * 2
    assert len({row.name for row in early}) == 2
    assert cases.stats == DatasetStats(8, 2, 1, 1, 4)


def test_a_call_as_a_case():
    trace = shop_trace(temperature=0)
    last = trace.model_calls[-1]
    (case,) = spanlab.to_dataset(trace.spans).cases
    assert (case.name, case.inputs) == (f"refund-order-7-{last.span_id}", "Refund order 7")
    assert case.expected_output == "Order 7 is refunded."
    facts = {name: case.metadata[name] for name in ("system", "parameters", "model", "input_tokens", "trace_id")}
    assert list(facts.values()) == ["You handle refunds.", {"temperature": 0}, "gpt-5-mini", 12, trace.trace_id]
    assert [turn["role"] for turn in case.metadata["tool_turns"]] == ["assistant", "tool"] * 2
    assert [tool["name"] for tool in case.metadata["tools"]] == ["look_up", "refund"]
    assert [case.expected_output for case in spanlab.to_dataset([trace, trace], tool_calls=True).cases] == [
        [{"name": "look_up", "arguments": {"order": 7}}],
        [{"name": "refund", "arguments": {"order": 7, "amount": 40}}],
        "Order 7 is refunded.",
    ]


@pytest.mark.parametrize("name", ["runs.yaml", "runs.json"])
def test_a_run_file_checks_the_trajectory_under_plain_pydantic_evals(cli, name):
    with spanlab.open_store() as store:
        store.add(Batch([span.raw for span in shop_trace().spans]))
    result = cli("dataset", "--level", "run", "-o", name)
    assert (result.exit_code, result.stderr) == (0, f"Wrote 1 case to {name}.\n")
    dataset = Plain.from_file(name)
    assert [(case.inputs, case.expected_output) for case in dataset.cases] == [("Refund order 7", SCRIPT[2])]
    for script, score in ((SCRIPT, 1), (SCRIPT[1:], 0)):
        with Provider(*script) as provider, spanlab.capture():
            (case,) = dataset.evaluate_sync(Shop(provider.openai()).answer, progress=False).cases
        assert case.scores["TrajectoryMatch"].value == score


def test_parallel_tools_may_come_in_any_order_and_untraced_ones_are_not_checked():
    together = Turn(tools=[*SCRIPT[0].tools, *SCRIPT[1].tools])
    cases = spanlab.to_dataset([shop_trace(together, "Done."), shop_trace(marked=False)], level="run").cases
    assert [repr(case.evaluators) for case in cases] == [
        "[ToolCorrectness(expected_tools=['look_up', 'refund'])]",
        "[]",
    ]


def test_to_file_writes_the_document_that_pydantic_evals_would():
    dataset = spanlab.to_dataset([shop_trace()], name="regression", level="run")
    dataset.to_file("ours.yaml")
    Plain.to_file(dataset, "theirs.yaml")
    ours, theirs = (Path(name).read_text(encoding="utf-8") for name in ("ours.yaml", "theirs.yaml"))
    assert yaml.safe_load(ours) == yaml.safe_load(theirs)
    assert ours.startswith("# yaml-language-server: $schema=ours_schema.json\n")
    assert Path("ours_schema.json").read_bytes() == Path("theirs_schema.json").read_bytes()


TRICKY = ["no", "007", "1e3", "2026-01-02", "~", "", " a\n", "a\r\nb", "\n\n", "a\x85b\u2028c\n", "=", "<<", "- a: #b"]
TEXT = st.sampled_from(TRICKY) | st.text()
VALUES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


@given(VALUES)
def test_any_value_reads_back_from_yaml(value):
    document = {"value": value, "tricky": TRICKY, "keys": dict.fromkeys(TRICKY)}
    write_yaml(document, file := io.StringIO())
    assert yaml.safe_load(file.getvalue()) == document


def test_the_command_says_what_it_left_out_and_keeps_a_file_that_it_cannot_replace(cli):
    Path("d.yaml").write_text("mine")
    result = cli("dataset", "-o", "d.yaml")
    assert (result.exit_code, Path("d.yaml").read_text()) == (1, "mine")
    assert cli("dataset", "-o", "d.csv").exit_code == 2
    with spanlab.open_store() as store:
        store.add(Batch([span.raw for _ in range(2) for span in shop_trace().spans]))
    assert cli("dataset", "-o", "d.yaml").stderr == (
        "Wrote 2 cases to d.yaml. Left out 4 tool-call turns (add them with --tool-calls).\n"
    )
    assert cli("dataset", "-o", "d.json", "--tool-calls", "-l", 3).stderr == "Wrote 3 cases to d.json.\n"
    assert len(Plain.from_file("d.json").cases) == 3


def test_tracing_does_not_import_pydantic_evals():
    code = "import sys, spanlab.exporters as e; e.DatasetExporter().rows; print('pydantic_evals' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
