"""Inputs far past each stated limit, given to real processes that have a cap on their memory and CPU time."""

import gzip
import json
import os
import zlib
from pathlib import Path

import httpx2
import pytest

from spanlab.formats import to_otlp_json
from spanlab.model import Batch
from tests.faults.programs import cases, full_only, linux, spanlab
from tests.support.collector import Serve
from tests.support.gateway import Gateway
from tests.support.provider import Provider, Turn
from tests.support.spans import llm

pytestmark = linux

MIB = 2**20
MEMORY, CPU_SECONDS = 1024 * MIB, 60
CAPPED = ["prlimit", f"--data={MEMORY}", f"--cpu={CPU_SECONDS}"]
GOOD = to_otlp_json(Batch([llm("good")]))
SPAN = b'{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"%s","spanId":"%s",' % (b"a" * 32, b"b" * 16)
END = b"}]}]}]}\n"


def bomb(start, repeated, end=b"", mib=1100):
    """Gzip data that holds `mib` MiB of `repeated`. After a full flush, a stretch of deflate can itself be repeated."""
    packer, stretch = zlib.compressobj(wbits=-15), repeated * (MIB // len(repeated))
    first, middle = (packer.compress(part) + packer.flush(zlib.Z_FULL_FLUSH) for part in (start, stretch))
    check = zlib.crc32(start)
    for _ in range(mib):
        check = zlib.crc32(stretch, check)
    size = (len(start) + mib * len(stretch) + len(end)) % 2**32
    trailer = zlib.crc32(end, check).to_bytes(4, "little") + size.to_bytes(4, "little")
    return gzip.compress(b"")[:10] + first + middle * mib + packer.compress(end) + packer.flush() + trailer


def field(number, size):
    """The start of a protobuf field of this many bytes, as a padded varint."""
    return bytes([number << 3 | 2, *(size >> shift & 127 | 128 for shift in (0, 7, 14, 21)), size >> 28])


def in_a_span(size):
    """The start of a request whose one span goes on for this many bytes after its ids."""
    ids = field(1, 16) + b"a" * 16 + field(2, 8) + b"b" * 8
    return field(1, size + len(ids) + 12) + field(2, size + len(ids) + 6) + field(2, size + len(ids)) + ids


def nested_protobuf(levels):
    value = b""
    for _ in range(levels):
        value = field(5, len(value) + 6) + field(1, len(value)) + value
    attribute = field(9, len(value) + 6) + field(2, len(value)) + value
    return in_a_span(len(attribute)) + attribute


def nested_json(levels):
    value = b'{"arrayValue":{"values":[' * levels + b"]}}" * levels
    return SPAN + b'"attributes":[{"key":"k","value":' + value + b"}]" + END


TRACE_FILES = {
    "a huge name": lambda: bomb(SPAN + b'"name":"', b"x", b'"' + END),
    "a huge number": lambda: bomb(SPAN + b'"startTimeUnixNano":', b"9", END),
    "a huge line of text": lambda: bomb(b"", b"x"),
    "a huge list": lambda: bomb(SPAN + b'"events":[', b"{},", b"{}]" + END),
    "a list of empty objects just under the size": lambda: bomb(SPAN + b'"events":[', b"{},", b"{}]" + END, mib=60),
    "brackets without end": lambda: bomb(b"", b"["),
    "deep JSON": lambda: nested_json(100_000),
    "a deep row": lambda: b'{"prompt":"p","output":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n",
    "a huge protobuf span": lambda: bomb(in_a_span(1100 * MIB + 6) + field(5, 1100 * MIB), b"x"),
    "protobuf events without end": lambda: bomb(in_a_span(60 * MIB), b"\x5a\0", mib=60),
    "deep protobuf": lambda: nested_protobuf(3000),
}


@pytest.mark.parametrize("name", cases(TRACE_FILES, "deep JSON", "deep protobuf"))
def test_import_refuses_the_file_and_keeps_the_others(name):
    Path("bad").write_bytes(TRACE_FILES[name]())
    Path("good").write_bytes(GOOD)
    done = spanlab("import", "bad", "good", before=CAPPED)
    assert done.complaint.endswith("The rest was kept.")
    assert ("Imported 1 span." in done.err, len(done.err) < 5000) == (True, True), done.err[:5000]


JSON, PROTOBUF = {"content-type": "application/json"}, {"content-type": "application/x-protobuf"}
GZIP = {"content-encoding": "gzip"}
REQUESTS = {
    "a gzip bomb": (413, JSON | GZIP, lambda: bomb(b"", b" ")),
    "a huge body of no stated length": (413, JSON, lambda: (b" " * MIB for _ in range(100))),
    "too many objects": (400, JSON | GZIP, lambda: bomb(SPAN + b'"events":[', b"{},", b"{}]" + END, mib=60)),
    "too many numbers": (400, JSON | GZIP, lambda: bomb(SPAN + b'"events":[', b"1,", b"1]" + END, mib=60)),
    "too many events": (400, PROTOBUF | GZIP, lambda: bomb(in_a_span(60 * MIB), b"\x5a\0", mib=60)),
    "too many bad spans": (400, JSON | GZIP, lambda: bomb(SPAN[:-1], b"},{", END, mib=10)),
    "deep JSON": (400, JSON, lambda: nested_json(100_000)),
    "deep protobuf": (400, PROTOBUF, lambda: nested_protobuf(3000)),
}


def cap(server):
    import resource

    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.prlimit(server.process.pid, resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


@pytest.mark.parametrize("name", cases(REQUESTS, "a gzip bomb", "too many objects", "too many events"))
def test_the_receiver_refuses_the_request_and_takes_the_next(name):
    status, headers, body = REQUESTS[name]
    with Serve() as serve:
        cap(serve)
        refused = httpx2.post(f"{serve.url}/v1/traces", content=body(), headers=headers, timeout=120)
        taken = httpx2.post(f"{serve.url}/v1/traces", content=GOOD, headers=JSON, timeout=120)
    assert (refused.status_code, taken.status_code, "Traceback" in serve.messages) == (status, 200, False)


@full_only
@pytest.mark.parametrize("side", ["request", "reply"])
def test_the_gateway_passes_on_a_gzip_bomb_without_opening_it_whole(side):
    huge, plain = bomb(b'{"model":"', b"x", b'"}'), b'{"model":"m","messages":[]}'
    turn = Turn(body=huge, headers=GZIP) if side == "reply" else Turn(body=b"{}")
    with Provider(turn) as provider, Gateway("--upstream", provider.url) as gateway:
        cap(gateway)
        content, headers = (huge, JSON | GZIP) if side == "request" else (plain, JSON)
        with httpx2.stream("POST", f"{gateway.url}/chat/completions", content=content, headers=headers) as answer:
            assert b"".join(answer.iter_raw()) == turn.body
        assert provider.requests[0].body == content
        assert (gateway.stop(), "Traceback" in gateway.messages) == (0, False), gateway.messages
    assert spanlab("count", "--type", "llm").out == "1\n"


def aliases(merge):
    lines = ["a0: &a0 {x: 1}"]
    for n in range(1, 40):
        twice = f"[*a{n - 1}, *a{n - 1}]"
        lines.append(f"a{n}: &a{n} " + (f"{{<<: {twice}}}" if merge else twice))
    return "cases:\n- inputs:\n" + "".join(f"    {line}\n" for line in lines)


DEEP = "[" * 100_000 + "]" * 100_000
COMPARE = "compare --candidate json:dumps --dataset"
OTHER_FILES = {
    "aliases.yaml": (COMPARE, lambda: aliases(merge=False)),
    "merges.yaml": (COMPARE, lambda: aliases(merge=True)),
    "cycle.yaml": (COMPARE, lambda: "cases:\n- inputs: &a [*a]\n"),
    "repeated-text.yaml": (COMPARE, lambda: f"cases:\n- inputs: [&a {'x' * MIB}{', *a' * 100_000}]\n"),
    "deep.yaml": (COMPARE, lambda: f"cases:\n- inputs: {DEEP}\n"),
    "deep.json": (COMPARE, lambda: f'{{"cases": [{{"inputs": {DEEP}}}]}}'),
    "deep.jsonl": (COMPARE, lambda: f'{{"input": {DEEP}}}'),
    "huge.csv": (COMPARE, None),
    "huge.yaml": (COMPARE, None),
    "huge-verdicts.csv": ("calibrate", None),
    "huge-baseline.json": ("judge --judge none --baseline", None),
    "deep-baseline.json": ("judge --judge none --baseline", lambda: DEEP),
    "huge-recording.jsonl": ("gateway --port 0 --replay", None),
    "deep-recording.jsonl": ("gateway --port 0 --replay", lambda: f'{{"spanlab_recording": 1}}\n{DEEP}\n'),
    "deep.toml": ("count --config", lambda: f"redact = {DEEP}"),
}


@pytest.mark.parametrize("name", cases(OTHER_FILES, "repeated-text.yaml", "huge-recording.jsonl"))
def test_any_other_file_is_refused_in_one_line_that_names_it(name):
    command, text = OTHER_FILES[name]
    Path(name).write_text(text() if text else json.dumps({"spanlab_recording": 1}) + "\n")
    if not text:
        os.truncate(name, 4096 * MIB)
    complaint = spanlab(*command.split(), name, before=CAPPED).complaint
    assert (name in complaint, len(complaint) < 1000) == (True, True), complaint[:1000]
