"""Writers that are killed at random beside a reader. The tests run a short round, benchmarks/faults.py a long one."""

import random
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from spanlab.model import Batch
from spanlab.store import open_store
from tests.support.spans import agent, llm, tool, trace_id

SPANS_A_BATCH = 20
ROOT = Path(__file__).resolve().parents[2]


def batch(name):
    """One trace, with six calls of 10 input tokens that are each recorded twice."""
    spans = [agent("run", trace=name), tool("note", {"text": f"{name} " * 2000}, parent="run", trace=name)]
    for n in range(6):
        where = {"trace": name, "at": 150 * n, "reply_id": f"{name} {n}"}
        spans += llm(f"outer {n}", parent="run", **where), llm(f"inner {n}", parent=f"outer {n}", **where)
        spans.append(tool("step", id=f"step {n}", parent="run", trace=name, at=150 * n + 100, ms=10))
    return Batch(spans)


def write_until_killed(location, writer):
    with open_store(location) as store:
        for number in count():
            store.add(batch(f"{writer}-{number}"))
            print(f"{writer}-{number}", flush=True)


@dataclass
class Outcome:
    acknowledged: int
    lost: int
    torn: int
    reads: int
    errors: list
    integrity: str
    totals_agree: bool


def kill_writers(path, *, writers, kills, seed=0):
    chance, names, acknowledged, errors, reads = random.Random(seed), count(), [], [], count()
    done = threading.Event()

    def start():
        command = [sys.executable, "-m", "tests.support.faults", str(path), f"w{next(names)}"]
        return subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def kill(process):
        acknowledged.append(process.stdout.readline().strip())  # so that it dies at work, not while importing
        time.sleep(chance.uniform(0, 0.05))
        process.kill()
        acknowledged.extend(line.strip() for line in process.stdout if line.endswith("\n"))
        errors.extend(process.communicate()[1].splitlines()[-1:])

    def read():
        with open_store(path) as store:
            while not done.wait(0.02):
                try:
                    errors.extend(f"torn {t.trace_id}" for t in store.traces(limit=3) if len(t.spans) != SPANS_A_BATCH)
                except Exception as error:
                    errors.append(repr(error))
                next(reads)

    reader = threading.Thread(target=read)
    reader.start()
    running = [start() for _ in range(writers)]
    for turn in range(kills):
        kill(running.pop(chance.randrange(min(len(running), 3))))
        if turn + writers < kills:
            running.append(start())
    done.set()
    reader.join()

    with open_store(path) as store, closing(sqlite3.connect(path)) as db:
        stored = {trace.trace_id: len(trace.spans) for trace in store.iter_traces()}
        totals = store.metrics()
        return Outcome(
            acknowledged=len(acknowledged),
            lost=sum(trace_id(name) not in stored for name in acknowledged),
            torn=sum(size != SPANS_A_BATCH for size in stored.values()),
            reads=next(reads),
            errors=errors,
            integrity=db.execute("PRAGMA integrity_check").fetchone()[0],
            totals_agree=(totals.spans, totals.input_tokens) == (SPANS_A_BATCH * len(stored), 60 * len(stored)),
        )


if __name__ == "__main__":
    write_until_killed(*sys.argv[1:])
