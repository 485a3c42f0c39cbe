"""Other people's code on the far side: the Collector's receivers in otel-tui, Node's exporters, TLS, a browser."""

import json
import os
import shlex
import signal
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import grpc
import pytest

from spanlab.exporters import otlp_sender
from spanlab.formats.signals import GRPC_SERVICES
from spanlab.model import Batch, Event, Link, Score
from spanlab.store import open_store
from tests.support.collector import Collector, Serve
from tests.support.components import conda_program, debian_program, free_port, npm_folder
from tests.support.telemetry import START, numbered

ATTRIBUTES = {"yes": True, "n": -(2**63), "nan": float("nan"), "raw": b"\0", "mixed": [1, "a", None], "map": {"a": {}}}
SPAN = replace(
    numbered(1)[0],
    name="refund-order",
    attributes=ATTRIBUTES,
    events=(Event("tried", START, ATTRIBUTES),),
    links=(Link("a" * 32, "b" * 16),),
)


@pytest.fixture
def store():
    with open_store() as store:
        store.add(Batch([SPAN]))
        store.save_scores([Score("tone", 1.0, True, trace_id=SPAN.trace_id, span_id=SPAN.span_id)])
        yield store


def eventually(check):
    deadline = time.monotonic() + 30
    while not (result := check()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return result


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def otel_tui(*options):
    """Its ports by protocol, and a function that presses keys and reads its screen."""
    ports = {"grpc": free_port(), "http": free_port()}
    command = [conda_program("otel-tui", "otel-tui"), "--host", "127.0.0.1", "--disable-internal-metrics", *options]
    command += ["--grpc", ports["grpc"], "--http", ports["http"]]
    program = debian_program("tmux", "tmux")

    def tmux(*words):
        # A socket of its own keeps this away from the developer's tmux.
        return subprocess.run([program, "-S", "tmux", *words], check=True, capture_output=True, encoding="utf-8").stdout

    def screen(*keys):
        for key in keys:
            tmux("send-keys", key)
        return tmux("capture-pane", "-p")

    tmux("new-session", "-d", "-x", "250", "-y", "50", "exec " + shlex.join(map(str, command)))
    try:
        assert eventually(lambda: all(map(is_listening, ports.values())))
        yield ports, screen
    finally:
        os.kill(int(tmux("display-message", "-p", "#{pane_pid}")), signal.SIGKILL)  # it outlives its terminal


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf", "http/json"])
def test_the_collectors_receiver_takes_spans_and_scores(cli, store, protocol):
    with otel_tui() as (ports, screen):
        result = cli("export", "--endpoint", f"http://127.0.0.1:{ports[protocol[:4]]}", "--protocol", protocol)
        assert (result.exit_code, result.stderr) == (0, "Exported 1 span and 1 log record.\n")
        assert eventually(lambda: "refund-order" in screen())
        screen("Tab", "Tab")
        assert eventually(lambda: SPAN.trace_id in screen())


def test_a_request_over_grpcs_default_limit_is_split(cli, store):
    store.add(Batch(numbered(700, size=8192, first=2)))
    with otel_tui() as (ports, _):
        result = cli("export", "--endpoint", f"127.0.0.1:{ports['grpc']}", "--protocol", "grpc")
    assert (result.exit_code, result.stderr) == (0, "Exported 701 spans and 1 log record.\n")


def test_the_collectors_file_receiver_reads_our_lines(cli, store, project):
    assert cli("export", "-o", "spans.jsonl").exit_code == 0
    with otel_tui("--from-json-file", project / "spans.jsonl") as (_, screen):
        assert eventually(lambda: "refund-order" in screen())


NODE_PROGRAM = """
const { TracerProvider, BatchSpanProcessor } = require("@opentelemetry/sdk-trace");
const { OTLPTraceExporter } = require(`@opentelemetry/exporter-trace-otlp-${process.argv[1]}`);
const headers = { authorization: "Bearer t0ken" };
const exporter = new OTLPTraceExporter({ url: process.argv[2], compression: "gzip", headers });
const provider = new TracerProvider({ spanProcessors: [new BatchSpanProcessor({ exporter })] });
provider.getTracer("shop").startSpan("chat gpt-4o", { attributes: {
  "gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 12,
  ratio: NaN, cut: "😀".slice(0, 1), list: ["a", "b"],
} }).end();
provider.forceFlush().then(() => provider.shutdown());
"""


@pytest.mark.parametrize("flavour", ["http", "proto"])
def test_nodes_exporter_delivers(cli, flavour):
    packages = ("sdk-trace", "exporter-trace-otlp-http", "exporter-trace-otlp-proto", "api")
    folder = npm_folder("otlp-sender", *(f"@opentelemetry/{package}" for package in packages))
    with Serve("--no-dashboard", SPANLAB_TOKEN="t0ken") as serve:
        subprocess.run(["node", "-e", NODE_PROGRAM, flavour, f"{serve.url}/v1/traces"], cwd=folder, check=True)
    (span,) = json.loads(cli("spans", "--format", "json").stdout)
    assert (span["kind"], span["model"], span["input_tokens"]) == ("llm", "gpt-4o", 12)


def test_a_browser_signs_in_with_the_token(store):
    def page(url):
        flags = "--headless --disable-gpu --disable-background-networking --no-proxy-server --dump-dom"
        flags += " --no-sandbox" * (os.geteuid() == 0)
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        command = [debian_program("chromium", "chromium"), *flags.split(), only_loopback, url]
        return subprocess.run(command, check=True, capture_output=True, encoding="utf-8", timeout=120).stdout

    with Serve(SPANLAB_TOKEN="t0ken") as serve:
        assert "refund-order" not in page(f"{serve.url}/traces?token=wrong")
        assert "refund-order" in page(f"{serve.url}/traces?token=t0ken")


@contextmanager
def tls_over_http(certificate, key):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    context.load_cert_chain(certificate, key)
    context.verify_mode = ssl.CERT_REQUIRED
    with Collector(tls=context) as collector:
        yield collector.url, "http/protobuf"


@contextmanager
def tls_over_grpc(certificate, key):
    methods = {"Export": grpc.unary_unary_rpc_method_handler(lambda _body, _context: b"")}
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler(GRPC_SERVICES["traces"], methods)]
    )
    pem = certificate.read_bytes()
    port = server.add_secure_port("127.0.0.1:0", grpc.ssl_server_credentials([(key.read_bytes(), pem)], pem, True))
    server.start()
    try:
        yield f"https://127.0.0.1:{port}", "grpc"
    finally:
        server.stop(0).wait()


@pytest.mark.parametrize("collector", [tls_over_http, tls_over_grpc])
def test_certificates_are_checked_and_presented(cli, store, project, monkeypatch, collector):
    monkeypatch.setattr(otlp_sender, "back_off", lambda _: 0)
    request = (
        "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([debian_program("openssl", "openssl"), *request.split()], check=True, capture_output=True)
    exit_codes = []
    with collector(project / "cert", project / "key") as (url, protocol):
        for variables in ({}, {"CERTIFICATE": "cert"}, {"CLIENT_CERTIFICATE": "cert", "CLIENT_KEY": "key"}):
            for name, value in variables.items():
                monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
            exit_codes.append(cli("export", "--endpoint", url, "--protocol", protocol, "--no-logs").exit_code)
    assert exit_codes == [1, 1, 0]
