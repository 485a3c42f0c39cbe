from dataclasses import replace

from spanlab.dialects import read_span
from spanlab.model import Trace
from spanlab.reports.html.traces import TraceView
from tests.support.spans import agent, llm


def test_a_streams_bar_starts_when_the_stream_did():
    result = replace(read_span(llm("result", parent="run", at=900, ms=0)), stream_ns=400 * 10**6)
    [trace] = Trace.group([read_span(agent("run")), result])
    assert [(step.left, step.width) for step in TraceView(trace).steps] == [(0, 100), (50, 40)]
