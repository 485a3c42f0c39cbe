import json
import subprocess

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

import spanlab
from spanlab.exporters import JSONLExporter, SQLiteExporter
from spanlab.formats import read_batches
from tests.support.tracing import program

KEY = "sk-proj-" + "Zx9Kq2Lm8Nv4Bt7Rw1Yc5Hd3"


def send(exporter, *texts, processor=BatchSpanProcessor):
    provider = TracerProvider()
    provider.add_span_processor(processor(exporter))
    for text in texts:
        provider.get_tracer("app").start_span("step", attributes={"note": text, "input.value": "hi"}).end()
    provider.shutdown()


@pytest.mark.parametrize("processor", [SimpleSpanProcessor, BatchSpanProcessor])
def test_both_redact_under_the_sdks_own_processors(processor):
    send(SQLiteExporter("runs.db", redact=["Oslo"]), f"{KEY} Oslo \ud800", processor=processor)
    send(JSONLExporter("new/runs.jsonl", capture_content=False), KEY, processor=processor)
    with spanlab.open_store("runs.db") as store:
        assert [span.attributes for span in store.spans()] == [
            {"note": "[REDACTED:api-key] [REDACTED:custom] \ufffd", "input.value": "hi"}
        ]
    assert [span.attributes for span in spanlab.read_spans("new/runs.jsonl")] == [{"note": "[REDACTED:api-key]"}]


def test_lines_stay_short_enough_for_the_collector(project):
    send(JSONLExporter("runs.jsonl"), *["x" * 100_000] * 30)
    assert max(map(len, (project / "runs.jsonl").read_bytes().splitlines())) <= 1024 * 1024
    assert len(spanlab.read_spans("runs.jsonl")) == 30


def test_a_torn_last_line_does_not_spoil_the_next(project):
    send(JSONLExporter("runs.jsonl"), "first")
    with (project / "runs.jsonl").open("a") as file:
        file.write('{"resourceSpans": [')
    send(JSONLExporter("runs.jsonl"), "second")
    problems = []
    notes = [span.attributes["note"] for batch in read_batches("runs.jsonl", problems.append) for span in batch.spans]
    assert (notes, len(problems)) == (["first", "second"], 1)


def test_several_processes_share_a_file(project):
    command = program("""
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import SimpleSpanProcessor
        from spanlab.exporters import JSONLExporter
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(JSONLExporter("runs.jsonl")))
        for _ in range(100):
            provider.get_tracer("app").start_span("step", attributes={"note": "x" * 20_000}).end()
    """)
    assert [writer.wait(60) for writer in [subprocess.Popen(command) for _ in range(3)]] == [0, 0, 0]
    assert len([json.loads(line) for line in (project / "runs.jsonl").read_bytes().splitlines()]) == 300
