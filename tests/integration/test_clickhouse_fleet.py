"""Several receivers and programs on two real shards, with faults."""

import http.client
import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import count
from uuid import uuid4

import pytest

from spanlab.formats import to_otlp_json
from spanlab.model import Batch, StoreError
from spanlab.store import open_store
from spanlab.store.clickhouse.address import Address
from spanlab.store.clickhouse.session import DriverSession
from tests.store.scenes import twice
from tests.support import faults
from tests.support.clickhouse import LOGIN, PASSWORD, Cluster, Server, wait_for_port
from tests.support.components import SHARED, debian_program, free_port
from tests.support.spans import agent, llm, trace_id

SPANLAB = [sys.executable, "-m", "spanlab"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("clickhouse")) as running:
        yield running


@pytest.fixture
def url(cluster):
    return cluster.url(f"test_{uuid4().hex}")


@pytest.fixture
def receivers(url):
    open_store(url).count()
    ports = [free_port(), free_port()]
    started = [subprocess.Popen([*SPANLAB, "serve", "-q", "--port", str(port), "--store", url]) for port in ports]
    try:
        for port, process in zip(ports, started, strict=True):
            wait_for_port(port, process)
        yield ports
    finally:
        for process in started:
            process.terminate()
            process.wait()


def post(port, spans):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST", "/v1/traces", to_otlp_json(Batch(spans)), {"content-type": "application/json"})
        return connection.getresponse().status


def eventually(check):
    deadline = time.monotonic() + 90
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_the_corpus_check_passes(cluster):
    command = [sys.executable, SHARED / "tools/check_corpus.py", "--command", f"{sys.executable} -m spanlab"]
    done = subprocess.run(
        [*command, "--store", cluster.url("corpus_{name}")], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_acknowledged_span_is_stored_once_though_a_shard_is_killed(cluster, url, receivers, cli):
    statuses, acknowledged, numbers, stop = [], [], count(), threading.Event()

    def send(port):
        while not stop.is_set():
            names = [str(next(numbers)) for _ in range(8)]
            spans = [span for name in names for span in faults.batch(name).spans]
            for _ in range(600):  # a sender retries after a 503
                statuses.append(status := post(port, spans))
                if status == 200:
                    acknowledged.extend(names)
                    break
                time.sleep(0.2)

    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(send, port) for port in receivers * 2]
        try:
            eventually(lambda: len(acknowledged) >= 64)
            cluster.servers[1].kill()
            eventually(lambda: statuses.count(503) >= 4)
            refused = cli("metrics", "--store", url)
            cluster.servers[1].start()
            before = len(acknowledged)
            eventually(lambda: len(acknowledged) >= before + 64)
        finally:
            stop.set()
    assert [sender.result() for sender in senders] == [None] * 4
    assert (refused.exit_code, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
    assert set(statuses) == {200, 503}
    store = open_store(url)
    assert {t.trace_id: t.spans for t in store.trace_summaries()} == dict.fromkeys(map(trace_id, acknowledged), 20)
    assert (store.count(), store.metrics().input_tokens) == (20 * len(acknowledged), 60 * len(acknowledged))
    for server in cluster.servers:
        shard = DriverSession(Address("127.0.0.1", server.port))
        assert shard.query(f"SELECT count() FROM {Address.parse(url).database}.spans_local")[0][0] > 0


def test_a_call_whose_two_spans_reach_different_receivers_at_once_counts_once(url, receivers):
    together = threading.Barrier(2)

    def send(half):
        for n in range(8):
            calls = [
                twice(f"{n} {i}", at=1000 * (n * 2 + i), nested=bool(i), reply_id=f"{n} {i}")[half] for i in (0, 1)
            ]
            together.wait()
            assert post(receivers[half], calls + [agent("run", ms=10**5, tokens=(160, 80))] * (n == 5)) == 200

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, (0, 1)))
    totals = open_store(url).metrics()
    assert (totals.spans, totals.model_calls, totals.input_tokens) == (33, 16, 160)


def test_a_program_keeps_its_spans_while_a_shard_is_down(cluster, url, monkeypatch, project):
    monkeypatch.setenv("SPANLAB_STORE", url)
    assert open_store().count() == 0
    program = "import spanlab; spanlab.instrument(); spanlab.tool(len)('x'); spanlab.flush()"
    cluster.servers[1].kill()
    try:
        first = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    finally:
        cluster.servers[1].start()
    kept = [path for path in (project / ".spanlab").rglob("*") if path.is_file()]
    assert not any(PASSWORD.encode() in path.read_bytes() or b"s3cret" in bytes(path) for path in kept)
    assert ("spool" in first.stderr, "s3cret" in first.stderr) == (True, False)
    subprocess.run([sys.executable, "-c", program], check=True)
    assert open_store().count() == 2


def test_commands_work_and_never_show_the_password(cli, url, project):
    open_store(url).add(Batch([agent("run"), llm("a", parent="run")]))
    (project / "evals").mkdir()
    (project / "evals/suite.py").write_text(
        "from spanlab.evals import Suite\n\ndef greets(ctx):\n    return 'Hello' in ctx.output\n\n"
        "replies = Suite('replies', kind='llm', evaluators=[greets])\n"
    )
    assert [json.loads(cli("eval", "--format", "json", "--store", url).stdout)["cached"] for _ in range(2)] == [0, 1]
    commands = "spans", "traces", "metrics", "triage", "doctor", "eval -v --cache-stats", "evals", "export -o out.jsonl"
    commands += "dataset -o cases.yaml", "dashboard --export page.html", "import out.jsonl", "spans --name nobody"
    for command in commands:
        result = cli(*command.split(), "--store", url)
        assert (command, result.exit_code, "s3cret" in result.output) == (command, 0, False)
    assert cli("copy", "--from", url, "--to", "copy.db").stderr.startswith("Copied 2 spans and 1 score")
    assert not [path for path in project.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]
    wrong = cli("spans", "--store", url.replace(LOGIN, "team:wrong-word"))
    assert (wrong.exit_code, "Wrong password" in wrong.stderr, "wrong-word" in wrong.stderr) == (1, True, False)


def test_old_traces_expire(url):
    open_store(url).add(Batch([replace(llm("old", trace="old"), start_ns=10**18, end_ns=10**18)]))
    keeping = open_store(f"{url}&retention=30d")
    keeping.add(Batch([replace(llm("new"), start_ns=time.time_ns(), end_ns=time.time_ns())]))
    eventually(lambda: [trace.trace_id for trace in keeping.traces()] == [trace_id("t")])


def test_a_single_server_over_tls(tmp_path):
    certificate, key, port = tmp_path / "server.crt", tmp_path / "server.key", free_port()
    make = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1 -addext subjectAltName=IP:127.0.0.1"
    openssl = debian_program("openssl", "openssl")
    subprocess.run([openssl, *make.split(), "-keyout", key, "-out", certificate], capture_output=True, check=True)
    server = Server(tmp_path / "server")
    server.configure(
        f"""<tcp_port_secure>{port}</tcp_port_secure><openSSL><server><certificateFile>{certificate}</certificateFile>
        <privateKeyFile>{key}</privateKeyFile><verificationMode>none</verificationMode></server></openSSL>"""
    )
    server.start()
    try:
        wait_for_port(port, server.process)
        url = f"clickhouses://{LOGIN}@127.0.0.1:{port}/secure"
        store = open_store(f"{url}?ca_certs={certificate}")
        store.add(Batch(twice("a")))
        assert (store.metrics().model_calls, store.clear(), store.count()) == (1, 2, 0)
        with pytest.raises(StoreError, match="certificate verify failed"):
            open_store(url).count()
    finally:
        server.kill()


def ask_keeper(port):
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(b"srvr")
        return connection.recv(4096)


def test_replicated_tables_outlive_a_server(tmp_path):
    port = free_port()
    debian_program("zookeeper", "/usr/share/zookeeper/bin/zkServer.sh")
    settings = f"clientPort={port}\nclientPortAddress=127.0.0.1\ndataDir={tmp_path}/keeper\nadmin.enableServer=false\n"
    (tmp_path / "zoo.cfg").write_text(settings + "forceSync=no\n")
    jars = "/usr/share/java/zookeeper.jar"
    command = ["java", "-cp", jars, "org.apache.zookeeper.server.ZooKeeperServerMain", tmp_path / "zoo.cfg"]

    def replication():
        return f"""<zookeeper><node><host>127.0.0.1</host><port>{port}</port></node></zookeeper>
        <interserver_http_host>127.0.0.1</interserver_http_host><interserver_http_port>{free_port()}</interserver_http_port>"""

    keeper = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_for_port(port, keeper)
        eventually(lambda: b"Mode: standalone" in ask_keeper(port))
        with Cluster(tmp_path, replication) as cluster:
            first = open_store(cluster.url("copies", "cluster=replicas&replicated=true"))
            first.add(Batch([agent("run"), *twice("a"), llm("old", trace="old", at=-(10**8))]))
            assert first.prune("2027-01-01") == 1
            second = open_store(cluster.url("copies", "", entry=1))
            eventually(lambda: second.count() == 3)
            cluster.servers[0].kill()
            second.add(Batch([llm("later", trace="later", at=500)]))
            assert (second.count(), second.metrics().model_calls) == (4, 2)
    finally:
        keeper.kill()
        keeper.wait()
