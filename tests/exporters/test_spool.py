import os
import subprocess
import sys
import time

import pytest

from spanlab.exporters import problems, spooling
from spanlab.exporters.otlp import OTLPExporter
from spanlab.exporters.spool import LEASE_SECONDS, Spool
from spanlab.formats import to_sdk
from spanlab.model import Batch, RawSpan
from tests.support.collector import HANG, RESET, Collector
from tests.support.telemetry import numbered

SPANS = numbered(5)
KEY = "sk-proj-" + "a1B2c3D4" * 6


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(spooling, "back_off", lambda _: 0.01)
    yield
    problems.forget_reports()


def emptied(exporter):
    deadline = time.monotonic() + 30
    while not exporter.force_flush() and time.monotonic() < deadline:
        time.sleep(0.01)
    exporter.shutdown()
    return exporter.spool.waiting() == 0


def test_spans_outlive_a_failing_collector_and_their_process(project, caplog):
    secret = RawSpan("a" * 32, "b" * 16, None, "call", 1, 2, {"note": f"key {KEY}"})
    with Collector((503, {"retry-after": "600"}, b"")) as collector, Collector() as other:
        first = OTLPExporter(collector.url, headers={"x-key": "hunter2"})
        first.export([to_sdk(span) for span in (*SPANS, secret)])
        first.shutdown()
        assert "undelivered spans (6) are kept" in caplog.text
        (file,) = (project / ".spanlab/spool").glob("*/*")
        assert [word in file.read_text(encoding="utf-8") for word in ("step 1", KEY, "hunter2")] == [True, False, False]
        assert os.name == "nt" or (file.stat().st_mode & 0o77, file.parent.stat().st_mode & 0o77) == (0, 0)

        assert emptied(OTLPExporter(other.url))
        assert emptied(OTLPExporter(collector.url, headers={"x-key": "another account"}))
        assert collector.spans == []
        assert emptied(OTLPExporter(collector.url, headers={"X-Key": "hunter2"}))
    assert ([span.name for span in collector.spans], other.spans) == ([*(s.name for s in SPANS), "call"], [])


def test_only_what_was_not_accepted_is_sent_again():
    spans = numbered(30, size=100_000)
    with Collector(None, RESET, (503, {}, b"")) as collector:
        exporter = OTLPExporter(collector.url)
        exporter.write(Batch(spans))
        assert emptied(exporter)
    assert collector.spans == spans


def test_a_hanging_collector_does_not_hold_up_exit(monkeypatch):
    monkeypatch.setattr(spooling, "PATIENCE_SECONDS", 0.5)
    with Collector(HANG) as collector:
        exporter = OTLPExporter(collector.url)
        exporter.write(Batch(SPANS))
        exporter.shutdown()
        assert exporter.spool.claim().batch.spans == SPANS


def test_spans_outlive_a_networks_sign_in_page():
    with Collector((200, {"content-type": "text/html"}, b"<html>"), (302, {"location": "/in"}, b"")) as collector:
        exporter = OTLPExporter(collector.url)
        exporter.write(Batch(SPANS))
        assert emptied(exporter)
    assert (collector.spans, exporter.spool.dropped()) == (SPANS, 0)


def test_a_refused_batch_is_counted_and_blocks_nothing(caplog):
    with Collector((400, {}, b"")) as collector:
        exporter = OTLPExporter(collector.url)
        exporter.write(Batch(SPANS[:2]))
        while not exporter.force_flush():
            time.sleep(0.01)
        exporter.write(Batch(SPANS[2:]))
        assert emptied(exporter)
    assert (collector.spans, exporter.spool.dropped()) == (SPANS[2:], 2)
    assert "HTTP 400" in caplog.text


def test_with_no_usable_disk_spans_go_straight_out(project):
    (project / "file").touch()
    with Collector() as collector:
        exporter = OTLPExporter(collector.url, spool="file/spool")
        exporter.write(Batch(SPANS))
        exporter.shutdown()
    assert collector.spans == SPANS


def test_overflow_is_counted_for_everyone(project):
    spools = [Spool(project / "a", max_bytes=3 * 4096) for _ in range(2)]
    assert [spools[n % 2].put(Batch([span])) for n, span in enumerate(SPANS)] == [True, True, True, False, False]
    assert (Spool(project / "a").waiting(), Spool(project / "a").dropped()) == (3, 2)
    spools[0].finish(spools[0].claim())
    assert spools[0].put(Batch(SPANS))


def test_a_dead_processs_claim_lapses_and_a_damaged_file_is_counted(project):
    spool = Spool(project / "a")
    spool.put(Batch(SPANS[:2]))
    spool.put(Batch(SPANS[2:]))
    claim = spool.claim()
    assert spool.claim() is None
    claim.paths[0].write_bytes(claim.paths[0].read_bytes()[:50])
    for path in claim.paths:
        os.utime(path, (0, time.time() - LEASE_SECONDS - 1))
    assert (spool.claim().batch.spans, spool.dropped()) == (SPANS[2:], 2)


@pytest.mark.skipif(os.name != "posix", reason="needs fork and signal 0")
def test_a_pools_workers_and_a_killed_sender_lose_nothing(project):
    program = """
import multiprocessing, os, sys
from spanlab.exporters.otlp import OTLPExporter
from spanlab.model import Batch, RawSpan
exporter = OTLPExporter(sys.argv[1])
def work(n):
    exporter.write(Batch([RawSpan("a" * 32, "b" * 16, None, str(n), 1, 2)]))
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, range(10))
exporter.shutdown()
work(10)
exporter.spool.claim()
os._exit(0)
"""
    with Collector() as collector:
        subprocess.run([sys.executable, "-c", program, collector.url], check=True)
        assert emptied(OTLPExporter(collector.url))
    assert sorted(int(span.name) for span in collector.spans) == list(range(11))


def test_processes_that_share_a_spool_take_each_batch_once(project):
    program = """
import sys
from pathlib import Path
from spanlab.exporters.spool import Spool
from spanlab.model import Batch, RawSpan
spool = Spool(Path("a"))
sys.stdin.read()
for n in range(150):
    spool.put(Batch([RawSpan("a" * 32, "b" * 16, None, f"{sys.argv[1]}-{n}", 1, 2)]))
    while n % 3 == 2 and (claim := spool.claim()):
        print(*(span.name for span in claim.batch.spans))
        spool.finish(claim)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", program, name], **pipes) for name in "abc"]
    for worker in workers:
        worker.stdin.close()
        worker.stdin = None
    taken = [name for worker in workers for name in worker.communicate()[0].split()]
    assert sorted(taken) == sorted(f"{name}-{n}" for name in "abc" for n in range(150))
