"""The CPU that judging an item takes, and items a second at equal concurrency, against an instant server."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import report, scratch
from tests.support.components import python_with
from tests.support.provider import Provider, Turn

ITEMS, CONCURRENCY, ROUNDS = 500, 16, 3
REASON = "The answer says where the order is."


def answer(request):
    """A passing verdict, in the form that each library asks for."""
    body = request.json
    if body.get("tools"):
        return Turn(tools=[(body["tools"][0]["function"]["name"], {"reason": REASON, "pass": True, "score": 1.0})])
    if body.get("response_format"):
        return json.dumps({"explanation": REASON, "label": "pass"})
    return json.dumps({"reason": REASON, "score": 9})


def main():
    pythons = {
        "spanlab": sys.executable,
        "pydantic-evals": sys.executable,
        "phoenix-evals": python_with("phoenix-evals", "arize-phoenix-evals", "openai", spanlab=False),
    }
    with Provider(default=answer) as provider, scratch() as (folder, environment):

        def measure(library):
            command = [pythons[library], Path(__file__).with_name("judging_worker.py"), library, ITEMS, CONCURRENCY]
            printed = subprocess.check_output(
                list(map(str, command)), cwd=folder, env=environment | provider.environment
            )
            return json.loads(printed.splitlines()[-1])

        rounds = [{library: measure(library) for library in pythons} for _ in range(ROUNDS)]
    cpu, rate = (
        {library: statistics.median(one[library][figure] for one in rounds) for library in pythons}
        for figure in ("cpu_ms", "items_per_s")
    )
    report("Judging, CPU an item", "ms", cpu.pop("spanlab"), cpu, at_most=1)
    work = f"Judging, {CONCURRENCY} at once"
    report(work, "items/s", rate["spanlab"], {"pydantic-evals": rate["pydantic-evals"]}, at_least=2.5)


if __name__ == "__main__":
    main()
