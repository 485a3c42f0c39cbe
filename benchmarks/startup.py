"""How long the import and two commands take, beside treval. Each store holds 10,000 spans."""

import subprocess
import sys
from pathlib import Path

from benchmarks.agent_traces import agent_batches
from benchmarks.harness import alternate, report, scratch, seconds
from spanlab.store import open_store
from tests.support.components import ROOT, python_with

FILL_TREVAL = "import treval\nstep = treval.tool(lambda n: 'result ' * 20)\nfor n in range(10_000): step(n)"


def main():
    peer = python_with("decorators", "logfire==6.3.*", "treval==0.2.3", spanlab=False)
    pythons = {"spanlab": Path(sys.executable), "treval": peer}
    subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "src"], check=True)
    with scratch() as (folder, environment):
        environment.pop("PYTHONDONTWRITEBYTECODE", None)

        def run(*command):
            subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)

        run(peer, "-c", FILL_TREVAL)
        with open_store(folder / ".spanlab" / "spans.db") as store:
            for batch in agent_batches(10_000):
                store.add(batch)
        commands = {
            "`import spanlab`": lambda name: (pythons[name], "-c", f"import {name}"),
            "`--help`": lambda name: (pythons[name].with_name(name), "--help"),
            "`spans`": lambda name: (pythons[name].with_name(name), "spans"),
        }
        for work, command in commands.items():
            taken = alternate({name: lambda c=command(name): seconds(lambda: run(*c)) * 1000 for name in pythons}, 15)  # noqa: B008
            report(work, "ms", taken.pop("spanlab"), taken, at_most=1)


if __name__ == "__main__":
    main()
