"""How `import`, `export` and `serve` grow with their input: each shape of file, and unusual traces.

Each runs at two sizes, ten times apart. Names after the command choose some, as in `python -m benchmarks.files rows`.
"""

import base64
import http.client
import json
import random
import sys
from contextlib import closing
from itertools import batched

import psutil

from benchmarks.harness import report, scratch
from benchmarks.receiver import post, stored
from spanlab.formats import to_otlp_json, to_otlp_lines, to_sdk
from spanlab.formats.otlp_protobuf_writer import to_otlp_requests
from spanlab.model import Batch, RawSpan
from tests.support.listening import Listening
from tests.support.usage import usage_of

_START_NS = 1_790_000_000 * 10**9


def text(number):
    return f"Where is order {number}? It was due on day {number % 365}, and the café has been waiting since then."


def message(role, *parts):
    return {"role": role, "parts": [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]}


def span(number, trace, attributes, parent=None):
    start = _START_NS + number * 10**9
    return RawSpan(f"{trace + 1:032x}", f"{number + 1:016x}", parent, "step", start, start + 10**8, attributes)


def call(number, trace, messages, parent=None):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.usage.input_tokens": 20,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.input.messages": json.dumps(messages),
        "gen_ai.output.messages": json.dumps([message("assistant", f"Order {number} is on its way.")]),
    }
    return span(number, trace, attributes, parent)


def calls(count):
    return [call(n, n // 10, [message("user", text(n))]) for n in range(count)]


def one_trace(count):
    """The agent repeats its calls' totals, and comes first, as it does in a download."""
    agent = span(0, 0, {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 20 * count})
    return [agent, *(call(n, 0, [message("user", text(n))], agent.span_id) for n in range(1, count))]


def conversations(count, flattened=False):
    """Of 200 turns each. OpenInference gives every message attributes of its own."""
    for n in range(count):
        said = [(("user", "assistant")[m % 2], text(n // 200 * 400 + m)) for m in range(n % 200 * 2 + 1)]
        if not flattened:
            yield call(n, n // 200, [message(*one) for one in said])
            continue
        attributes = {"openinference.span.kind": "LLM", "llm.model_name": "gpt-4o", "llm.token_count.prompt": 20}
        for m, (role, content) in enumerate(said):
            attributes[f"llm.input_messages.{m}.message.role"] = role
            attributes[f"llm.input_messages.{m}.message.content"] = content
        yield span(n, n // 200, attributes)


def images(count):
    for n in range(count):
        image = base64.b64encode(random.Random(n).randbytes(5_000_000)).decode()
        yield call(n, n, [message("user", text(n), {"type": "blob", "modality": "image", "content": image})])


def otlp_lines(spans):
    return b"".join(to_otlp_lines(Batch(spans))).decode()


def jaeger(spans):
    def written(one):
        tags = [{"key": key, "value": value} for key, value in one.attributes.items()]
        ids = {"traceID": one.trace_id, "spanID": one.span_id, "processID": "p1"}
        return ids | {"operationName": one.name, "startTime": one.start_ns // 1000, "duration": 5, "tags": tags}

    processes = {"p1": {"serviceName": "shop"}}
    return json.dumps({"data": [{"spans": [*map(written, ten)], "processes": processes} for ten in batched(spans, 10)]})


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


SHAPES = {
    "OTLP lines": otlp_lines,
    "one OTLP document": lambda spans: to_otlp_json(Batch(spans)),
    "protobuf": lambda spans: next(to_otlp_requests(Batch(spans), 2**31)).body,
    "Jaeger": jaeger,
    "console": lambda spans: "\n".join(to_sdk(one).to_json() for one in spans),
    "flat spans": lambda spans: lines(
        {"name": s.name, "span_id": s.span_id, "attributes": s.attributes} for s in spans
    ),
    "rows": lambda spans: lines({"prompt": text(n), "output": "Soon.", "model": "gpt-4o"} for n in range(len(spans))),
}
TRACES = {
    "one trace": (one_trace, 10_000),
    "conversations": (conversations, 200),
    "flattened conversations": (lambda count: conversations(count, flattened=True), 200),
    "images": (images, 4),
}


def through_files(content, count, export):
    with scratch() as (folder, environment):
        (folder / "spans").write_bytes(content.encode() if isinstance(content, str) else content)
        options = "--quiet", "--store", folder / "spans.db"
        used = {"import": usage_of("import", folder / "spans", *options, env=environment)}
        assert stored(folder / "spans.db")[0] == count
        return used | ({"export": usage_of("export", *options, env=environment)} if export else {})


def through_receiver(spans):
    bodies = [request.body for some in batched(spans, 512) for request in to_otlp_requests(Batch(some), 2**24)]
    with scratch() as (folder, _), Listening("serve", "--store", folder / "spans.db") as server:
        with closing(http.client.HTTPConnection(server.urls[0].removeprefix("http://"))) as connection:
            post(connection, bodies)
        assert stored(folder / "spans.db")[0] == len(spans)
        process = psutil.Process(server.process.pid)
        return {"serve": (process.memory_info().rss / 1e6, sum(process.cpu_times()[:2]))}


def measure(name, count):
    if name in SHAPES:
        return through_files(SHAPES[name](calls(count)), count, export=name == "OTLP lines")
    spans = list(TRACES[name][0](count))
    return through_files(otlp_lines(spans), count, export=True) | through_receiver(spans)


def main(names):
    for name in names or [*SHAPES, *TRACES]:
        count = TRACES[name][1] if name in TRACES else 10_000
        small, large = measure(name, count), measure(name, 10 * count)
        for command, (megabytes, seconds) in large.items():
            work, tenth = f"`{command}` of {10 * count:,} spans, {name}", "a tenth of it"
            report(f"{work}, CPU", "s", seconds, {tenth: small[command][1]}, at_most=12)
            report(f"{work}, memory", "MB", megabytes, at_most=300)


if __name__ == "__main__":
    main(sys.argv[1:])
