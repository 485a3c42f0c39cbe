"""How evaluating grows with its input: many cases, one long trace, a long conversation, large images, many tests.

Each piece of work runs in a forked process, so the times leave out Python's start and the imports.
`python -m benchmarks.cases [GROUP...]` runs only the groups named: cases, trace, conversation, images, pytest.
"""

import base64
import csv
import io
import json
import multiprocessing
import os
import random
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pytest
from click.testing import CliRunner
from pydantic_evals.evaluators import MaxToolCalls, ToolCorrectness

import spanlab
from benchmarks.harness import scratch
from spanlab import evals
from spanlab.cli.app import app
from spanlab.model import Batch, Score, attributes
from tests.support.spans import agent, llm, tool, trace_id

APP = """
def answer(question: str): return f"Order {question.split()[3]} has left.\\n" * 8
def worse(question: str): return answer(question) if int(question.split()[3]) % 10 else "No."
"""
SUITE = """
from shop import answer
from spanlab.evals import Suite
Suite("orders", task=answer, dataset="cases.yaml")
"""
TESTS = """
import pytest, spanlab
from spanlab.evals import expect_completed, expect_ordered

@spanlab.tool
def fetch(order): return "left"

@spanlab.agent
def answer(order): return fetch(order)

@pytest.mark.parametrize("order", range({size}))
def test_order(order, spanlab_evals):
    answer(order)
    spanlab_evals.expect(expect_completed(), expect_ordered("fetch"))
"""


def command(line):
    def run(_size):
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output[-2000:]

    return run


def store_spans(spans):
    with spanlab.open_store() as store:
        for start in range(0, len(spans), 500):
            store.add(Batch(spans[start : start + 500]))


def many_calls(size):
    Path("shop.py").write_text(APP)
    Path("suite.py").write_text(SUITE)
    said = [(f"Where is order {n} now? " * 4, f"Order {n} has left.\n" * 8) for n in range(size)]
    store_spans([llm(f"c{n}", ask, reply, trace=n, at=1000 * n) for n, (ask, reply) in enumerate(said)])


def equals(ctx):
    return ctx.output == ctx.expected_output


def judged_by_code(_size):
    """A run whose scores count as a judge's, with no model to wait for."""
    with spanlab.open_store() as store:
        spanlab.score(store.spans(kind="llm", limit=None), evals.metric(name="kind", judge=True)(lambda ctx: True))


def fill_in_sheet(size):
    with Path("sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["id"], "pass" if n % 9 else "fail") for n, row in enumerate(csv.DictReader(file))]
    with Path("labels.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("id", "label"), *rows])
    command("label labels.csv")(size)


def in_python(_size):
    sys.path.insert(0, "")
    import shop

    spanlab.compare("cases.json", [shop.answer, shop.worse], evaluators=equals, early_stop=False).to_html("c.html")


def last_run(options):
    def run(size):
        with spanlab.open_store() as store:
            (latest,) = store.runs(kind="test", limit=1)
        command(f"evals {latest.run_id} {options}")(size)

    return run


def to_file(_size):
    with spanlab.open_store() as store:
        spanlab.to_dataset(store.spans(kind="llm", limit=None)).to_file("python.yaml")


def with_evaluator(_size):
    document = json.loads(Path("cases.json").read_text())
    Path("scored.json").write_text(json.dumps(document | {"evaluators": ["EqualsExpected"]}))


CASES = {
    None: many_calls,
    "`dataset`, as YAML": command("dataset -o cases.yaml"),
    "`dataset`, as JSON": lambda size: (command("dataset -o cases.json")(size), with_evaluator(size)),
    "`to_dataset().to_file()`": to_file,
    "`load_dataset`, YAML": lambda _: evals.load_dataset("cases.yaml"),
    "`eval --save-baseline`": command("eval --suites-path suite.py --save-baseline base.json"),
    "`test run --baseline`, three reports": command(
        "test run suite.py --baseline base.json --report html=r.html --report junit=r.xml --report markdown=r.md"
    ),
    "`evals`": command("evals"),
    "`evals RUN`, as JSON": last_run("-o run.json"),
    "`compare`, stopping early": command("compare --dataset scored.json --candidate shop:answer shop:worse --seed 1"),
    "`spanlab.compare`, every case, as HTML": in_python,
    "`replay`": command("replay cases.json --candidate shop:worse"),
    "`spanlab.score`": judged_by_code,
    "`label -o`": command("label -l 0 -o sheet.csv"),
    "`label FILE`": fill_in_sheet,
    "`calibrate`": command("calibrate"),
}


def _message(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]}


def _root(size, given):
    Path("shop.py").write_text(
        "import spanlab\ndef answer(question): ...\n@spanlab.tool\ndef fetch(order): ...", encoding="utf-8"
    )
    said = {attributes.INPUT: json.dumps({"question": given}), attributes.OUTPUT: json.dumps("They have left.")}
    return agent("shop", ms=200 * size + 200, attributes=said | {attributes.KIND: "agent"})


def _fetch(n):
    marked = {attributes.KIND: "tool"}
    return tool("fetch", {"order": n}, "left", id=f"t{n}", parent="shop", at=200 * n + 110, ms=50, attributes=marked)


def long_trace(size):
    calls = [llm(f"c{n}", f"Order {n}?", f"Order {n} has left.", parent="shop", at=200 * n) for n in range(size // 2)]
    store_spans([_root(size, "My orders?"), *calls, *map(_fetch, range(size // 2))])


def long_conversation(size):
    """Each call sends the whole history again, so ten times the turns are a hundred times the text."""
    history, spans = [], [_root(size, "My orders?")]
    for n in range(size):
        history.append(_message("user", f"Where is order {n} now? " * 20))
        sent = {attributes.INPUT_MESSAGES: json.dumps(history)}
        spans += [llm(f"c{n}", None, f"Order {n} has left. " * 25, parent="shop", at=200 * n, attributes=sent)]
        history.append(_message("assistant", f"Order {n} has left. " * 25))
    store_spans([*spans, *map(_fetch, range(size))])


def large_images(size):
    """Five calls that each send an image of `size` KB."""
    data = base64.b64encode(random.Random(0).randbytes(size * 1000)).decode()
    image = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": data}
    sent = {attributes.INPUT_MESSAGES: json.dumps([_message("user", "What is this?", image)])}
    calls = [llm(f"c{n}", None, "A parcel.", parent="shop", at=200 * n, attributes=sent) for n in range(5)]
    store_spans([_root(5, ["What is this?", f"data:image/png;base64,{data}"]), *calls, *map(_fetch, range(5))])


def on_the_trace(work):
    def run(_size):
        with spanlab.open_store() as store:
            work(store.trace(trace_id("t")))

    return run


def expectations(trace):
    calls = [("fetch", span.input) for span in trace.tool_calls]
    report = evals.evaluate(
        trace,
        evals.expect_completed(),
        evals.expect_ordered(["fetch"] * len(calls)),
        evals.expect_not_visited("refund"),
        evals.expect_max_steps(10**6),
        evals.expect_max_cost(100),
        evals.expect_output(contains="left"),
        evals.expect_tool_calls(calls),
        evals.expect_tool_calls(calls[::-1], "any_order"),
        evals.expect_tool_calls(calls[::-1], "superset", arguments="subset"),
    )
    assert report, report


def bridge(trace):
    report = evals.evaluate(trace, MaxToolCalls(10**6), ToolCorrectness(["fetch"] * len(trace.tool_calls)))
    assert report, report


ONE_TRACE = {
    "reading it": on_the_trace(lambda trace: [span.input for span in trace.spans]),
    "nine expectations": on_the_trace(expectations),
    "two pydantic-evals evaluators": on_the_trace(bridge),
    "`spanlab.score`, each span": on_the_trace(lambda t: spanlab.score(t.spans, lambda c: Score("", 1, bool(c.trace)))),
    "the judge's prompt for the trace": command("judge --traces --dry-run"),
    "the judge's prompt for each call": command("judge -l 0 --dry-run"),
    "`to_dataset`, each call": on_the_trace(spanlab.to_dataset),
    "`to_dataset`, the run": on_the_trace(lambda trace: spanlab.to_dataset(trace, level="run")),
    "`dataset`": command("dataset -o cases.yaml"),
    "`pin`": command(f"pin {trace_id('t')} --call shop:answer -o test_shop.py"),
}


def fixture_tests(size):
    Path("test_orders.py").write_text(TESTS.format(size=size))
    plain = TESTS.replace(", spanlab_evals", "").rpartition("    spanlab_evals")[0]
    Path("test_plain.py").write_text(plain.format(size=size))


def run_pytest(file):
    def run(_size):
        with redirect_stdout(io.StringIO()) as printed:
            code = pytest.main([file, "--disable-plugin-autoload", "-p", "spanlab.pytest_plugin.hooks"])
        assert code == 0, printed.getvalue()[-2000:]

    return run


GROUPS = {
    "cases": ("Cases", (100, 1000, 10_000), CASES),
    "trace": ("Spans in a trace", (100, 1000, 10_000), {None: long_trace} | ONE_TRACE),
    "conversation": ("Turns (the text grows with their square)", (20, 200), {None: long_conversation} | ONE_TRACE),
    "images": ("KB an image", (500, 5000), {None: large_images} | ONE_TRACE),
    "pytest": (
        "Tests",
        (100, 1000, 10_000),
        {None: fixture_tests, "no fixture": run_pytest("test_plain.py"), "the fixture": run_pytest("test_orders.py")},
    ),
}


def measure(group, name, size):
    """Seconds, CPU seconds, and the megabytes that the work added at its peak."""
    held, started, used = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter(), time.process_time()
    GROUPS[group][2][name](size)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return time.perf_counter() - started, time.process_time() - used, (peak - held) / 1024


def forked(folder, *work):
    with chdir(folder), ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure, *work).result()


def main(groups):
    for module in (
        "cli.running",
        "cli.compare",
        "llm.model",
        "experiments.comparing",
        "experiments.pin",
        "reports.html",
    ):
        __import__(f"spanlab.{module}")
    __import__("pydantic_ai.models.openai")
    with scratch() as (home, environment):
        os.environ.clear()
        os.environ.update(environment, SPANLAB_JUDGE="openai:gpt-6-luna", OPENAI_API_KEY="unused")
        for group in groups or GROUPS:
            noun, sizes, works = GROUPS[group]
            folders = [home / f"{group}-{size}" for size in sizes]
            for folder in folders:
                (folder / ".git").mkdir(parents=True)
            headings = [noun, *(f"{size:,}" for size in sizes), "CPU", "CPU, last step", "Memory added"]
            print(f"\n| {' | '.join(headings)} |\n|{' --- |' * len(headings)}", flush=True)
            for name in works:
                took = [forked(folder, group, name, size) for folder, size in zip(folders, sizes, strict=True)]
                (_, cpu_before, held_before), (_, cpu, held) = took[-2:]
                growth = f"{cpu:.2f} s", f"{cpu / cpu_before:.1f}x", f"{held_before:.0f} to {held:.0f} MB"
                if name:
                    print(f"| {' | '.join([name, *(f'{one[0]:.2f} s' for one in took), *growth])} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
