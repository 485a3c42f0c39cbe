import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spanlab.formats import json_cursor, json_stream, protobuf_stream, read_batches, to_otlp_json
from spanlab.formats.otlp_protobuf_writer import to_otlp_requests
from spanlab.model import Batch, RawSpan, SpanlabError
from tests.support.telemetry import exactly, log_of, numbered, protobuf, read

SPANS = numbered(3, size=8)
LINES = [to_otlp_json(Batch([span])).decode() for span in SPANS]
DOCUMENTS = [json.loads(line) for line in LINES]
JOINED = json.loads(to_otlp_json(Batch(SPANS)))
SHAPES = {
    "lines": "\n".join(LINES) + "\n",
    "blank lines and CRLF": "\r\n\r\n".join(["", *LINES]),
    "run together": "".join(LINES),
    "indented documents": "\n".join(json.dumps(document, indent=2) for document in DOCUMENTS),
    "one document": json.dumps(JOINED, indent=1),
    "array": json.dumps(DOCUMENTS),
    "indented array": json.dumps(DOCUMENTS, indent=4),
    "tempo": json.dumps({"batches": JOINED["resourceSpans"]}).replace("scopeSpans", "instrumentationLibrarySpans"),
    "tempo's second API": json.dumps({"trace": JOINED, "metrics": {}}),
    "with metrics": "\n".join([*LINES, '{"resourceMetrics": []}']),
}


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(json_stream, "PIECE_CHARS", 150)
    monkeypatch.setattr(json_cursor, "_READ_CHARS", 7)
    monkeypatch.setattr(protobuf_stream, "PIECE_BYTES", 150)


def reversed_keys(value):
    if isinstance(value, dict):
        return {key: reversed_keys(value[key]) for key in reversed(value)}
    return [reversed_keys(item) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_layout_gives_the_same_spans(shape, encoding):
    data = SHAPES[shape].encode(encoding)
    assert read(data).spans == read(gzip.compress(data)).spans == SPANS


@pytest.mark.parametrize("shape", SHAPES)
def test_an_oversized_document_is_read_in_pieces(shape, tiny_pieces):
    assert read(SHAPES[shape]).spans == SPANS


def test_a_resource_written_after_its_spans_still_describes_them(tiny_pieces):
    assert read(json.dumps(reversed_keys(JOINED))).spans == SPANS
    batch = Batch(numbered(20), [log_of(span) for span in numbered(20)])
    assert read(protobuf(batch)) == batch


@pytest.mark.parametrize("write", [to_otlp_json, protobuf])
def test_one_large_document_is_never_held_whole(write, monkeypatch):
    monkeypatch.setattr(json_stream, "PIECE_CHARS", 2**18)
    monkeypatch.setattr(protobuf_stream, "PIECE_BYTES", 2**18)
    data = write(Batch(numbered(1000, size=40_000)))
    tracemalloc.start()
    try:
        assert sum(len(batch.spans) for batch in read_batches(io.BytesIO(data))) == 1000
        assert tracemalloc.get_traced_memory()[1] < len(data) / 2
    finally:
        tracemalloc.stop()


def test_a_line_cut_anywhere_costs_only_that_line():
    for end in range(1, len(LINES[1])):
        problems = []
        assert read("\n".join([LINES[0], LINES[1][:end], LINES[2], ""]), problems).spans == [SPANS[0], SPANS[2]], end
        assert [line for line, _ in problems] == [2], end


def test_each_kind_of_bad_line_is_named():
    problems = []
    lines = ["title", LINES[0], '{"a": oops}', '{"level": "info"}', '{"a":' * 10**5, LINES[1][:50] + LINES[2], "[1]"]
    assert read("\n".join(lines), problems).spans == [SPANS[0], SPANS[2]]
    assert [line for line, _ in problems] == [1, 3, 4, 5, 6, 7]
    assert [message for _, message in problems[:4]] == [
        "not a JSON object",
        "not valid JSON at column 7: expecting value",
        "not a span, a document of spans, or a row with a prompt",
        "a value is nested more than 30 levels deep",
    ]


def test_text_in_another_encoding_is_refused_and_not_misread():
    problems = []
    assert read(LINES[0].encode() + b"\n" + LINES[1].encode("latin-1"), problems).spans == SPANS[:1]
    assert problems == [(2, "the text is not UTF-8; save the file as UTF-8")]


def test_what_precedes_a_cut_is_kept():
    for data in (json.dumps(DOCUMENTS, indent=2)[:-40], json.dumps(DOCUMENTS[:2])[:-1]):
        problems = []
        assert read(data, problems).spans == SPANS[:2]
        assert "cut short" in problems[-1][1]
    problems = []
    assert read(gzip.compress(SHAPES["lines"].encode())[:-4], problems).spans == SPANS
    assert read(b"".join(protobuf(Batch([span])) for span in SPANS)[:-4], problems).spans == SPANS[:2]
    assert problems == [(None, "the gzip data is damaged or cut short"), (None, "the protobuf data is cut short")]


def test_what_a_pipe_gave_before_ctrl_c_is_kept():
    class Pipe(io.BytesIO):
        def read1(self, size):
            if data := super().read1(3):
                return data
            raise KeyboardInterrupt

    batches = read_batches(Pipe(SHAPES["lines"].encode()))
    assert next(batches).spans == SPANS
    with pytest.raises(KeyboardInterrupt):
        next(batches)


def test_a_record_past_the_limit_is_refused(monkeypatch, tiny_pieces):
    monkeypatch.setattr(json_stream, "MAX_RECORD_BYTES", 5000)
    problems = []
    assert read(to_otlp_json(Batch(numbered(1, size=9000))).decode() + "\n" + LINES[1], problems).spans == [SPANS[1]]
    assert problems == [(1, "one record is larger than 64 MiB")]


@pytest.mark.parametrize("fields", [{"events": [1] * 5000}, {"events": [{}] * 300, "links": [{}] * 300}])
def test_a_record_of_too_many_values_is_refused(monkeypatch, tiny_pieces, fields):
    monkeypatch.setattr(json_stream, "MAX_JSON_VALUES", 1000)
    monkeypatch.setattr(json_cursor, "MAX_JSON_VALUES", 1000)
    problems = []
    crowded = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [fields]}]}]})
    assert read(f"{crowded}\n{LINES[1]}", problems).spans == [SPANS[1]]
    assert problems == [(1, "one record has more than 6,000,000 values")]


def test_a_refused_span_in_a_protobuf_file_is_not_taken_for_a_log_record():
    problems = []
    nameless = RawSpan("0" * 32, "0" * 16, None, "", 1, 2)
    assert read(protobuf(Batch([nameless])) + protobuf(Batch(SPANS)), problems).spans == SPANS
    assert problems == [(None, "a span's trace id or span id is missing or zero")]


def test_a_folder_may_hold_other_files_but_a_named_file_must_hold_spans(project):
    (project / "runs/deep").mkdir(parents=True)
    (project / "runs/a.jsonl").write_text(LINES[0], encoding="utf-8")
    (project / "runs/deep/b.pb").write_bytes(protobuf(Batch(SPANS[1:])))
    (project / "runs/notes.md").write_text("# Notes\n")
    notes = []
    assert [span for batch in read_batches("runs", on_note=notes.append) for span in batch.spans] == SPANS
    assert [note.message for note in notes] == ["no spans found: not a JSON object"]
    with pytest.raises(SpanlabError, match=r"notes\.md:1: no spans found"):
        list(read_batches("runs/notes.md"))


FLAT = {"name": "a", "context": {"trace_id": "0x1", "span_id": "s"}, "start_time": "2027-01-01", "status": {"code": 1}}
FLAT |= {"attributes": {"k": [1]}, "events": [{"name": "e"}], "links": [{"span_id": 1}], "resource": {}, "scope": "s"}
CONSOLE_LOG = {
    "body": "b",
    "severity_number": 9,
    "observed_timestamp": 1,
    "span_id": "1",
    "trace_id": "1",
    "resource": 0,
}
ROW = {
    "prompt": "p",
    "output": "o",
    "ts": 1.5,
    "duration_ms": 2,
    "usage": {"input_tokens": 1},
    "cost_usd": 1,
    "kind": "",
}
TAGS = [{"key": "k", "type": "int64", "value": 1}, {"key": "error", "type": "bool", "value": True}]
JAEGER_SPAN = {"traceID": "1", "spanID": "2", "startTime": 1, "duration": 1, "tags": TAGS, "processID": "p"}
JAEGER_SPAN |= {"references": [{"traceID": "1", "spanID": "3"}], "logs": [{"timestamp": 1, "fields": TAGS}]}
JAEGER = {"data": [{"spans": [JAEGER_SPAN], "processes": {"p": {"serviceName": "s", "tags": TAGS}}}]}
OTLP_LOG = json.loads(to_otlp_json(Batch(logs=[log_of(SPANS[0])])))
ODD_VALUES = [
    None,
    True,
    -1,
    2**63,
    10**400,
    1.5,
    1e300,
    float("nan"),
    float("inf"),
    "",
    "x",
    "9" * 5000,
    "²",
    [],
    [[]],
    [1],
]
ODD_VALUES += [{}, {"a": {}}, [{}], "0001-01-01T00:00:00+23:00", "9999-12-31", "1e999999999"]


def mutations(value):
    """The value with each of its parts replaced, in turn, by each odd value."""
    yield from ODD_VALUES
    if isinstance(value, dict):
        yield from ({**value, key: changed} for key in value for changed in mutations(value[key]))
    elif isinstance(value, list):
        yield from ([changed, *value[1:]] for changed in mutations(value[0]))


def assert_keeps_its_promises(batch):
    """The protobuf writer refuses ids, times and integers that OTLP cannot hold."""
    assert exactly(read(protobuf(batch)).spans) == exactly(batch.spans)


@pytest.mark.parametrize("sample", [DOCUMENTS[0], OTLP_LOG, FLAT, CONSOLE_LOG, ROW, JAEGER])
def test_no_value_in_any_field_gives_a_traceback_or_a_broken_span(sample):
    batch = read("\n".join(map(json.dumps, [sample, *mutations(sample)])), problems=[])
    assert batch.spans or batch.logs
    assert_keeps_its_promises(batch)


SAMPLES = [text.encode() for text in SHAPES.values()] + [json.dumps(s).encode() for s in (FLAT, ROW, JAEGER)]
SAMPLES += [request.body for request in to_otlp_requests(Batch(SPANS, [log_of(SPANS[0])]), 2**20)]
SAMPLES += [gzip.compress(SAMPLES[0], mtime=0), SHAPES["lines"].encode("utf-16")]


@settings(max_examples=400)
@given(
    st.sampled_from(SAMPLES),
    st.lists(st.tuples(st.integers(0, 999), st.integers(0, 30), st.binary(max_size=4)), max_size=3),
    st.sampled_from([150, 2**22]),
)
def test_damaged_bytes_never_give_a_traceback(data, edits, piece):
    for place, removed, added in edits:
        at = place * len(data) // 1000
        data = data[:at] + added + data[at + removed :]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "PIECE_CHARS", piece)
        patch.setattr(protobuf_stream, "PIECE_BYTES", piece)
        batch = read(data, problems=[])
    assert_keeps_its_promises(batch)
