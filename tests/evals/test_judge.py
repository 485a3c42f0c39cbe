import json
import pickle
from dataclasses import replace

import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel
from pydantic_evals import Case, Dataset

import spanlab
from spanlab.evals import Judge
from spanlab.model import ConfigError, UsageError
from tests.support.judging import PRICES, provider_fixture, sections  # noqa: F401
from tests.support.provider import Turn


@spanlab.tool
def weather(city):
    return "4 degrees and rain"


@spanlab.agent
def forecaster(question):
    weather("Oslo")
    return "It rains."


def test_a_verdict_has_the_score_the_reason_the_usage_and_the_cost(provider, project):
    (project / "spanlab.toml").write_text(PRICES)
    verdict = Judge("Factual accuracy").judge("Paris", input="Capital of France?", reference="It is Paris")
    assert (verdict.score, verdict.value, verdict.passed, verdict.reason, verdict.error) == (
        9,
        0.9,
        True,
        "Right.",
        None,
    )
    assert (verdict.usage.input_tokens, verdict.usage.output_tokens, verdict.cost_usd) == (12, 5, pytest.approx(22e-6))
    (request,) = provider.requests
    assert "Criterion: Factual accuracy" in request.json["messages"][0]["content"]
    assert sections(request) == {"input": "Capital of France?", "reference": "It is Paris", "output": "Paris"}


@pytest.mark.parametrize(
    ("options", "reply", "value", "passed"),
    [
        ({}, "Score: 7", 0.7, True),
        ({"threshold": 8}, "Score: 7", 0.7, False),
        ({"scale": (1, 5), "threshold": 3}, "Score: 3", 0.5, True),
        ({"scale": 1, "threshold": 0.9}, "Score: 8/10", 0.8, False),
    ],
)
def test_scale_and_threshold(provider, options, reply, value, passed):
    provider.add(reply)
    verdict = Judge(**options).judge("answer")
    assert (verdict.value, verdict.passed, bool(verdict)) == (value, passed, passed)


@pytest.mark.parametrize("options", [{"criterion": " "}, {"scale": 0}, {"threshold": 11}, {"votes": 0}, {"model": []}])
def test_settings_that_make_no_sense_are_refused(options):
    with pytest.raises(UsageError):
        Judge(**options)


def test_with_no_verdict_it_asks_twice_more_and_then_gives_an_error(provider):
    provider.add("Error 429", "", "I would rather not.")
    verdict = Judge().judge("answer")
    assert (verdict.score, verdict.passed, bool(verdict), len(provider.requests)) == (None, None, False, 3)
    assert verdict.error == "referee gave no verdict in 3 tries: 'I would rather not.'"
    assert verdict.usage.input_tokens == 36


def test_a_second_try_can_give_the_verdict(provider):
    provider.add("It is fine.", "Score: 8")
    assert Judge().judge("answer").score == 8
    assert [m["role"] for m in provider.requests[1].json["messages"]] == ["system", "user", "assistant", "user"]


def test_a_judge_that_is_down_gives_an_error_and_a_wrong_key_raises(provider):
    provider.default = Turn(status=500, error="Score: 10")
    assert Judge().judge("answer").error == "referee failed: HTTP 500 Score: 10"
    provider.default = Turn(status=401)
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        Judge().judge("answer")


def test_with_no_judge_named_nothing_is_sent(provider, monkeypatch):
    monkeypatch.delenv("SPANLAB_JUDGE")
    with pytest.raises(ConfigError, match='judge = "openai:gpt-6-luna"'):
        Judge().judge("answer")
    assert provider.requests == []


@pytest.mark.parametrize(
    ("replies", "score", "error"),
    [
        ({"a": "Score: 9", "b": "Score: 2", "c": "Score: 8"}, 8, None),
        ({"a": "Score: 9", "b": "Score: 8", "c": None}, 8.5, None),
        ({"a": "Score: 9", "b": "Score: 6", "c": None}, None, "1 of 3 votes are missing: c failed: HTTP 400 No"),
        ({"a": "Score: 9", "b": None, "c": None}, None, "2 of 3 votes are missing: b failed: HTTP 400 No"),
    ],
)
def test_a_panel_takes_the_median_unless_a_missing_vote_could_have_changed_the_outcome(provider, replies, score, error):
    provider.default = lambda request: replies[request.json["model"]] or Turn(status=400, error="No")
    verdict = Judge(model=["a", "b", "c"]).judge("answer")
    assert (verdict.score, verdict.error) == (score, error)


def test_sampling_settings_are_sent_in_each_apis_own_words(provider):
    Judge(model=["chat", "openai:responses"], temperature=0, max_tokens=99).judge("answer")
    sent = {request.json["model"]: request.json for request in provider.requests}
    assert (sent["chat"]["temperature"], sent["chat"]["max_tokens"], sent["responses"]["max_output_tokens"]) == (
        0,
        99,
        99,
    )


def test_each_vote_is_a_call(provider):
    provider.add("Score: 3", "Score: 10", "Score: 4")
    verdict = Judge(votes=3).judge("answer")
    assert (verdict.score, verdict.passed, verdict.usage.output_tokens) == (4, False, 15)


def test_a_secret_in_the_output_does_not_reach_the_judge(provider):
    Judge().judge("The key is sk-proj-" + "a1B2" * 12)
    assert b"a1B2a1B2" not in provider.requests[0].body


def test_the_judge_sees_tool_results_and_its_trace_is_stored_with_a_link(provider):
    with spanlab.capture() as captured:
        forecaster("Rain in Oslo?")
    with spanlab.open_store() as store:
        (score,) = spanlab.score(captured.trace, [Judge("faithfulness")], store=store).scores
        own = store.trace(score.judge_trace_id)
        assert store.spans() == []
    assert sections(provider.requests[0])["tool_results"] == 'weather({"city": "Oslo"}) returned: 4 degrees and rain'
    assert (score.name, score.value, score.source, score.input_tokens) == ("faithfulness", 0.9, "judge", 12)
    assert [(link.trace_id, link.span_id) for link in own.root.raw.links] == [captured.trace.root.key]
    assert [(call.model, call.input_tokens) for call in own.model_calls] == [("referee", 12)]
    assert all(span.from_judge for span in own.spans)


def test_what_the_judge_sees_can_be_limited(provider):
    with spanlab.capture() as captured:
        forecaster("Rain in Oslo?")
    blind = Judge(include_input=False, include_reference=False, include_tools=False)
    blind.judge("It rains.", input="Rain?", reference="Yes", trace=captured.trace)
    assert sections(provider.requests[0]) == {"output": "It rains."}


def test_a_model_object_judges_and_is_traced_but_not_cached(provider):
    model = FunctionModel(lambda messages, info: ModelResponse([TextPart("Score: 6")]))
    judge = Judge(model=model)
    verdict = judge.judge("answer")
    with spanlab.open_store() as store:
        (call,) = store.trace(verdict.trace_id).model_calls
    assert (verdict.score, call.output, judge.fingerprint) == (6, "Score: 6", None)
    assert call.usage.input_tokens == verdict.usage.input_tokens > 0


async def test_it_works_under_a_plain_dataset_and_an_error_is_a_failure_there(provider):
    provider.default = lambda request: "Score: 8" if sections(request)["output"] == "PARIS" else "No idea."
    dataset = Dataset(name="d", cases=[Case(inputs="paris"), Case(inputs="rome")], evaluators=[Judge()])
    good, bad = (await dataset.evaluate(str.upper, progress=False)).cases
    assert (good.scores["correctness"].value, good.evaluator_failures) == (0.8, [])
    assert (bad.scores, bad.assertions, len(bad.evaluator_failures)) == ({}, {}, 1)


def test_the_fingerprint_follows_everything_that_could_change_a_verdict(provider, monkeypatch):
    base = Judge("Polite")
    changes = [{"criterion": "Kind"}, {"model": "other"}, {"scale": 5}, {"threshold": 0.5}, {"votes": 3}]
    changes += [{"temperature": 0.0}, {"include_tools": False}]
    seen = {base.fingerprint, *(replace(base, **change).fingerprint for change in changes)}
    assert replace(base, timeout=5).fingerprint == pickle.loads(pickle.dumps(base)).fingerprint == base.fingerprint
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert len({*seen, Judge("Polite").fingerprint}) == len(changes) + 2


def test_a_judge_in_a_dataset_file(provider, project):
    cases = {"cases": [{"inputs": "hi"}], "evaluators": [{"Judge": {"criterion": "Polite", "scale": [1, 5]}}]}
    (project / "cases.json").write_text(json.dumps(cases))
    provider.default = "Score: 4"
    (judge,) = spanlab.evals.load_dataset("cases.json").evaluators
    assert judge.judge("Hello").value == 0.75
