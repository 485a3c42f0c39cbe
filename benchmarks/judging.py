"""The CPU that judging an item takes, and items a second at equal concurrency, against an instant server."""

import json
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE

from benchmarks.harness import report, running, scratch
from tests.support.components import python_with
from tests.support.provider import Provider, Turn

ITEMS, CONCURRENCY, ROUNDS = 500, 16, 5
REASON = "The answer says where the order is."


def answer(request):
    """A passing verdict, in the form that each library asks for."""
    body = request.json
    if body.get("tools"):
        return Turn(tools=[(body["tools"][0]["function"]["name"], {"reason": REASON, "pass": True, "score": 1.0})])
    if body.get("response_format"):
        return json.dumps({"judge": {"explanation": REASON, "label": "pass"}})
    return json.dumps({"reason": REASON, "score": 9})


def main():
    pythons = {
        "spanlab": sys.executable,
        "pydantic-evals": sys.executable,
        "phoenix-evals": python_with("phoenix-evals", "arize-phoenix-evals", "openai", spanlab=False),
    }
    with Provider(default=answer) as provider, scratch() as (folder, environment), ExitStack() as stack:
        script = Path(__file__).with_name("judging_worker.py")
        options = {"cwd": folder, "env": environment | provider.environment, "stdin": PIPE, "stdout": PIPE}
        # The workers stay alive, so that their rounds follow each other within seconds and meet the same machine.
        workers = {
            library: stack.enter_context(running([python, script, library, ITEMS, CONCURRENCY], stderr=None, **options))
            for library, python in pythons.items()
        }

        def measure(worker):
            worker.stdin.write(b"\n")
            worker.stdin.flush()
            return json.loads(worker.stdout.readline())

        _warming_up, *rounds = [{name: measure(worker) for name, worker in workers.items()} for _ in range(1 + ROUNDS)]
    cpu, rate = (
        {library: statistics.median(one[library][figure] for one in rounds) for library in pythons}
        for figure in ("cpu_ms", "items_per_s")
    )
    report("Judging, CPU an item", "ms", cpu.pop("spanlab"), cpu, at_most=1)
    work = f"Judging, {CONCURRENCY} at once"
    report(work, "items/s", rate["spanlab"], {"pydantic-evals": rate["pydantic-evals"]}, at_least=2.5)


if __name__ == "__main__":
    main()
