"""`spanlab serve` beside MLflow's server: ingest rate, start time, memory and disk."""

import http.client
import sqlite3
import statistics
import subprocess
import sys
import time
from contextlib import closing, suppress

from benchmarks.agent_traces import agent_batches
from benchmarks.harness import report, running, scratch
from spanlab.formats.otlp_protobuf_writer import to_otlp_requests
from tests.support.components import free_port, python_with

SPANS, SINGLE_SPANS, ROUNDS = 10_000, 500, 5
SPANLAB = [sys.executable, "-m", "spanlab"]
HEADERS = {"content-type": "application/x-protobuf", "x-mlflow-experiment-id": "0"}


def bodies(spans, size, seed):
    return [request.body for batch in agent_batches(spans, size, seed) for request in to_otlp_requests(batch, 2**30)]


def post(connection, requests):
    """The seconds until the last is acknowledged, which both servers do only after they commit."""
    start = time.perf_counter()
    for body in requests:
        connection.request("POST", "/v1/traces", body, HEADERS)
        response = connection.getresponse()
        answer = response.read()
        assert response.status == 200, answer
    return time.perf_counter() - start


def wait_for_an_answer(connection, server):
    while server.poll() is None:
        with suppress(OSError):
            connection.request("GET", "/health")
            return connection.getresponse().read()
        connection.close()
        time.sleep(0.01)
    raise RuntimeError(f"{server.args} ended with {server.returncode}")


def resident_megabytes(root):
    """A process and all that it started."""
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="], text=True)
    rows = [tuple(map(int, line.split())) for line in listing.splitlines()]

    def total(pid):
        return sum(rss for own, _, rss in rows if own == pid) + sum(
            total(own) for own, parent, _ in rows if parent == pid
        )

    return total(root) / 1e3


def stored(path):
    """The spans in either program's database, and its bytes once its write-ahead log is folded in."""
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT (SELECT count(*) FROM spans), page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(query).fetchone()


def one_round(command, warm_up, batched, single):
    port = free_port()
    with scratch() as (folder, environment), closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        start = time.perf_counter()
        with running([*command, "--host", "127.0.0.1", "--port", port], cwd=folder, env=environment) as server:
            wait_for_an_answer(connection, server)
            figures = {"start": time.perf_counter() - start}
            post(connection, warm_up)
            before = stored(folder / "spans.db")
            figures["rate"] = SPANS / post(connection, batched)
            figures["memory"] = resident_megabytes(server.pid)
            between = stored(folder / "spans.db")
            figures["single rate"] = SINGLE_SPANS / post(connection, single)
            after = stored(folder / "spans.db")
    assert (between[0] - before[0], after[0] - between[0]) == (SPANS, SINGLE_SPANS)
    return figures | {"disk": (between[1] - before[1]) / SPANS, "single disk": (after[1] - between[1]) / SINGLE_SPANS}


def main():
    mlflow = python_with("mlflow", "mlflow==3.19.*", spanlab=False).with_name("mlflow")
    commands = {
        "spanlab": [*SPANLAB, "serve", "--store", "spans.db"],
        "MLflow": [mlflow, "server", "--workers", 1, "--backend-store-uri", "sqlite:///spans.db"],
    }
    requests = bodies(100, 100, seed=0), bodies(SPANS, 500, seed=1), bodies(SINGLE_SPANS, 1, seed=2)
    rounds = [{name: one_round(command, *requests) for name, command in commands.items()} for _ in range(ROUNDS)]

    def row(figure, work, unit, **target):
        ours, theirs = (statistics.median(one[name][figure] for one in rounds) for name in commands)
        report(work, unit, ours, {"MLflow": theirs}, **target)

    size = sum(map(len, requests[1])) / SPANS / 1e3
    row("rate", f"OTLP over HTTP until queryable, {size:.1f} KB a span", "spans/s", at_least=10)
    row("single rate", "The same, one span a request", "spans/s")
    row("start", "Receiver start", "s", at_most=0.15)
    row("memory", f"Receiver memory after {SPANS:,} spans", "MB", at_most=0.25)
    row("disk", "Disk a span, sent in batches", "B", at_most=0.33)
    row("single disk", "Disk a span, sent one by one", "B", at_most=0.33)


if __name__ == "__main__":
    main()
