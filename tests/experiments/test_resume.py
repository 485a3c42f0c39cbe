import json
import re
import subprocess
import sys

from spanlab.store import open_store
from tests.support.suites import write

AGENT = """
import asyncio, pathlib, signal

async def echo(text):
    if not (mark := pathlib.Path("interrupted")).exists():
        mark.touch()
        signal.raise_signal(signal.SIGINT)
        await asyncio.sleep(60)
    return text
"""


def test_a_resumed_comparison_keeps_its_gates_and_limits(project):
    write("agent.py", AGENT, imports="import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n")
    write("d.yaml", "cases: [{inputs: a, expected_output: b}]\nevaluators: [EqualsExpected]", imports="")

    def compare(words):
        command = [sys.executable, "-m", "spanlab", "compare", *words.split()]
        return subprocess.run(command, check=False, capture_output=True, encoding="utf-8", timeout=50)

    first = compare("--dataset d.yaml --candidate agent:echo --min-score 0.9 --max-cost 2 --timeout 40")
    assert first.returncode == 130, first.stderr
    run_id = re.search(r"--resume (\w+)", first.stderr)[1]
    second = compare(f"--resume {run_id} --timeout 30 --format json")
    result = json.loads(second.stdout)
    assert (second.returncode, result["runs_made"], result["gates"][0]["name"]) == (5, 5, "min-score 0.9")
    with open_store() as store:
        kept = store.run(run_id).settings["options"]
    assert (kept["max_cost"], kept["timeout"]) == (2, 30)
