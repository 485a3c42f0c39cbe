"""How soon the dashboard and its pages appear in chromium, and how long the export and triage take."""

import statistics
import subprocess
import sys
import time

import spanlab
from benchmarks.agent_traces import agent_batches
from benchmarks.harness import report, scratch, seconds
from spanlab.model import Batch
from tests.support import spans
from tests.support.browser import chromium, dashboard

ROUNDS = 5
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def large_trace(name):
    """5,000 spans. Each round opens another such trace, so that none comes from a cache."""
    yield spans.agent("planner", id=name, trace=name, ms=500_000)
    for n in range(4999):
        where = {"trace": name, "parent": name, "at": 100 * n, "ms": 90}
        if n % 2:
            yield spans.llm(f"{name} {n}", f"Question {n}. " * 20, f"Answer {n}. " * 20, **where)
        else:
            yield spans.tool("look_up", {"page": n}, f"Result {n}. " * 20, id=f"{name} {n}", **where)


def main():
    with scratch() as (folder, environment), chromium() as browser, spanlab.open_store(folder / "spans.db") as store:
        for batch in agent_batches(10_000):
            store.add(batch)
        page = browser.new_page()

        def opening(address):
            return seconds(lambda: (page.goto(address), page.evaluate(PAINTED)))

        def starting():
            began = time.perf_counter()
            with dashboard(store.location) as url:
                opening(url)
                return time.perf_counter() - began

        def command(*words):
            line = [sys.executable, "-m", "spanlab", *words, "--store", store.location]
            return seconds(lambda: subprocess.run(line, env=environment, cwd=folder, capture_output=True, check=True))

        started = statistics.median(starting() for _ in range(ROUNDS))
        report("`dashboard` until its overview of 10,000 spans is painted", "s", started)
        report("`dashboard --export`, 200 traces", "s", command("dashboard", "--export", "report.html"))
        report("`triage`, 1,000 traces", "s", command("triage"))
        with dashboard(store.location) as url:
            for title, path in {"The overview": "/", "The list of traces": "/traces"}.items():
                report(f"{title}, painted", "s", statistics.median(opening(url + path) for _ in range(ROUNDS)))
            page.goto("about:blank")
            names = [f"large {number}" for number in range(ROUNDS)]
            for name in names:
                store.add(Batch(list(large_trace(name))))
            opened = statistics.median(opening(f"{url}/traces/{spans.trace_id(name)}") for name in names)
            report("A trace of 5,000 spans, painted", "s", opened, at_most=1)


if __name__ == "__main__":
    main()
