import signal
import socket

import httpx2
import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GRPCExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HTTPExporter
from opentelemetry.sdk.trace.export import SpanExportResult

from spanlab.formats import to_sdk
from tests.support.collector import Serve
from tests.support.telemetry import numbered

HEADERS = {"authorization": "Bearer open-sesame"}


def test_the_official_exporters_deliver_and_what_was_acknowledged_survives_a_kill(cli):
    spans = [to_sdk(span) for span in numbered(20)]
    with Serve("--grpc-port", 0, SPANLAB_TOKEN="open-sesame") as serve:
        over_http = HTTPExporter(f"{serve.url}/v1/traces", headers=HEADERS)
        over_grpc = GRPCExporter(serve.grpc_url, headers=HEADERS)
        assert over_http.export(spans[:10]) == over_grpc.export(spans[10:]) == SpanExportResult.SUCCESS
        over_http.shutdown()
        over_grpc.shutdown()
        assert [httpx2.get(serve.url, headers=headers).status_code for headers in ({}, HEADERS)] == [401, 200]
        serve.process.kill()
    assert cli("count").stdout == "20\n"
    assert "open-sesame" not in serve.messages


def test_refusals_are_told_and_the_end_is_clean():
    with Serve("--no-dashboard") as serve:
        assert (httpx2.get(serve.url).status_code, httpx2.get(f"{serve.url}/v1/traces").status_code) == (404, 405)
        httpx2.post(f"{serve.url}/v1/traces", json=[])
        assert serve.stop() == 0
    assert serve.messages.splitlines()[-2:] == ["Refused a request (400): the body is not an object", "Stored 0 spans."]


@pytest.mark.skipif(
    not hasattr(signal, "SIGHUP") or signal.getsignal(signal.SIGHUP) is signal.SIG_IGN, reason="needs SIGHUP"
)
def test_closing_the_terminal_ends_it_cleanly():
    with Serve("--no-dashboard") as serve:
        serve.process.send_signal(signal.SIGHUP)
        assert serve.process.wait(60) == 0
    assert serve.messages.endswith("Stored 0 spans.\n")


def test_a_port_in_use_is_one_line(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", "--no-dashboard", "--port", taken.getsockname()[1])
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert "choose another with --port" in result.stderr
