"""Real commands and programs that get SIGKILL in the middle of their work."""

import json
import shutil
import signal
from pathlib import Path

import pytest

from spanlab.formats import to_otlp_json
from spanlab.model import Batch
from spanlab.store import open_store
from tests.faults.programs import FULL, cases, linux, python, spanlab
from tests.faults.stores import assert_sound, contents
from tests.support.spans import llm

pytestmark = linux

# Plays a later release, with a migration and a better dialect, which dies at its nth SQL statement.
DYING = """
import atexit, itertools, os, sqlite3, sys
import spanlab.dialects
from spanlab.cli.app import main
from spanlab.store.sqlite import schema

schema.MIGRATIONS.append("CREATE TABLE extra (id); INSERT INTO extra SELECT id FROM span_rows")
spanlab.dialects.VERSION += 1
fatal, statements, connect = int(sys.argv.pop(1)), itertools.count(1), sqlite3.connect

def counting(*arguments, **options):
    db = connect(*arguments, **options)
    db.set_trace_callback(lambda sql: next(statements) == fatal and os.kill(os.getpid(), 9))
    return db

sqlite3.connect = counting
atexit.register(lambda: print(next(statements) - 1, file=sys.stderr))
main()
"""
COMMANDS = {"upgrade": "count", "import": "import new.jsonl", "prune": "prune --older-than 2026-12-01"}
COMMANDS["clear"] = "clear --yes"


def calls(word, at=0):
    return Batch([llm(f"{word} {n}", f"{word} {n}", trace=f"{word} {n}", at=at) for n in range(5)])


def outcome():
    """The totals, and whether the old spans' text is in any file."""
    totals = python("-c", DYING, 0, "metrics", "--by", "day", "--format", "json").out
    return json.loads(totals), any(b"zebrafish" in data for data in contents(".spanlab").values())


@pytest.mark.parametrize("command", cases(COMMANDS, "prune"))
def test_a_killed_command_harms_nothing_and_running_it_again_finishes_the_job(command):
    with open_store() as store:
        store.add(calls("zebrafish", at=-(10**10)))
        store.add(calls("giraffe"))
    Path("new.jsonl").write_bytes(to_otlp_json(calls("heron")))
    shutil.copytree(".spanlab", "before")
    words = COMMANDS[command].split()
    statements = int(python("-c", DYING, 0, *words).err.split()[-1])
    expected, kills = outcome(), 8 if FULL else 2
    assert expected[1] == (command in ("upgrade", "import"))
    for turn in range(1, kills + 1):
        shutil.rmtree(".spanlab")
        shutil.copytree("before", ".spanlab")
        assert python("-c", DYING, statements * turn // kills, *words).code == -signal.SIGKILL
        assert python("-c", DYING, 0, *words).code == 0
        assert outcome() == expected
        assert_sound(".spanlab/spans.db")


def test_a_killed_agents_finished_steps_show_as_an_unfinished_trace():
    agent = """
import os, spanlab

spanlab.instrument()
with spanlab.trace("run", kind="agent"):
    spanlab.tool(abs)(-1), spanlab.tool(abs)(-2)
    while spanlab.open_store().count() < 2:
        pass
    os.kill(os.getpid(), 9)
"""
    assert python("-c", agent).code == -signal.SIGKILL
    (trace,) = json.loads(spanlab("traces", "--format", "json").out)
    assert (trace["status"], [span.output for span in open_store().spans(order="start")]) == ("unfinished", [1, 2])
