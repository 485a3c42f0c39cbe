import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spanlab.exporters import otlp_sender
from spanlab.formats import to_otlp_json
from spanlab.model import Batch, Score
from spanlab.store import open_store
from tests.support.collector import Collector
from tests.support.telemetry import batches, exactly, log_of, numbered, protobuf, read

SPANS = numbered(12)
LOG = log_of(SPANS[0])


@pytest.fixture
def store():
    with open_store() as store:
        store.add(Batch(SPANS, [LOG]))
        yield store


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(batches(), st.sampled_from([to_otlp_json, protobuf]))
def test_export_after_import_gives_the_same_spans(cli, project, batch, write):
    store = Path(tempfile.mkdtemp(dir=project), "spans.db")
    assert cli("import", "-", "--store", store, input=write(batch)).exit_code == 0
    found = read(cli("export", "--store", store).stdout_bytes)
    assert (exactly(found.spans), exactly(found.logs)) == (exactly(batch.spans), exactly(batch.logs))


def test_a_secret_is_the_only_thing_that_changes(cli):
    key = "sk-proj-" + "a1B2c3D4" * 6
    span = replace(SPANS[0], attributes={"note": f"use {key}", "n": 1})
    cli("import", "-", input=to_otlp_json(Batch([span])))
    (found,) = read(cli("export", "--console").stdout_bytes).spans
    assert key not in found.attributes["note"]
    assert replace(found, attributes={**found.attributes, "note": f"use {key}"}) == span


@pytest.mark.parametrize("name", ["out/spans.jsonl", "spans.jsonl.gz"])
def test_a_selection_goes_to_a_file(cli, store, project, name):
    result = cli("export", "-o", name, "--trace", SPANS[-1].trace_id)
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "Exported 3 spans.\n")
    assert exactly(read((project / name).read_bytes()).spans) == exactly(SPANS[9:])
    assert read(cli("export", "--name", "step 1").stdout_bytes) == Batch(SPANS[:1], [LOG])


def test_scores_go_out_as_evaluation_events(cli, store):
    ids = {"trace_id": SPANS[1].trace_id, "span_id": SPANS[1].span_id, "created_ns": 5}
    tone = Score("tone", 0.5, False, reason="Curt.", source="judge", run_id="r1", **ids)
    rerun = replace(tone, run_id="r2", cached=True, created_ns=6)
    store.save_scores([tone, rerun, Score("facts", error="No verdict.", **ids), Score("later", skipped=True, **ids)])
    with Collector() as collector:
        assert cli("export", "--endpoint", collector.url, "--name", "step 2").exit_code == 0
    assert {(log.event_name, log.span_id) for log in collector.logs} == {("gen_ai.evaluation.result", ids["span_id"])}
    assert sorted((log.attributes for log in collector.logs), key=len) == [
        {
            "gen_ai.evaluation.name": "facts",
            "gen_ai.evaluation.explanation": "No verdict.",
            "error.type": "_OTHER",
            "spanlab.score.source": "code",
        },
        {
            "gen_ai.evaluation.name": "tone",
            "gen_ai.evaluation.score.value": 0.5,
            "gen_ai.evaluation.score.label": "fail",
            "gen_ai.evaluation.explanation": "Curt.",
            "spanlab.score.source": "judge",
            "spanlab.score.run_id": "r1",
        },
    ]


def test_a_collector_that_takes_no_logs(cli, store, monkeypatch):
    with Collector(takes_logs=False) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url)
        refused, plain = cli("export"), cli("export", "--no-logs")
    assert (refused.exit_code, plain.exit_code, exactly(collector.spans)) == (1, 0, exactly(SPANS * 2))
    assert refused.stderr == (
        f"Error: Not accepted: 0 of 12 spans and 1 of 1 log record. {collector.url}/v1/logs: HTTP 404 Not Found. "
        "If it takes only traces, as Jaeger does, add --no-logs.\n"
    )


def test_a_failing_collector_gives_the_count(cli, store, monkeypatch):
    monkeypatch.setattr(otlp_sender, "back_off", lambda _: 0)
    store.add(Batch(numbered(3000, first=13)))
    with Collector(*[(503, {}, b"")] * 99) as collector:
        result = cli("export", "--endpoint", collector.url)
    assert (result.exit_code, len(collector.requests)) == (1, 5)
    assert "Not accepted: 3,012 of 3,012 spans and 1 of 1 log record." in result.stderr


def test_mistakes(cli, store):
    assert cli("export", "--console", "-o", "a.jsonl").exit_code == 2
    assert cli("export", "-o", "spans.csv").exit_code == 2
    assert cli("export", "-o", store.location).exit_code == 2
    assert cli("export", "--endpoint", "ftp://127.0.0.1").exit_code == 3
    assert cli("export", "--name", "none").exit_code == 1
    assert store.count() == len(SPANS)
