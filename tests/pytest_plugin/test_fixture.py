import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import spanlab
from spanlab.evals import expect_output, expect_visited

TESTS = """
import asyncio
import pytest
import spanlab
from spanlab.evals import expect_completed, expect_not_visited, expect_ordered, expect_visited

@spanlab.tool
def fetch(): return 1

@spanlab.agent
def agent(): return fetch()

@spanlab.agent
async def waiter(): return await asyncio.to_thread(fetch)

def test_passes(spanlab_evals):
    agent()
    spanlab_evals.expect(expect_completed(), expect_ordered("agent", "fetch"))

def test_gathers(spanlab_evals):
    agent()
    spanlab_evals.expect(expect_visited("store"))
    spanlab_evals.expect(expect_completed(), expect_not_visited("fetch"))

@pytest.mark.asyncio
async def test_async(spanlab_evals):
    await waiter()
    spanlab_evals.expect(expect_ordered("waiter", "fetch"), expect_not_visited("agent"))

@pytest.mark.asyncio
async def test_async_fails(spanlab_evals):
    await waiter()
    spanlab_evals.expect(expect_visited("agent"))

def test_no_spans(spanlab_evals):
    spanlab_evals.expect(expect_not_visited("fetch"))

def test_several(spanlab_evals):
    agent(), agent()
    spanlab_evals.expect(spanlab_evals.traces[1], expect_completed())
    spanlab_evals.expect(expect_completed())

def test_also_raises(spanlab_evals):
    agent()
    spanlab_evals.expect(expect_visited("store"))
    raise ValueError("its own")

def test_never_given(spanlab_evals):
    agent()
    expect_completed()

def test_a_skip_hides_nothing(spanlab_evals):
    agent()
    spanlab_evals.expect(expect_visited("store"))
    pytest.skip()
"""


def test_outcomes_under_xdist():
    Path("test_agent.py").write_text(TESTS)
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-n",
        "1",
        "--junitxml",
        "out.xml",
        "test_agent.py",
    ]
    assert subprocess.run(command, capture_output=True, check=False).returncode == 1
    cases = {case.get("name"): list(case) for case in ElementTree.parse("out.xml").iter("testcase")}
    assert {name: "".join(part.tag for part in parts) for name, parts in cases.items()} == {
        "test_passes": "",
        "test_async": "",
        **dict.fromkeys(["test_gathers", "test_async_fails", "test_no_spans", "test_several"], "failure"),
        **dict.fromkeys(["test_also_raises", "test_never_given", "test_a_skip_hides_nothing"], "failure"),
    }
    said = {name: parts[0].text for name, parts in cases.items() if parts}
    assert "FAIL expect_visited(store): store was never visited. Path: agent → fetch" in said["test_gathers"]
    assert "FAIL expect_not_visited(fetch)" in said["test_gathers"]
    assert "made no span" in said["test_no_spans"]
    assert "made 2 traces" in said["test_several"]
    assert "its own" in said["test_also_raises"]
    assert "store was never visited" in said["test_also_raises"]


def test_a_run_that_does_not_use_it_imports_nothing_more():
    code = (
        "import pytest, sys; before = set(sys.modules); import spanlab.pytest_plugin; print(*set(sys.modules) - before)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert loaded == {"spanlab", "spanlab._exports", "spanlab.pytest_plugin", "spanlab.pytest_plugin.hooks"}


def test_run_makes_one_trace_of_any_sort_of_function(spanlab_evals):
    word = spanlab.tool(name="word")(lambda text: text)

    async def coroutine():
        return word("a") + word("b")

    async def stream():
        yield word("a")
        yield word("b")

    for function, result in ((coroutine, "ab"), (stream, ["a", "b"]), (lambda: (word(w) for w in "ab"), ["a", "b"])):
        assert spanlab_evals.run(function) == result
        assert spanlab_evals.expect(expect_visited("word", at_least=2), expect_output("ab")).passed
    assert len(spanlab_evals.traces) == 3
