"""Times every command, Python call and HTTP route that reads or writes spans, and prints one Markdown table.

Each cell is one run: its time, and its process's peak memory in MB. Progress goes to standard error.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.harness import scratch
from benchmarks.sweep import work
from benchmarks.sweep.measuring import Usage, command, serving
from tests.support.components import ROOT
from tests.support.provider import Provider

STORES = {
    "100": "100 spans",
    "10000": "10,000",
    "million": "1,000,000",
    "trace": "Traces of 10,000",
    "conversation": "200 turns",
    "images": "5 MB images",
}
WORKER = [sys.executable, "-m", "benchmarks.sweep.worker"]
VERDICT = json.dumps({"reason": "It answers the question.", "score": 9})


class Sweep:
    """One store's column. All of it runs on a copy of the store, in a folder of its own."""

    def __init__(self, name, options, folder, environment):
        self.name, self.options, self.folder = name, options, folder
        own = {"SPANLAB_STORE": str(folder / "spans.db"), "PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
        self.where = {"cwd": folder, "env": environment | own}
        self.facts = {"python": sys.executable}

    def measurements(self):
        """Each row's title, with a function that measures it."""
        (self.folder / "evals").mkdir()
        (self.folder / "evals" / "replies.py").write_text(work.SUITE)
        (self.folder / "program.py").write_text(work.PROGRAM)
        yield from self._fill()
        self.facts |= json.loads(subprocess.check_output([*WORKER, "describe"], **self.where))
        with serving("serve", "--store", "received.db", **self.where) as receiver:
            self.facts["receiver"] = receiver.url
            yield from self._commands(self._chosen(work.COMMANDS))
        yield from self._python()
        yield from self._requests()
        yield from self._commands(self._chosen(work.CHANGING))

    def _chosen(self, rows):
        if self.options.only:
            return [row.lstrip("*") for row in rows if re.search(self.options.only, row.lstrip("*"))]
        return [row.lstrip("*") for row in rows if self.name != "million" or not row.startswith("*")]

    def _fill(self):
        """A million spans are piped in, since their file would take 4 GB. A kept store has no figures for this."""
        kept = self.options.keep and self.options.keep / self.name / "spans.db"
        if self.name != "million":
            with (self.folder / "input.jsonl").open("wb") as file:
                subprocess.run([*WORKER, "lines", self.name], stdout=file, check=True, **self.where)
        if kept and kept.exists():
            shutil.copyfile(kept, self.folder / "spans.db")
            return
        if self.name == "million":
            with subprocess.Popen([*WORKER, "lines", self.name], stdout=subprocess.PIPE, **self.where) as source:
                yield "import", partial(command, ["import", "-"], stdin=source.stdout, **self.where)
        else:
            yield "import", partial(command, ["import", "input.jsonl"], **self.where)
        yield from self._commands(work.SCORING)
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / "spans.db", kept)

    def _commands(self, rows):
        for row in rows:
            yield row, partial(command, [word.format(**self.facts) for word in row.split()], **self.where)

    def _python(self):
        if rows := self._chosen(work.PYTHON):
            line = [*WORKER, "evaluate", json.dumps(self.facts), *rows]
            for row, taken in zip(rows, subprocess.check_output(line, **self.where).splitlines(), strict=True):
                yield row, partial(Usage, *map(float, taken.split()))

    def _requests(self):
        swapped = self.facts | {"trace": self.facts["other"], "other": self.facts["trace"]}

        def get(row):
            """A first request also imports and compiles. It asks for another trace, so that none is cached."""
            first = server.request(row.format(**self.facts if "{span}" in row else swapped))
            return first if first.cpu_seconds > 2 else server.request(row.format(**self.facts))

        with serving("dashboard", "--no-open", **self.where) as server:
            for row in self._chosen(work.ROUTES):
                yield f"GET {row}", partial(get, row)
            for row in self._chosen(work.POSTS):
                file, content_type = work.POSTS[row]
                yield f"POST {row}", partial(server.request, row, self.folder / file, content_type)
        for row in self._chosen(["gateway"]):
            with serving(row, "--upstream", self.where["env"]["OPENAI_BASE_URL"], **self.where) as server:
                yield "gateway, one call", partial(server.request, "/v1/chat/completions", self.folder / "call.json")


def cell(usage, cpu):
    seconds = usage.cpu_seconds if cpu else usage.seconds
    shown = f"{seconds * 1000:.0f} ms" if seconds < 0.1 else f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{shown}, {usage.megabytes:.0f}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("stores", nargs="*", help=f"any of {', '.join(STORES)}; by default all but the million")
    parser.add_argument("--keep", type=lambda path: Path(path).resolve(), help="a folder to keep the stores in")
    parser.add_argument("--only", metavar="REGEX", help="only the rows that match")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    names = options.stores or [name for name in STORES if name != "million"]
    table = defaultdict(dict)
    for name in names:
        with scratch() as (folder, environment), Provider(default=VERDICT) as provider:
            for row, measure in Sweep(name, options, folder, environment | provider.environment).measurements():
                try:
                    table[row][name] = cell(measure(), options.cpu)
                except (RuntimeError, OSError) as error:
                    table[row][name] = "FAILED"
                    print(error, file=sys.stderr)
                provider.requests.clear()
                print(f"{name}: {row}: {table[row][name]}", file=sys.stderr)
    print(f"| Time, peak MB | {' | '.join(STORES[name] for name in names)} |\n|{' --- |' * (len(names) + 1)}")
    for row, cells in table.items():
        title = re.sub(r"{(\w+)}", lambda found: found[1].upper(), row)
        print(f"| `{title}` | {' | '.join(cells.get(name, '') for name in names)} |")
    sys.exit(any("FAILED" in cells.values() for cells in table.values()))


if __name__ == "__main__":
    main()
