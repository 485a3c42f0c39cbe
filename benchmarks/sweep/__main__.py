"""Times every command, Python call and HTTP route that reads or writes spans, and prints one Markdown table.

Each is run once. A cell has the longest time in its row's group, and the highest peak memory in MB.
Every single figure goes to standard error.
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
        """Each piece of work, after its row's title and before a function that measures it."""
        (self.folder / "evals").mkdir()
        for name, text in work.FILES.items():
            (self.folder / name).write_text(text)
        yield from self._fill()
        yield from self._commands([work.JUDGING])
        self.facts |= json.loads(subprocess.check_output([*WORKER, "describe"], **self.where))
        with serving("serve", "--store", "received.db", **self.where) as receiver:
            self.facts["receiver"] = receiver.url
            yield from self._commands(self._chosen(work.COMMANDS))
        yield from self._python(self._chosen(work.PYTHON))
        yield from self._requests()
        if self.name in ("100", "10000", "million"):
            yield from self._commands(self._chosen(work.ADDING))
        yield from self._commands(self._chosen(work.DELETING))

    def _chosen(self, groups):
        def wanted(row):
            if self.options.only:
                return re.search(self.options.only, row.lstrip("*"))
            return self.name != "million" or not row.startswith("*")

        return [(title, row.lstrip("*")) for title, rows in groups.items() for row in rows if wanted(row)]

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
                yield "`import`", "import", partial(command, ["import", "-"], stdin=source.stdout, **self.where)
        else:
            yield "`import`", "import", partial(command, ["import", "input.jsonl"], **self.where)
        yield from self._commands([work.FIRST_EVAL])
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.folder / "spans.db", kept)

    def _commands(self, chosen):
        for title, row in chosen:
            yield title, row, partial(command, [word.format(**self.facts) for word in row.split()], **self.where)

    def _python(self, chosen):
        if chosen:
            line = [*WORKER, "evaluate", json.dumps(self.facts), *(row for _, row in chosen)]
            for named, taken in zip(chosen, subprocess.check_output(line, **self.where).splitlines(), strict=True):
                yield *named, partial(Usage, *map(float, taken.split()))

    def _requests(self):
        swapped = self.facts | {"trace": self.facts["other"], "other": self.facts["trace"]}

        def get(row):
            """A first request also imports and compiles. It asks for another trace, so that none is cached."""
            first = dashboard.request(row.format(**self.facts if "{span}" in row else swapped))
            return first if first.cpu_seconds > 1 else dashboard.request(row.format(**self.facts))

        with (
            serving("dashboard", "--no-open", **self.where) as dashboard,
            serving("gateway", "--upstream", self.where["env"]["OPENAI_BASE_URL"], **self.where) as gateway,
        ):
            for title, row in self._chosen(work.ROUTES):
                yield title, f"GET {row}", partial(get, row)
            for title, row in self._chosen(work.POSTS):
                server, (file, content_type) = gateway if "chat" in row else dashboard, work.BODIES[row]
                yield title, f"POST {row}", partial(server.request, row, self.folder / file, content_type)


def cell(usages, cpu):
    """None stands for a failure."""
    if not usages or None in usages:
        return "FAILED" if usages else ""
    seconds = max(usage.cpu_seconds if cpu else usage.seconds for usage in usages)
    shown = f"{seconds * 1000:.0f} ms" if seconds < 0.1 else f"{seconds:.2g} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{shown}, {max(usage.megabytes for usage in usages):.0f}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("stores", nargs="*", help=f"any of {', '.join(STORES)}; by default all but the million")
    parser.add_argument("--keep", type=lambda path: Path(path).resolve(), help="a folder to keep the stores in")
    parser.add_argument("--only", metavar="REGEX", help="only the rows that match")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    if unknown := set(options.stores) - STORES.keys():
        parser.error(f"there is no store {min(unknown)!r}")
    names = [name for name in STORES if name in options.stores or not (options.stores or name == "million")]
    table, failed = defaultdict(lambda: defaultdict(list)), False
    for name in names:
        with scratch() as (folder, environment), Provider(default=VERDICT) as provider:
            for title, row, measure in Sweep(name, options, folder, environment | provider.environment).measurements():
                try:
                    usage = measure()
                except (RuntimeError, OSError) as error:
                    usage, failed = None, True
                    print(error, file=sys.stderr)
                table[title][name].append(usage)
                provider.requests.clear()
                print(f"{name}: {row}: {cell([usage], options.cpu)}", file=sys.stderr)
    print(f"| Time, peak MB | {' | '.join(STORES[name] for name in names)} |\n|{' --- |' * (len(names) + 1)}")
    for title, by_store in table.items():
        print(f"| {title} | {' | '.join(cell(by_store[name], options.cpu) for name in names)} |")
    sys.exit(failed)


if __name__ == "__main__":
    main()
