import pytest
from pydantic_evals import Dataset

from spanlab.demo.agent import calculator
from spanlab.demo.scripted import scripted_model
from spanlab.model import Batch
from spanlab.store import open_store
from tests.support.spans import llm


def test_the_demo_runs_the_whole_loop_apart_from_the_users_store(cli, project, monkeypatch):
    own = open_store(project / "own.db")
    own.add(Batch([llm("mine")]))
    monkeypatch.setenv("SPANLAB_STORE", own.location)
    result = cli("demo")
    assert (result.exit_code, result.stderr) == (0, "")
    for part in ("are scripted", "execute_tool calculator", "faithfulness", "with calculator is better than without"):
        assert part in result.stdout
    assert len(Dataset.from_file(project / ".spanlab/demo/travel.yaml").cases) == 12
    suggested = next(line for line in result.stdout.splitlines() if line.startswith("  spanlab trace "))
    assert "Belém Tower" in cli(*suggested.split()[1:]).stdout

    refused = cli("demo", "--store", own.location)
    assert (refused.exit_code, "holds traces of your own" in refused.stderr, own.count()) == (2, True, 1)


def test_a_named_model_is_called_and_a_second_demo_replaces_the_first(cli, monkeypatch):
    no_key = cli("demo", "--model", "gpt-5-mini")
    assert (no_key.exit_code, "OPENAI_API_KEY" in no_key.stderr) == (3, True)
    store = open_store("demo.db")
    store.add(Batch([llm("earlier", attributes={"spanlab.tags": ["spanlab-demo"]})]))
    with scripted_model() as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        result = cli("demo", "--model", "my-model", "--store", "demo.db")
    assert (result.exit_code, "The model is my-model." in result.stdout) == (0, True)
    assert [group.key for group in store.metrics(by="model").groups] == ["my-model"]
    assert store.count_traces(exclude_tags="spanlab-demo") == 0


def test_the_calculator_runs_no_code():
    assert calculator("-6 * 9 / 5 + (30 + 2)") == 21.2
    with pytest.raises(ValueError, match="malformed"):
        calculator("print(1)")
