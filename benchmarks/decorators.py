"""The CPU that `@tool` costs a call, beside logfire's and treval's decorators.

Each records the arguments and the result. logfire exports to a local sink and stores nothing, so only treval is
compared on the second row. `decorators_worker.py` says how a round is timed.
"""

import json
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

import spanlab
from benchmarks import harness
from tests.support.components import ROOT, python_with
from tests.support.provider import Provider, Turn

CALLS, ROUNDS = 500, 5


def main():
    peers = python_with("decorators", "logfire==6.3.*", "treval==0.2.3", spanlab=False)
    pythons = {"spanlab": sys.executable, "logfire": peers, "treval": peers}
    with harness.scratch() as (folder, environment), ExitStack() as stack:
        environment |= {"PYTHONPATH": str(ROOT), "SPANLAB_STORE": str(folder / "spans.db")}
        sink = stack.enter_context(Provider(default=Turn(body=b"")))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": None, "text": True, "bufsize": 1}
        workers = {}
        for name, python in pythons.items():
            command = [python, "-m", "benchmarks.decorators_worker", name, sink.root]
            workers[name] = stack.enter_context(harness.running(command, cwd=folder, env=environment, **pipes))

        totals = {name: [] for name in pythons}

        def one_round(name):
            print(CALLS, file=workers[name].stdin)
            figures = json.loads(workers[name].stdout.readline())
            totals[name].append(figures["stored"])
            return figures["caller"]

        caller = harness.alternate({name: partial(one_round, name) for name in pythons}, ROUNDS)
        harness.report("`@tool`, CPU on the caller's thread", "us", caller.pop("spanlab"), caller, at_most=0.5)
        treval = {"treval": median(totals["treval"])}
        harness.report("`@tool`, all CPU until stored", "us", median(totals["spanlab"]), treval, at_most=0.25)

        # A decorator that recorded nothing would look fast.
        with (
            spanlab.open_store(folder / "spans.db") as ours,
            closing(sqlite3.connect(folder / ".treval/spans.db")) as db,
        ):
            assert ours.count() == db.execute("SELECT count(*) FROM spans").fetchone()[0] == CALLS * ROUNDS
        assert sink.requests


if __name__ == "__main__":
    main()
