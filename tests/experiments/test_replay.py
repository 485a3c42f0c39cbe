import json
import sys

import pytest

import spanlab
from tests.support.judging import PRICES, provider_fixture, sections  # noqa: F401
from tests.support.provider import Turn

TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}]
CALL = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Rain in Oslo?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "rain"},
]
ROWS = [
    {"prompt": "2+2", "output": "4", "system_prompt": "Add.", "duration_ms": 5000},
    {"prompt": "3+3", "output": "6", "duration_ms": 5000},
    {"prompt": "as JSON", "output": '{"a": 1.0, "b": [true]}', "duration_ms": 5000},
    {"duration_ms": 1},
]
CANDIDATES = """
def adder(prompt, case):
    print("thinking")
    return {"2+2": "4\\n", "3+3": "7"}.get(prompt, '{"b":[true],"a":1}')

def asks_oslo(prompt):
    return [{"name": "weather", "arguments": {"city": "Oslo"}}]

def asks_rome(prompt):
    return [{"name": "weather", "arguments": {"city": "Rome"}}]
"""


@pytest.fixture
def record(provider):
    def call(turn="It rains.", messages=MESSAGES, **options):
        provider.add(turn)
        with spanlab.capture() as captured:
            provider.openai().chat.completions.create(model="old", messages=messages, **options)
        with spanlab.open_store() as store:
            store.add(captured.batch)
        return captured.trace.model_calls[0].span_id

    return call


@pytest.fixture
def files(project, provider, monkeypatch):
    (project / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in ROWS))
    (project / "replay_candidates.py").write_text(CANDIDATES)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("replay_candidates", None)


def test_the_request_is_sent_again_whole(cli, provider, record, project):
    (project / "spanlab.toml").write_text(PRICES)
    span = record(tools=TOOLS, temperature=0.2, seed=7, stop=["END"], tool_choice="auto")
    provider.add("It pours.")
    done = cli("replay", span[:8], "--format", "json")
    original, again = provider.requests
    assert (done.exit_code, again.json) == (0, original.json)
    report = json.loads(done.stdout)
    assert report["diff"][-2:] == ["-It rains.", "+It pours."]
    assert [(side["output"], side["input_tokens"]) for side in (report["recorded"], report["replayed"])] == [
        ("It rains.", 12),
        ("It pours.", 12),
    ]
    assert (report["same"], report["replayed"]["cost_usd"]) == (False, pytest.approx(22e-6))


def test_another_provider_gets_the_same_conversation(cli, provider, record):
    done = cli("replay", record(tools=TOOLS, seed=7, stop=["END"]), "--model", "anthropic:new", "--temperature", "0.5")
    sent = provider.requests[1].json
    assert (sent["model"], sent["system"], sent["stop_sequences"], sent["temperature"]) == (
        "new",
        "Be brief.",
        ["END"],
        0.5,
    )
    assert [message["role"] for message in sent["messages"]] == ["user", "assistant", "user"]
    assert [tool["name"] for tool in sent["tools"]] == ["weather"]
    assert ("seed" in sent, "seed" in done.stderr, "It rains." in done.stdout) == (False, True, True)


def test_a_new_input_replaces_the_question_and_its_tool_turns(cli, provider, record):
    cli("replay", record(), "--input", "Snow in Rome?")
    assert provider.requests[1].json["messages"] == [MESSAGES[0], {"role": "user", "content": "Snow in Rome?"}]


def test_redacted_values_are_announced(cli, record):
    span = record(messages=[{"role": "user", "content": "My key is sk-proj-" + "a1B2" * 12}])
    assert "1 redacted value" in cli("replay", span).stderr


def test_an_address_in_a_span_is_never_called(cli, provider, record, monkeypatch):
    from spanlab.experiments.resending import prepare

    span_id = record()
    monkeypatch.delenv("OPENAI_BASE_URL")
    # Preparing sends nothing, so a fault here could not reach the provider's real address either.
    with spanlab.open_store() as store, pytest.raises(spanlab.SpanlabError, match="Set OPENAI_BASE_URL"):
        prepare(store.span(span_id))


def test_gates_and_failures_on_one_call(cli, provider, record):
    span = record()
    provider.add(Turn("It rains.", output_tokens=50), "It rains.", Turn(status=400, error="Too long"))
    assert cli("replay", span, "--budget", "tokens_out=+10%").exit_code == 5
    assert cli("replay", span, "--budget", "tokens_out=+10%,pass_rate>=1").exit_code == 0
    failed = cli("replay", span)
    assert (failed.exit_code, failed.stderr) == (1, "Error: old failed: HTTP 400 Too long\n")


@pytest.mark.parametrize(("scorer", "matches"), [("exact", 1), ("json", 2)])
def test_a_function_over_plain_rows(cli, files, scorer, matches):
    done = cli("replay", "rows.jsonl", "--candidate", "replay_candidates:adder", "--scorer", scorer, "--format", "json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["winner"], len(report["changed_cases"])) == (0, None, 3 - matches)
    assert report["verdict"] == f"replay_candidates:adder matches the recording in {matches} of 3 runs ({scorer})."
    assert report["notes"] == ["Left out spans or rows that are not model calls: 1."]


@pytest.mark.parametrize(
    ("budget", "code"), [("latency_p95=+10%", 0), ("pass_rate=>=0.95", 5), ("cost=+10%,cost<=1", 5)]
)
def test_budgets_measure_against_the_recording(cli, files, budget, code):
    assert cli("replay", "rows.jsonl", "--candidate", "replay_candidates:adder", "--budget", budget).exit_code == code


def test_the_judge_gets_the_recording_as_its_reference(cli, provider, files):
    done = cli(
        "replay", "rows.jsonl", "--candidate", "replay_candidates:adder", "--scorer", "judge", "--candidate-model", "v2"
    )
    assert "v2 matches the recording in 3 of 3 runs" in done.stdout
    assert {"input": "3+3", "reference": "6", "output": "7"} in map(sections, provider.requests)


def test_a_model_over_a_file_gets_each_rows_system_text(cli, provider, files):
    provider.default = "4"
    assert "in 1 of 3 runs" in cli("replay", "rows.jsonl", "--model", "new").stdout
    expected = [{"role": "system", "content": "Add."}, {"role": "user", "content": "2+2"}]
    assert expected in [request.json["messages"] for request in provider.requests]


@pytest.mark.parametrize("text", ["input,expected\n2+2,4\n", "Prompt;Output\n2+2;4\n"])
def test_a_table_is_a_recording(cli, files, project, text):
    (project / "rows.csv").write_text(text)
    assert cli("replay", "rows.csv", "--candidate", "replay_candidates:adder", "--require-all-pass").exit_code == 0


@pytest.mark.parametrize(("candidate", "code"), [("asks_oslo", 0), ("asks_rome", 5), ("adder", 5)])
def test_tool_calls_are_matched(cli, files, record, candidate, code):
    span = record(Turn(tools=[("weather", {"city": "Oslo"})]), MESSAGES[:2], tools=TOOLS)
    words = "--candidate", f"replay_candidates:{candidate}", "--scorer", "tool-calls", "--require-all-pass"
    assert cli("replay", span, *words).exit_code == code


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["rows.jsonl"], "Say what to run"),
        (["missing.jsonl", "--model", "new"], "neither a file nor the id"),
        (["rows.jsonl", "--model", "new", "--scorer", "tool-calls"], "holds no tool calls"),
        (["empty.jsonl", "--model", "new"], "empty.jsonl"),
    ],
)
def test_nothing_to_replay_is_an_error(cli, provider, files, project, words, cause):
    (project / "empty.jsonl").touch()
    done = cli("replay", *words)
    assert (done.exit_code > 0, cause in done.stderr, provider.requests) == (True, True, [])
