"""Each parser as a function of bytes, with inputs to start from. A target raises only when it has found a fault.

Targets write in the working folder. A SpanlabError is a clear refusal, and so no fault.
"""

import gzip
import io
import json
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import spanlab
from spanlab import wire
from spanlab.config import load_config
from spanlab.dialects.reader import build_span
from spanlab.evals import load_dataset
from spanlab.evals.calibration.labels import Labelling, Metric, by_item
from spanlab.evals.judging.reading import Scale, read_verdict
from spanlab.evals.results.baseline import load_baseline
from spanlab.evals.results.budget import parse_budgets
from spanlab.formats import read_batches, to_otlp_json
from spanlab.model import Batch, Score, SpanlabError
from spanlab.recordings.files import read_recording, recording_text
from spanlab.recordings.making import recording_of
from spanlab.redaction import Redactor
from spanlab.reports.records import full_span_record
from spanlab.reports.spans import write_span, write_trace
from spanlab.server.receiver import Receiver, Refusal
from spanlab.store import open_store, to_traces
from spanlab.store.selection import EVERYTHING
from tests.faults.texts import key, keys_in
from tests.support import corpus, provider_bodies
from tests.support.provider import Turn
from tests.support.spans import agent, llm, span_id, tool, trace_id
from tests.support.telemetry import exactly, log_of, protobuf, read

APIS = "chat", "responses", "messages", "embeddings"
SPANS = [agent("run"), llm("ask", parent="run"), tool("find", {"city": "Oslo"}, "rain", parent="run", error="late")]
TURN = Turn("It rains.", [("weather", {"city": "Oslo"})], "Let me look.", cache_read_tokens=3, cost=0.1)


@dataclass(frozen=True)
class Target:
    run: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]


TARGETS: dict[str, Target] = {}


def target(seeds):
    """`seeds` gives bytes, text or JSON values."""

    def encoded(seed):
        return seed if isinstance(seed, bytes) else (seed if isinstance(seed, str) else json.dumps(seed)).encode()

    def register(run):
        TARGETS[run.__name__] = Target(run, lambda: list(map(encoded, seeds())))
        return run

    return register


def text_of(data):
    return data.decode(errors="replace")


def saved(name, data):
    Path(name).write_bytes(data)
    return Path(name)


def otlp_seeds():
    return [to_otlp_json(Batch(SPANS)), to_otlp_json(Batch([], [log_of(SPANS[0])]))]


def protobuf_seeds():
    nested = replace(SPANS[0], attributes={"a": [1, 2.5, {"b": b"c", "d": [True, None]}]})
    return [protobuf(Batch([*SPANS, nested])), protobuf(Batch([], [log_of(SPANS[0])]))]


def file_seeds():
    tags = [{"key": "k", "type": "int64", "value": 1}, {"key": "span.kind", "type": "string", "value": "client"}]
    jaeger = {"traceID": "1", "spanID": "2", "operationName": "n", "startTime": 1, "duration": 1, "processID": "p"}
    jaeger |= {"tags": tags, "references": [{"refType": "CHILD_OF", "traceID": "1", "spanID": "3"}]}
    jaeger |= {"logs": [{"timestamp": 1, "fields": tags}]}
    console = {"name": "n", "context": {"trace_id": f"0x{trace_id(1)}", "span_id": f"0x{span_id(1)}"}}
    console |= {"kind": "SpanKind.CLIENT", "start_time": "2027-01-01T00:00:00Z", "end_time": "2027-01-01T00:00:01Z"}
    console |= {"status": {"status_code": "ERROR"}, "attributes": {"a": [1]}, "resource": {"attributes": {"b": 1}}}
    console |= {"events": [{"name": "e", "timestamp": "2027-01-01T00:00:00Z", "attributes": {}}], "links": []}
    console |= {"parent_id": None}
    log = {"body": {"a": 1}, "severity_number": 9, "observed_timestamp": console["end_time"], **console["context"]}
    row = {"messages": [{"role": "user", "content": "Hi"}], "output": "Hello", "model": "gpt-4o", "cost_usd": 0.1}
    return [
        *otlp_seeds(),
        *protobuf_seeds(),
        len(protobuf_seeds()[0]).to_bytes(4) + protobuf_seeds()[0],
        gzip.compress(otlp_seeds()[0], mtime=0),
        otlp_seeds()[0].decode().encode("utf-16"),
        {"batches": json.loads(otlp_seeds()[0])["resourceSpans"]},
        {"data": [{"spans": [jaeger], "processes": {"p": {"serviceName": "s", "tags": tags}}}]},
        console,
        log | {"attributes": {"a": 1}, "resource": console["resource"], "event_name": "gen_ai.choice"},
        f"starting {{\n{json.dumps(console, indent=4)}\ndone\n",
        {"name": "n", "span_id": "a", "parent_id": "b", "start": 1.5, "duration_ms": 2, "attributes": {"a": 1}},
        row | {"ts": "2027-01-01", "latency_ms": 5, "usage": {"prompt_tokens": 1, "completion_tokens": 2}},
    ]


@target(file_seeds)
def trace_files(data):
    """What was read can be written in both encodings, and is then read back the same."""
    batch = Redactor().batch(read(data, problems=[]))
    for written in (protobuf(batch), to_otlp_json(batch)) if batch.spans else ():
        assert exactly(read(written).spans) == exactly(batch.spans)


class Discarding:
    def add(self, batch):
        self.spans = len(protobuf(Redactor().batch(batch)))
        return self


def receive(data, is_json):
    for signal in ("traces", "logs"):
        with suppress(Refusal):
            Receiver(Discarding()).accept(signal, data, is_json=is_json).to_protobuf()


@target(otlp_seeds)
def json_requests(data):
    receive(data, is_json=True)


@target(protobuf_seeds)
def protobuf_requests(data):
    receive(data, is_json=False)


def framework_seeds():
    """The first model call and the first tool of each recording, each with its log records."""
    for name in corpus.recordings():
        spans = [span for trace in corpus.traces(name) for span in trace.spans]
        for kind in ("llm", "tool", "agent"):
            fitting = [span.raw for span in spans if span.kind == kind and len(repr(span.raw)) < 12_000]
            if raw := max(fitting, key=lambda raw: len(raw.attributes), default=None):
                logs = [log for log in corpus.batch(name).logs if log.span_id == raw.span_id]
                yield b"\n".join(to_otlp_json(part) for part in (Batch([raw]), Batch([], logs)))


@target(framework_seeds)
def dialects(data):
    batch = Redactor().batch(read(data, problems=[]))
    for raw in batch.spans:
        # Without the guard in `read_span`, which would hide a failure.
        span = build_span(raw, batch.logs)
        json.dumps(full_span_record(span, ()), default=repr)


@target(lambda: [*file_seeds(), *framework_seeds()])
def stored_and_shown(data):
    """Whatever a file holds is stored whole, and each reader of the store can take it."""
    for file in Path().glob("fuzz.db*"):
        file.unlink()
    with open_store("fuzz.db") as store:
        added = sum(store.add(batch).spans for batch in read_batches(io.BytesIO(data), lambda _: None))
        assert store.count() == sum(len(batch.spans) for batch in store.iter_batches(EVERYTHING)) == added
        for by in ("model", "day", "tag"):
            store.metrics(by=by)
        shown = io.StringIO()
        for trace in store.traces():
            write_trace(shown, trace, verbose=True)
            for span in trace.spans:
                write_span(shown, span, (), (), verbose=True)
            with suppress(SpanlabError):
                recording_text(recording_of(trace))
        assert not {"\x1b", "\x9b", "\0"} & set(shown.getvalue())
        with suppress(SpanlabError):
            spanlab.to_dataset(store.spans(), tool_calls=True)


def reply_seeds():
    request = {"model": "m", "input": "x", "stream_options": {"include_usage": True}}
    for api in APIS:
        yield provider_bodies.whole(api, TURN, request, 1)
        yield provider_bodies.error(api, 429, "Slow down.")
    for api in APIS[:3]:
        events = (event for _, event in provider_bodies.events(api, TURN, request, 1))
        yield "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)


@target(reply_seeds)
def model_replies(data):
    for api, status in [*product(APIS, [200]), ("chat", 429)]:
        wire.outcome_attributes(wire.read_outcome(api, status, data))


def request_seeds():
    prompt = to_traces(Batch(SPANS))[0].spans[1].prompt
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": [image]}]
    messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "1"}]
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
    rich = wire.read_request({"messages": messages, "tools": tools, "temperature": 0.5, "stop": ["x"]}).prompt
    return [wire.write_request(api, "m", each) for api in APIS[:3] for each in (prompt, rich)]


@target(request_seeds)
def model_requests(data):
    request = wire.read_request(wire.parse_json(data))
    wire.request_attributes(request)
    for api in APIS[:3]:
        with suppress(SpanlabError):
            wire.dump_json(wire.write_request(api, "m", request.prompt))


@target(
    lambda: [
        {"reason": "Right.", "score": 8},
        '```json\n{"score": "7/10", "reason": "So-so."}\n```',
        "<think>Score: 2</think>\n> Score: 10\n**Score:** 4 out of 5\nRating: [[3]] or 80%",
    ]
)
def verdicts(data):
    reply = text_of(data)
    for judged, cut in ("", False), (reply[: len(reply) // 2], True):
        reading = read_verdict(reply, Scale(1, 10), judged=judged, cut=cut)
        assert reading is None or 1 <= reading.score <= 10


@target(lambda: ["pass_rate>=95%,cost<=$0.50", "latency_p95=+10%; tokens_in=<=20k\nscore=-0.05, latency_mean<1.5s"])
def budgets(data):
    with suppress(SpanlabError):
        assert all(math.isfinite(budget.amount) and budget.amount >= 0 for budget in parse_budgets(text_of(data)))


@cache
def small_store(folder):
    store = open_store(folder / "small.db")
    store.add(Batch(SPANS))
    return store


@target(lambda: ['refund* "Oslo" NEAR(a b) -x OR 東京 café', "90m", "2027-01-01T00:00:00+02:00", "a,b", span_id("ask")])
def searches(data):
    """The text as each option that selects, and as an id."""
    store, text = small_store(Path.cwd()), text_of(data)
    for option in ("search", "since", "until", "tags", "exclude_tags", "name", "model", "kind", "conversation"):
        with suppress(SpanlabError):
            assert len(store.spans(**{option: text})) <= len(SPANS)
    for find in (store.span, store.trace, store.run):
        with suppress(SpanlabError):
            find(text)


CASE = {"name": "a", "inputs": {"q": "x"}, "expected_output": "y", "metadata": {"k": [1]}}
EVALUATORS = ["EqualsExpected", {"Contains": {"value": "y"}}, {"Judge": {"criterion": "tone", "scale": 5}}]


@target(
    lambda: [
        {"name": "d", "cases": [CASE | {"evaluators": EVALUATORS}], "evaluators": [{"MaxDuration": 2}]},
        f"{json.dumps(CASE | {'evaluators': EVALUATORS})}\n{json.dumps({'question': 'q', 'id': 7})}\n",
        "name: d\ncases:\n- &a {name: a, inputs: 'no', expected_output: 2027-01-01}\n- <<: *a\n  name: !!str b\n",
        '\ufeffTitle\r\nQuestion;Expected answer;Topic\r\n"a;\nb";c;d\r\n;;\r\n',
    ]
)
def datasets(data):
    for extension in ("yaml", "json", "jsonl", "csv"):
        with suppress(SpanlabError):
            assert load_dataset(saved(f"cases.{extension}", data)).cases


@target(
    lambda: [
        f"id,label,note\nspan:{span_id('ask')},pass,fine\n{trace_id('t')[:6]},,\n",
        {"id": span_id("ask"), "label": True, "metric": "tone", "note": "fine"},
    ]
)
def labels(data):
    judged = by_item([Score("tone", 1.0, True, trace_id=trace_id("t"), span_id=span_id("ask"))])
    labelling = Labelling(small_store(Path.cwd()), "run", Metric(None, "tone"), judged)
    for extension in ("csv", "jsonl"):
        with suppress(SpanlabError):
            assert len(labelling.read(saved(f"labels.{extension}", data))) == 1


@target(lambda: [recording_text(recording_of(corpus.trace("pydantic-ai-v5", "agent")))])
def recordings(data):
    with suppress(SpanlabError), spanlab.recorded(saved("recording.jsonl", data), models="live", tools="live"):
        recording_text(read_recording("recording.jsonl"))


@target(lambda: [json.loads((corpus.DATA / "baseline-1.json").read_bytes())])
def baselines(data):
    with suppress(SpanlabError):
        baseline = load_baseline(str(saved("baseline.json", data)))
        baseline.changes_since(load_baseline(str(corpus.DATA / "baseline-1.json")))


@target(
    lambda: [
        'store = "a.db"\nredact = [\'\\d{16}\']\nmin_score = 0.5\nbudget = "cost<=1"\nconcurrency = 2\n'
        '[prices]\n"m*" = { input = 0.5, output = 1.5 }\n'
    ]
)
def configurations(data):
    with suppress(SpanlabError):
        Redactor(load_config(saved("settings.toml", data)).redact)


@target(
    lambda: [
        {"api_key": "a1b2c3d4e5f6", "text": json.dumps({"password": "hunter22", "token": ["x9y8z7w6"]})},
        "curl -u me:pw1234 --token abc123def https://me:pw@host/a?sig=0123456789abcdef0123456789abcdef&key=a1b2",
        "Authorization: Bearer abc123def456ghi789\nClient(secret='s3cr3t!') <password>x1y2z3</password>",
        "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----",
    ]
)
def redaction(data):
    """A key is found wherever it stands. JSON stays JSON, and a second pass changes nothing in it."""
    text, redact = text_of(data), Redactor().text
    middle = len(text) // 2
    assert "fuzzed" not in keys_in(redact(f"{text[:middle]} {key('fuzzed')} {text[middle:]}").encode())
    clean = redact(text)
    if wire.parse_json(text) is not None:
        assert (wire.parse_json(clean) is not None, redact(clean)) == (True, clean)
