"""The CPU that tracing adds to one OpenAI call on the caller's thread, beside langfuse and OpenInference.

The call has six messages and 2.5 KB of text. Each tracer runs with its default batching, and exports to a local sink
or, for spanlab, to its store. `clients_worker.py` says how a round is timed.
"""

import subprocess
import sys
from contextlib import ExitStack
from functools import partial

import openai

import spanlab
from benchmarks import harness
from tests.support.components import ROOT, python_with
from tests.support.provider import Provider, Turn

CASES = {
    "whole": ("One OpenAI call, added CPU on the caller's thread", 0.33),
    "streamed": ("The same, streamed in 200 chunks", 0.15),
}


def main():
    packages = "langfuse", "openinference-instrumentation-openai", f"openai=={openai.__version__}"
    peers = python_with("client-tracers", *packages, spanlab=False)
    pythons = {"spanlab": sys.executable, "langfuse": peers, "OpenInference": peers}
    calls = dict.fromkeys(pythons, 0)
    with harness.scratch() as (folder, environment), ExitStack() as stack:
        environment |= {"PYTHONPATH": str(ROOT), "SPANLAB_STORE": str(folder / "spans.db")}
        sinks = {name: stack.enter_context(Provider(default=Turn(body=b""))) for name in pythons}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": None, "text": True, "bufsize": 1}
        workers = {}
        for name, python in pythons.items():
            command = [python, "-m", "benchmarks.clients_worker", name, sinks[name].root]
            workers[name] = stack.enter_context(harness.running(command, cwd=folder, env=environment, **pipes))

        def one_round(name, case):
            print(case, file=workers[name].stdin)
            added, made = workers[name].stdout.readline().split()
            calls[name] += int(made)
            return float(added)

        for case, (work, target) in CASES.items():
            added = harness.alternate({name: partial(one_round, name, case) for name in pythons}, rounds=7)
            harness.report(work, "us", added.pop("spanlab"), added, at_most=target)

        # A tracer that recorded nothing, or that also traced the untraced calls, would look fast.
        with spanlab.open_store(folder / "spans.db") as store:
            assert store.metrics().model_calls == calls["spanlab"]
        assert all(sinks[name].requests for name in pythons if name != "spanlab")


if __name__ == "__main__":
    main()
