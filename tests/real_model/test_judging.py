"""The model is too small to judge well, so these check the plumbing against the server's own token counts."""

import json

import pytest

import spanlab
from spanlab.evals import Judge
from spanlab.evals.judging.reading import Scale, read_verdict

QUESTION = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(autouse=True)
def pointed_at_it(local_model, monkeypatch):
    for name, value in (local_model.environment | {"ANTHROPIC_BASE_URL": local_model.root}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "none")


def test_a_verdict_is_what_the_model_wrote_or_an_error(local_model):
    before = local_model.tokens_written()
    verdict = Judge(model=local_model.name, temperature=0, max_tokens=60).judge(
        "Paris", input="What is the capital of France?"
    )
    with spanlab.open_store() as store:
        calls = store.trace(verdict.trace_id).model_calls
    reading = read_verdict(calls[-1].output, Scale(0, 10), cut=calls[-1].finish_reason == "length")
    assert verdict.score == (reading and reading.score)
    assert (verdict.error is None) if reading else ("no verdict in 3 tries" in verdict.error and len(calls) == 3)
    assert verdict.usage.output_tokens == local_model.tokens_written() - before > 0
    assert verdict.usage.input_tokens == sum(call.input_tokens for call in calls)


def test_one_model_through_two_apis_is_no_winner_over_itself(cli, local_model, project):
    settings = {"parameters": {"temperature": 0, "max_tokens": 24}}
    cases = [
        {"inputs": f"What is the capital of {country}?", "metadata": settings, "evaluators": [{"Contains": city}]}
        for country, city in (("France", "Paris"), ("Italy", "Rome"), ("Japan", "Tokyo"))
    ]
    (project / "capitals.json").write_text(json.dumps({"cases": cases}))
    before = local_model.tokens_written()
    models = f"{local_model.name},openai:{local_model.name}"
    done = cli("compare", "--dataset", "capitals.json", "-m", models, "--format", "json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["winner"], report["runs_made"]) == (0, None, 6)
    assert [(row["mean"] > 0.5, row["errors"]) for row in report["variants"]] == [(True, 0)] * 2
    with spanlab.open_store() as store:
        assert store.metrics().output_tokens == local_model.tokens_written() - before


@pytest.mark.parametrize("prefix", [None, "openai:", "anthropic:"])
def test_a_replay_sends_the_same_prompt_through_any_api(cli, local_model, prefix):
    with spanlab.capture() as captured:
        local_model.openai().chat.completions.create(
            model=local_model.name, messages=QUESTION, max_tokens=24, temperature=0
        )
    with spanlab.open_store() as store:
        store.add(captured.batch)
    words = ["--model", prefix + local_model.name] if prefix else []
    report = json.loads(cli("replay", captured.trace.trace_id, "--format", "json", *words).stdout)
    assert report["replayed"]["input_tokens"] == local_model.prompt_tokens(QUESTION)
    assert "Paris" in report["replayed"]["output"]
