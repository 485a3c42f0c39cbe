import pytest

from spanlab.llm import Model, judge_name, qualified
from spanlab.llm.parameters import translate
from spanlab.model import ConfigError


@pytest.mark.parametrize(
    ("name", "plain", "with_base_url"),
    [
        ("gpt-5-mini", "openai-chat:gpt-5-mini", "openai-chat:gpt-5-mini"),
        ("meta/llama:free", "openrouter:meta/llama:free", "openai-chat:meta/llama:free"),
        ("anthropic:claude", "anthropic:claude", "anthropic:claude"),
        ("ollama:llama3:8b", "ollama:llama3:8b", "ollama:llama3:8b"),
        ("llama3:8b", "llama3:8b", "openai-chat:llama3:8b"),
        ("ft:gpt-4o:acme", "openai-chat:ft:gpt-4o:acme", "openai-chat:ft:gpt-4o:acme"),
    ],
)
def test_names(name, plain, with_base_url, monkeypatch):
    assert qualified(name) == plain
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    assert qualified(name) == with_base_url


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gpt-5-mini", "OPENAI_API_KEY"),
        ("vendor/model", "OPENROUTER_API_KEY"),
        ("anthropic:claude", "ANTHROPIC_API_KEY"),
        ("opnai:gpt-5", "Unknown model"),
    ],
)
def test_a_model_that_cannot_be_used_says_why_in_one_line(name, cause):
    with pytest.raises(ConfigError, match=cause) as raised:
        Model.of(name)
    assert "\n" not in str(raised.value)


def test_the_judge_comes_from_the_option_then_the_environment_then_the_configuration(project, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "set")
    with pytest.raises(ConfigError, match='judge = "anthropic:claude-haiku-4-5"'):
        judge_name()
    (project / "spanlab.toml").write_text('judge = "configured"')
    assert judge_name() == "configured"
    monkeypatch.setenv("SPANLAB_JUDGE", "exported")
    assert (judge_name(), judge_name("given")) == ("exported", "given")


SCHEMA = {"type": "object"}
CHAT = {
    "stream": True,
    "seed": 7,
    "stop": "END",
    "max_completion_tokens": 50,
    "tool_choice": {"type": "function", "function": {"name": "weather"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "out", "schema": SCHEMA}},
}


def test_the_same_api_gets_every_parameter_but_streaming():
    assert translate(CHAT | {"logprobs": True}, "chat", "chat") == (
        {name: value for name, value in CHAT.items() if name != "stream"} | {"logprobs": True},
        [],
    )


def test_parameters_cross_between_apis_and_the_rest_are_named():
    messages = {
        "stop_sequences": ["END"],
        "max_tokens": 50,
        "tool_choice": {"type": "tool", "name": "weather"},
        "output_config": {"format": {"type": "json_schema", "schema": SCHEMA}},
    }
    responses = {
        "max_output_tokens": 50,
        "tool_choice": {"type": "function", "name": "weather"},
        "text": {"format": {"type": "json_schema", "name": "out", "schema": SCHEMA}},
    }
    assert translate(CHAT, "chat", "messages") == (messages, ["seed"])
    assert translate(CHAT, "chat", "responses") == (responses, ["seed", "stop"])
    back = {"max_tokens": 50, "tool_choice": CHAT["tool_choice"], "response_format": CHAT["response_format"]}
    assert translate(responses, "responses", "chat") == (back, [])


def test_fields_without_a_counterpart_are_named():
    config = {"effort": "max", "format": {"type": "json_schema", "schema": SCHEMA}}
    assert translate({"output_config": config}, "messages", "chat")[1] == ["output_config.effort"]


@pytest.mark.parametrize(
    ("name", "effort", "dropped"),
    [
        ("gpt-4o", None, []),
        ("gpt-5-mini", None, ["temperature", "top_p"]),
        ("gpt-5.2", None, []),
        ("openai:gpt-5.2", "high", ["temperature", "top_p"]),
        ("anthropic:claude-haiku-4-5", None, ["top_p"]),
        ("anthropic:claude-opus-5", None, ["temperature", "top_p"]),
        ("openai/gpt-5-mini", None, []),
    ],
)
def test_parameters_that_a_model_refuses_are_left_out_and_named(monkeypatch, name, effort, dropped):
    for provider in ("OPENAI", "ANTHROPIC", "OPENROUTER"):
        monkeypatch.setenv(f"{provider}_API_KEY", "unused")
    kept, named = Model.of(name).translate({"temperature": 0, "top_p": 0.9, "reasoning_effort": effort})
    assert (named, kept.keys() & set(dropped)) == (dropped, set())
