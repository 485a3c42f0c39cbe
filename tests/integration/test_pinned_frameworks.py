"""Each framework is traced by its own instrumentation, pinned, and replayed with the model server stopped."""

import os
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

import spanlab
from tests.support.components import python_with
from tests.support.provider import Provider, Turn

SCRIPT = (
    Turn("Let me look.", reasoning="Find it first.", tools=[("look_up", {"order": 7}), ("note", {"text": "12"})]),
    Turn(tools=[("refund", {"order": 7, "amount": 40})]),
    "Order 7 is refunded.",
)
NO_TELEMETRY = {"LANGSMITH_TRACING": "false", "LANGCHAIN_TRACING_V2": "false", "LOGFIRE_SEND_TO_LOGFIRE": "false"}
# Otherwise each of the processes compiles its framework again.
KEEP_BYTECODE = {"PYTHONDONTWRITEBYTECODE": ""}
CHANGES = """
import pytest

@pytest.fixture(autouse=True, params=["same", "prompt", "argument"])
def change(request, monkeypatch):
    if request.param == "prompt":
        monkeypatch.setattr("business.PROMPT", "You handle refunds. Be brief.")
    if request.param == "argument":
        monkeypatch.setattr("business.FEE", 5)
"""


@pytest.fixture(scope="module")
def python():
    instrumentors = ("openinference-instrumentation-langchain", "openinference-instrumentation-openai-agents")
    return python_with("agent-frameworks", "pytest", "langgraph", "langchain-openai", "openai-agents", *instrumentors)


@pytest.mark.parametrize("module", ["on_openai", "on_pydantic_ai", "on_langgraph", "on_agents_sdk"])
def test_traced_pinned_replayed_and_changed(python, project, module):
    def run(*words, **environment):
        environment = os.environ | NO_TELEMETRY | KEEP_BYTECODE | {"OPENAI_BASE_URL": provider.url} | environment
        return subprocess.run([python, *words], capture_output=True, encoding="utf-8", env=environment, check=False)

    shutil.copytree(Path(__file__).with_name("agents"), project, dirs_exist_ok=True)
    # In production the tools may or may not have been marked yet.
    with Provider(*SCRIPT, *SCRIPT) as provider:
        for name, unmarked in (("before", "1"), ("after", "")):
            traced = run("trace_one.py", module, UNMARKED=unmarked, SPANLAB_STORE=f"{name}.db", **provider.environment)
            assert traced.returncode == 0, traced.stderr
    Path("side-effect").unlink()
    commands = []
    for name in ("before", "after"):
        with spanlab.open_store(f"{name}.db") as store:
            (trace,) = store.traces(kind="llm")
        options = ("--call", f"{module}:answer", "-o", f"tests/test_{name}.py", "--store", f"{name}.db")
        commands.append(["pin", trace.trace_id, *options])
    # One process for both, since importing a framework takes most of the time.
    pinned = run("-c", f"from spanlab.cli.app import app\nfor words in {commands}: app(words, standalone_mode=False)")
    assert pinned.stderr.count("Wrote tests") == 2, pinned.stderr

    Path("tests/conftest.py").write_text(CHANGES)
    result = run("-m", "pytest", "--rootdir", ".", "--junitxml", "out.xml", "tests")
    cases = ElementTree.parse("out.xml").iter("testcase")
    outcomes = {case.get("name"): "".join(part.get("message") for part in case) for case in cases}
    assert len(outcomes) == 6, result.stdout
    for name in ("before", "after"):
        assert 'expect_output("Order 7 is refunded.")' in Path(f"tests/test_{name}.py").read_text(encoding="utf-8")
        assert outcomes[f"test_{name}[same]"] == "", result.stdout
        assert "Step 1 of 6 (model gpt-5-mini) differs" in outcomes[f"test_{name}[prompt]"]
        assert "+ You handle refunds. Be brief." in outcomes[f"test_{name}[prompt]"]
        assert "Step 5 of 6 (tool refund) differs" in outcomes[f"test_{name}[argument]"]
        assert "+ amount: 35" in outcomes[f"test_{name}[argument]"]
    assert not Path("side-effect").exists()
