"""Real programs and commands in a project that cannot be written, or whose store cannot be used."""

import os
import random
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import pytest

from spanlab.formats import to_otlp_json
from spanlab.model import Batch
from spanlab.store import open_store
from tests.faults.programs import FULL, bound_by_permissions, cases, full_only, linux, pairs, python, spanlab
from tests.faults.stores import assert_sound
from tests.support.collector import Collector, Serve
from tests.support.spans import agent, llm

pytestmark = linux

STORE = Path(".spanlab/spans.db")
KEPT = "kept.jsonl", "kept.json", "kept.html", "kept.yaml"
SUITES = """
from spanlab.evals import Suite, case

said = Suite("said", kind="llm", evaluators=[lambda ctx: bool(ctx.output)])

@case(Suite("asked", task=lambda question: question * 100_000), input="Rain?")
def test_rain(response):
    assert "Rain" in response
"""
PROGRAM = """
import os, spanlab
from spanlab.exporters import JSONLExporter

spanlab.instrument(exporters=[JSONLExporter("kept.jsonl")])
for _ in range(3):
    print(len(spanlab.tool(lambda: os.urandom(100_000).hex())()), spanlab.flush())
"""


def traces(name, count, at=0):
    chance, spans = random.Random(name), []
    for where in ({"trace": f"{name} {n}", "at": at + n} for n in range(count)):
        spans += agent("run", **where), llm(where["trace"], chance.randbytes(1000).hex(), parent="run", **where)
    return Batch(spans)


@pytest.fixture(autouse=True)
def stocked(project):
    with open_store() as store:
        store.add(traces("old", 60, at=-(10**10)))
        store.add(traces("recent", 60))
    Path("new.jsonl").write_bytes(to_otlp_json(traces("new", 100)))
    Path("suites.py").write_text(SUITES)
    for name in KEPT:
        Path(name).write_text("{}\n")


@contextmanager
def read_only():
    subprocess.run(["chmod", "-R", "a-w", "."], check=True)
    try:
        yield bound_by_permissions()
    finally:
        subprocess.run(["chmod", "-R", "u+w", "."], check=True)


@contextmanager
def size_limit():
    """A full disk for machines that cannot mount one: no file may be written past this size."""
    yield ["prlimit", "--fsize=40000"]


@contextmanager
def full_disk(free=0):
    """The project on a small file system of its own. Its files are copied back afterwards."""
    project, disk = Path.cwd(), Path("../disk").resolve()
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=False).returncode:
        pytest.skip("this machine does not allow mounting")
    try:
        os.chdir(shutil.copytree(project, disk, dirs_exist_ok=True))
        with suppress(OSError), Path("filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
        os.truncate("filler", Path("filler").stat().st_size - free)
        yield []
        Path("filler").unlink()
        shutil.copytree(disk, project, dirs_exist_ok=True)
    finally:
        os.chdir(project)
        subprocess.run(["umount", "--lazy", disk], check=True)


@contextmanager
def unusable(spoil):
    good = STORE.read_bytes()
    STORE.write_bytes(spoilt := spoil(good))
    yield []
    assert STORE.read_bytes() == spoilt
    STORE.write_bytes(good)


NO_ROOM = "(?i)disk (is|may be) full|no space left|file too large"
DISKS = {
    "read-only": (read_only, "writable|Permission denied"),
    "size limit": (size_limit, NO_ROOM),
    "nearly full": (lambda: full_disk(free=65536), NO_ROOM),
    "full": (full_disk, NO_ROOM),
}
STORES = {
    "overwritten": (lambda: unusable(lambda good: b"not a database" + good[14:]), "damaged"),
    "cut short": (lambda: unusable(lambda good: good[: len(good) // 8192 * 4096]), "damaged"),
    "newer": (lambda: unusable(lambda good: good[:60] + (99).to_bytes(4) + good[64:]), "newer spanlab"),
}
TROUBLES = DISKS | STORES
WRITING = {
    "import": "import new.jsonl",
    "export": "export -o kept.jsonl",
    "spans": "spans -l 0 -o kept.json",
    "dashboard": "dashboard --export kept.html",
    "dataset": "dataset -o kept.yaml",
    "eval": "eval --suites-path suites.py --suite said",
    "test": "test run suites.py",
    "prune": "prune --older-than 2026-12-01",
    "clear": "clear --yes",
}


def send(url):
    headers = {"content-type": "application/json"}
    return httpx2.post(f"{url}/v1/traces", content=Path("new.jsonl").read_bytes(), headers=headers, timeout=60)


def assert_unharmed():
    assert [Path(name).read_text() for name in KEPT] == ["{}\n"] * len(KEPT)
    assert not list(Path().glob(".*.tmp"))
    assert_sound(STORE)
    with open_store() as store:
        assert sum(len(span.input or "") == 2000 for span in store.iter_spans(kind="llm")) == 120


@pytest.mark.parametrize("trouble", cases(TROUBLES, "read-only", "size limit"))
def test_the_traced_program_carries_on_and_its_collector_gets_every_span(trouble):
    spoil, cause = TROUBLES[trouble]
    with Collector() as collector, spoil() as before:
        done = python("-c", PROGRAM, before=before, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
    assert (done.code, done.out, len(collector.spans)) == (0, "200000 False\n" * 3, 3)
    lines = done.err.splitlines()
    assert len(lines) == (2 if trouble in DISKS else 1), done.err
    assert all(line.startswith("spanlab: ") and re.search(cause, line) for line in lines), done.err
    if trouble in DISKS:
        assert_unharmed()


QUICK = [("read-only", "import"), ("read-only", "export"), ("cut short", "import"), ("newer", "prune")]
QUICK += [("size limit", name) for name in ("import", "export", "spans", "eval", "prune")]


@pytest.mark.parametrize(("trouble", "command"), pairs(TROUBLES, WRITING, *QUICK))
def test_a_command_names_the_cause_in_one_line_and_harms_nothing(trouble, command):
    spoil, cause = TROUBLES[trouble]
    with spoil() as before:
        done = spanlab(*WRITING[command].split(), before=before)
    assert re.search(cause, done.complaint)
    assert ".tmp" not in done.complaint
    assert_unharmed()


@pytest.mark.parametrize(
    ("trouble", "command"), pairs(["read-only", "nearly full"], ["spans", "metrics", "export"], ("read-only", "spans"))
)
def test_the_store_can_still_be_read(trouble, command):
    expected = spanlab(command).out
    with DISKS[trouble][0]() as before:
        done = spanlab(command, before=before)
    assert (done.code, done.out) == (0, expected), done.err


def test_a_receiver_on_a_read_only_store_acknowledges_nothing():
    with read_only() as before:
        command = [*before, sys.executable, "-m", "spanlab", "serve", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as serve:
            try:
                status = send(re.search(r"http://[\d.:]+", serve.stderr.readline())[0]).status_code
            finally:
                serve.terminate()
            assert (status, "writable" in serve.stderr.read()) == (503, True)
    assert_unharmed()


def test_a_store_whose_writer_was_killed_is_read_whole_from_a_read_only_folder():
    python("-c", f"{PROGRAM}os._exit(9)")
    with read_only() as before:
        assert spanlab("count", before=before).out == "243\n"


@full_only
def test_the_receiver_asks_for_a_retry_and_takes_it_when_there_is_room():
    with full_disk(free=65536), Serve() as serve:
        refused = send(serve.url)
        os.truncate("filler", 0)
        taken = send(serve.url)
    assert (refused.status_code, refused.headers["retry-after"], taken.status_code) == (503, "1", 200)
    assert re.search(NO_ROOM, serve.messages)
    assert spanlab("count").out == "440\n"


@pytest.mark.parametrize("trouble", cases(STORES, "newer"))
def test_a_receiver_that_could_store_nothing_does_not_start(trouble):
    spoil, cause = TROUBLES[trouble]
    with spoil() as before:
        assert re.search(cause, spanlab("serve", "--port", 0, before=["timeout", "30", *before]).complaint)
    assert_unharmed()


def test_damage_anywhere_in_the_store_is_named_or_harmless(cli):
    """Each command gives what it gave before, or one line. It never gives other text as if it were the spans'."""
    good, chance = STORE.read_bytes(), random.Random(0)
    expected = cli("export").stdout
    for _ in range(300 if FULL else 20):
        at = chance.randrange(len(good) // 4096) * 4096
        STORE.write_bytes(good[:at] + chance.choice([bytes(4096), chance.randbytes(4096)]) + good[at + 4096 :])
        result = cli("export")
        failed = (result.exit_code, result.stderr.count("\n"), "damaged" in result.stderr) == (1, 1, True)
        assert failed or (result.exit_code, result.stdout == expected) == (0, True), (at, result.stderr)
