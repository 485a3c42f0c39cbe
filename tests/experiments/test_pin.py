import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spanlab
from spanlab.experiments.pin_source import _literal
from spanlab.model import Batch
from spanlab.sdk.answers import marked_tools
from tests.support.provider import Provider, Turn

APP = """
import json
from pathlib import Path
import openai, spanlab

client = openai.OpenAI(max_retries=0)

@spanlab.tool
def charge(amount: int) -> str:
    Path("charged").touch()
    return "paid"

def quote(item):
    return 40

def pair(one, other): ...

@spanlab.agent
def answer(question, customer="guest"):
    messages = [{"role": "system", "content": "You sell tea."}, {"role": "user", "content": question}]
    while (reply := client.chat.completions.create(model="m", messages=messages).choices[0].message).tool_calls:
        messages.append(reply)
        for call in reply.tool_calls:
            result = globals()[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": str(result)})
    return reply.content
"""
HOSTILE = 'Tea """ \\ \'); import os #\n\x1b[2J' + "é" * 100
CHARGE, QUOTE = Turn(tools=[("charge", {"amount": 40})]), Turn(tools=[("quote", {"item": "tea"})])


@pytest.fixture
def traced(monkeypatch):
    """Runs the application in this process against a script, and gives the stored trace's id."""
    Path("teashop.py").write_text(APP)
    monkeypatch.syspath_prepend(Path.cwd())

    def run(*script):
        with Provider(*script) as provider, spanlab.capture() as captured, monkeypatch.context() as patch:
            for name, value in provider.environment.items():
                patch.setenv(name, value)
            sys.modules.pop("teashop", None)
            teashop = __import__("teashop")
            try:
                teashop.answer(HOSTILE, customer="ada")
            except teashop.openai.APIError:
                assert script[-1].status != 200
            teashop.client.close()
        Path("charged").unlink(missing_ok=True)
        with spanlab.open_store() as store:
            store.add(Batch([span.raw for span in captured.trace.spans]))
        return captured.trace.trace_id

    yield run
    sys.modules.pop("teashop", None)
    marked_tools.pop("charge", None)


def run_pytest(*options, **environment):
    """With no PYTHONPATH and no working folder on the path, as the `pytest` command runs."""
    command = [sys.executable, "-P", "-m", "pytest", "-q", "--rootdir", ".", *options]
    with Provider() as unused:
        environment = os.environ | {"OPENAI_BASE_URL": unused.url} | environment
        result = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment, check=False)
    assert unused.requests == []
    return result


def test_pinned_tests_pass_offline_then_fail_on_a_change_and_can_be_recorded_again(cli, traced):
    plain, mixed, failed = traced(CHARGE, HOSTILE), traced(QUOTE, CHARGE, "Paid."), traced(CHARGE, Turn(status=500))
    for trace_id, name, *options in ((plain, "plain"), (mixed, "mixed", "--live-tools"), (failed, "failed")):
        result = cli("pin", trace_id, "--call", "teashop:answer", "-o", f"tests/test_{name}.py", *options)
        assert result.exit_code == 0, result.stderr
    source = Path("tests/test_mixed.py").read_text(encoding="utf-8")
    for expected in ('live_tools=["quote"]', 'customer="ada"', '(["quote", "charge"])', 'expect_output("Paid.")'):
        assert expected in source
    result = run_pytest()
    assert "3 passed" in result.stdout, result.stdout
    assert not Path("charged").exists()

    Path("teashop.py").write_text(APP.replace("You sell tea.", "You sell green tea."))
    result = run_pytest()
    assert "3 failed" in result.stdout
    assert "Step 1 of 3 (model m) differs" in result.stdout
    with Provider(CHARGE, HOSTILE) as provider:
        result = run_pytest("--spanlab-record", "tests/test_plain.py", **provider.environment)
    assert "1 passed" in result.stdout, result.stdout
    assert Path("charged").exists()
    assert "green tea" in Path("tests/recordings/plain.jsonl").read_text(encoding="utf-8")


def test_refusals_write_nothing(cli, traced):
    trace_id = traced(QUOTE, "40")

    def refused(*words, call="teashop:answer", output="test_a.py"):
        result = cli("pin", trace_id, "--call", call, "-o", output, *words)
        assert not Path("recordings").exists()
        return result.exit_code, result.stderr

    code, message = refused()
    assert code == 1
    assert "cannot be replayed: quote. Put @spanlab.tool" in message
    assert "--live-tools" in message
    assert refused(call="teashop:answer; import os")[0] == 2
    assert refused(output="test_a.txt")[0] == 2
    assert refused("--ignore", "(")[0] == 2
    assert "does not fit" in refused("--live-tools", call="teashop:pair")[1]
    Path("test_a.py").write_text("mine")
    assert "already exists" in refused("--live-tools")[1]
    words = ("--live-tools", "--force", "--input", "Tea, please")
    assert cli("pin", trace_id, "--call", "teashop:answer", "-o", "test_a.py", *words).exit_code == 0
    assert 'tools="live"):\n        spanlab_evals.run(answer, "Tea, please")' in Path("test_a.py").read_text()


TEXT = st.text() | st.text(" ab\n\"'\\\u2028", min_size=70, max_size=300)


@given(st.recursive(TEXT | st.none() | st.integers(), lambda v: st.lists(v) | st.dictionaries(TEXT, v), max_leaves=5))
def test_any_value_is_written_as_a_literal_of_itself(value):
    assert ast.literal_eval(_literal(value)) == value
