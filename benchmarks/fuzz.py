"""Coverage-guided fuzzing of every parser, with atheris: `python -m benchmarks.fuzz [SECONDS] [TARGET...]`.

Each target gets a process of its own. Inputs that reached new code, and one input for each fault, are kept in .fuzz/.
"""

import multiprocessing
import os
import random
import re
import sys
import traceback
from contextlib import chdir, redirect_stderr, suppress
from pathlib import Path

import atheris

from benchmarks.harness import scratch
from tests.faults.mutation import mutated

KEPT = Path(__file__).resolve().parents[1] / ".fuzz"
LIMITS = ["-max_len=16384", "-timeout=10", "-rss_limit_mb=1024"]


def fuzz(name, target, seconds, log):
    """Carries on after a fault, so that one does not hide the others. A hang or too much memory ends the process."""
    os.dup2(log.fileno(), 2)
    seen = set()

    def run(data):
        try:
            target.run(data)
        except Exception as error:
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "spanlab" in frame.filename]
            last = (ours or traceback.extract_tb(error.__traceback__))[-1]
            if (place := f"{name}-{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}") not in seen:
                seen.add(place)
                (KEPT / "faults" / place).write_bytes(data)
                print(f"FAULT {place}\n{traceback.format_exc(-8)}", file=sys.stderr, flush=True)

    def mutate(data, most, seed):
        return mutated(data, random.Random(seed), lambda data: atheris.Mutate(data, most))[:most]

    options = [f"-max_total_time={seconds}", f"-artifact_prefix={KEPT}/faults/{name}-", "-print_final_stats=1"]
    atheris.Setup([name, str(KEPT / name), *options, *LIMITS], run, custom_mutator=mutate)
    atheris.Fuzz()


def prepared(names):
    """Running each seed once makes the lazy imports happen, and be instrumented, before any fork."""
    with atheris.instrument_imports(include=["spanlab"]), Path(os.devnull).open("w") as null, redirect_stderr(null):
        from tests.faults.targets import TARGETS

        chosen = {name: TARGETS[name] for name in names or TARGETS}
        for name, target in chosen.items():
            (KEPT / name).mkdir(exist_ok=True)
            for number, seed in enumerate(target.seeds()):
                (KEPT / name / f"seed-{number}").write_bytes(seed)
                with suppress(Exception):
                    target.run(seed)
    return chosen


def main(seconds="60", *names):
    print("| Target | Inputs | Peak MB | Faults |\n| --- | --- | --- | --- |", flush=True)
    failed = False
    for name, target in prepared(names).items():
        with (KEPT / f"{name}.log").open("w+", encoding="utf-8", errors="replace") as log:
            process = multiprocessing.get_context("fork").Process(target=fuzz, args=(name, target, seconds, log))
            process.start()
            process.join()
            log.seek(0)
            said = log.read()
        figures = {key: int(value) for key, value in re.findall(r"stat::(\w+): +(\d+)", said)}
        faults = re.findall(r"FAULT (\S+)", said) + [f"exit {process.exitcode}"] * bool(process.exitcode)
        inputs, peak = figures.get("number_of_executed_units", 0), figures.get("peak_rss_mb", 0)
        print(f"| {name} | {inputs:,} | {peak} | {', '.join(faults) or 'none'} |", flush=True)
        failed |= bool(faults)
    return failed


if __name__ == "__main__":
    (KEPT / "faults").mkdir(parents=True, exist_ok=True)
    with scratch() as (folder, _), chdir(folder):
        sys.exit(main(*sys.argv[1:]))
