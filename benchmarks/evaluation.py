"""A code evaluator against pydantic-evals, and how `eval` grows with the number of spans and cases.

Run `python -m benchmarks.evaluation [SPANS]`. SPANS is the large store's size: 100,000 unless given.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.harness import report, scratch

ITEMS = 10_000
ROUNDS = 3


def work(*steps: tuple[str, int]) -> list[dict]:
    """Each step in a process of its own, one after another on the same new store."""
    worker = Path(__file__).with_name("evaluation_worker.py")
    with scratch() as (folder, environment):
        commands = [[sys.executable, worker, job, str(count)] for job, count in steps]
        return [json.loads(subprocess.check_output(command, cwd=folder, env=environment)) for command in commands]


def main(large: int = 100_000) -> None:
    steps = ("fill", ITEMS), ("eval", ITEMS), ("eval", ITEMS), ("upstream", ITEMS)
    rounds = [work(*steps)[1:] for _ in range(ROUNDS)]
    assert all((first["cached"], again["cached"]) == (0, ITEMS) for first, again, _ in rounds)
    first, again, peer = (median(one["cpu_s"] for one in taken) / ITEMS * 1e6 for taken in zip(*rounds, strict=True))
    report("A code evaluator, CPU an item, with reading and saving", "us", first, {"pydantic-evals": peer}, at_most=0.5)
    report("The same, on an unchanged rerun", "us", again, {"pydantic-evals": peer}, at_most=0.1)

    _, *runs = work(("fill", large), ("eval", large), ("eval", large))
    report(f"`eval` on {large:,} spans, CPU an item", "us", runs[0]["cpu_s"] / large * 1e6)
    report(f"`eval` on {large:,} spans, peak memory", "MB", max(run["peak_mb"] for run in runs), at_most=300)
    for count in 1000, 10_000:
        (run,) = work(("cases", count))
        report(f"`eval` with a task on {count:,} cases, CPU a case", "us", run["cpu_s"] / count * 1e6)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
