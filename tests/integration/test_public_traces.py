"""Other tools' real trace files give the counts that were published with them."""

import json

import pytest

from tests.support.components import SHARED

FOLDER = SHARED / "public" / "traces"
# Spans, model calls, input tokens and output tokens.
COUNTS = {
    "jaeger-download.json": (96, 2, 3776, 130),
    "tempo-export.json": (86, 2, 4648, 129),
    "otlp-array-base64-ids.json": (18, 1, 629, 19),
    "otlp-several-documents.txt": (4, 0),
    "otlp-spec-example.json": (1, 0),
    "one-span-a-line.jsonl": (3, 2),
    "prompt-output-rows.jsonl": (4, 3),
}


def test_every_file_is_covered():
    assert {path.name for path in FOLDER.iterdir()} == set(COUNTS)


@pytest.mark.parametrize("name", COUNTS)
def test_counts_after_importing_twice_and_after_an_export(cli, name):
    for source, store in [(FOLDER / name, "a.db"), (FOLDER / name, "a.db"), ("out.jsonl", "b.db")]:
        assert cli("import", source, "--store", store).exit_code == 0
        assert cli("export", "-o", "out.jsonl", "--store", store).exit_code == 0
        metrics = json.loads(cli("metrics", "--format", "json", "--store", store).stdout)
        found = tuple(metrics[field] for field in ("spans", "model_calls", "input_tokens", "output_tokens"))
        assert found[: len(COUNTS[name])] == COUNTS[name]


def test_rows_can_be_replayed(cli):
    cli("import", FOLDER / "prompt-output-rows.jsonl")
    calls = json.loads(cli("spans", "--type", "llm", "--format", "json").stdout)
    assert [(call["model"], call["system"], call["input"], call["output"]) for call in calls][1:] == [
        ("gpt-4", "you are a calculator", "what is 3+3", "6"),
        ("gpt-4", "you are a calculator", "what is 2+2", "4"),
    ]
