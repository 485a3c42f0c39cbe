"""Lists, one trace, totals and search over HTTP: beside Phoenix at 10,000 spans, or with `million` beside ourselves.

Phoenix's gRPC port listens on every interface, so that comparison runs in a network namespace with only loopback.
"""

import http.client
import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from itertools import islice

from benchmarks.agent_traces import agent_batches
from benchmarks.harness import alternate, report, running, scratch, seconds
from benchmarks.receiver import SPANLAB, bodies, post, wait_for_an_answer
from spanlab.store import open_store
from tests.support.components import debian_program, free_port, python_with

SPANS = 10_000
WORDS = "baggage", "insurance", "refund", "upgrade", "certificate"
PHOENIX = {
    "Latest 20 traces": """{ projects { edges { node { spans(first: 20, filterCondition: "parent_id is None",
        sort: {col: startTime, dir: desc}) { edges { node { name startTime latencyMs statusCode
        cumulativeTokenCountTotal input { truncatedValue } } } } } } } }""",
    "One trace": """{ getTraceByOtelId(traceId: "%(trace)s") { spans(first: 100) { edges { node { name spanId parentId
        startTime latencyMs statusCode tokenCountTotal attributes } } } } }""",
    "Totals by model": """{ projects { edges { node { topModelsByTokenCount(timeRange: {start: "2020-01-01T00:00:00Z"})
        { name costSummary(projectId: "UHJvamVjdDox", timeRange: {start: "2020-01-01T00:00:00Z"})
        { total { tokens cost } } } } } } }""",
    "Search": """{ projects { edges { node { spans(first: 20, sort: {col: startTime, dir: desc},
        filterCondition: "'%(word)s' in input.value or '%(word)s' in output.value") { edges { node { name startTime
        latencyMs input { truncatedValue } output { truncatedValue } } } } } } } }""",
}
OURS = {
    "Latest 20 traces": "/api/traces?limit=20",
    "One trace": "/api/traces/%(trace)s",
    "Totals by model": "/api/metrics?by=model",
    "Search": "/api/spans?limit=20&search=%(word)s",
}


def ask(connection, method, path, body=None):
    connection.request(method, path, body and json.dumps({"query": body}), {"content-type": "application/json"})
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, answer[:500]
    assert not (body and json.loads(answer).get("errors")), answer[-500:]
    return answer


def milliseconds(request):
    """The median over five different traces and words."""
    traces = [batch.spans[0].trace_id for batch in islice(agent_batches(SPANS, 1500, seed=1), len(WORDS))]
    inputs = [{"trace": trace, "word": word} for trace, word in zip(traces, WORDS, strict=True)]
    return lambda: statistics.median(seconds(lambda one=one: request(one)) for one in inputs) * 1000


def serve(stack, command, port, **options):
    server = stack.enter_context(running(command, **options))
    connection = stack.enter_context(closing(http.client.HTTPConnection("127.0.0.1", port)))
    wait_for_an_answer(connection, server)
    return connection


def ours(stack, folder, environment, spans):
    path, port = folder / f"{spans}.db", free_port()
    with open_store(path) as store:
        for batch in agent_batches(spans, 2000, seed=1):
            store.add(batch)
    connection = serve(stack, [*SPANLAB, "serve", "--store", path, "--port", port], port, env=environment)
    return {
        work: milliseconds(lambda one, path=path: ask(connection, "GET", path % one)) for work, path in OURS.items()
    }, connection


def beside_phoenix(python):
    with scratch() as (folder, environment), ExitStack() as stack:
        settings = {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": "6006", "PHOENIX_WORKING_DIR": str(folder)}
        phoenix = serve(stack, [python, "-m", "phoenix.server.main", "serve"], 6006, env=environment | settings)
        post(phoenix, bodies(SPANS, 500, seed=1))
        stored = "{ projects { edges { node { recordCount } } } }"
        while f'"recordCount":{SPANS}'.encode() not in ask(phoenix, "POST", "/graphql", stored).replace(b" ", b""):
            time.sleep(2)
        spanlab, _ = ours(stack, folder, environment, SPANS)
        phoenix.close()
        for work, query in PHOENIX.items():
            theirs = milliseconds(lambda one, query=query: ask(phoenix, "POST", "/graphql", query % one))
            taken = alternate({"spanlab": spanlab[work], "Phoenix": theirs})
            report(f"{work}, over HTTP", "ms", taken.pop("spanlab"), taken, at_most=0.33)


def million():
    with scratch() as (folder, environment), ExitStack() as stack:
        (large, connection), (small, _) = (ours(stack, folder, environment, size) for size in (1_000_000, SPANS))
        connection.close()
        for work in OURS:
            taken = alternate({"large": large[work], "at 10,000 spans": small[work]}, 9)
            if work == "Totals by model":
                report(f"{work} at a million spans", "ms", taken["large"], at_most=500)
            else:
                report(f"{work} at a million spans", "ms", taken.pop("large"), taken, at_most=2)


def main():
    python = python_with("phoenix", "arize-phoenix==20.26.*", "opentelemetry-sdk<1.46", spanlab=False)
    inside = '"$0" link set lo up && exec "$1" -m benchmarks.queries isolated "$2"'
    command = ["unshare", "--net", "sh", "-c", inside, debian_program("iproute2", "ip"), sys.executable, python]
    subprocess.run(command, check=True)


if __name__ == "__main__":
    {"million": million, "isolated": beside_phoenix, None: main}[next(iter(sys.argv[1:]), None)](*sys.argv[2:])
