"""Spans that real instrumentations emitted against a scripted server, with the right answers.

    corpus.trace("pydantic-ai-v5", "agent")      # one scenario, counted and priced
    corpus.traces("vercel-ai-7")                 # every trace of a recording
    cli("import", *corpus.files("strands", tmp_path))

The recordings share their scenarios: plain, multi_turn, tool_loop, parallel_tools, stream, structured, error_500,
content_off, agent (two tools, one of which fails once) and others. `expected(name)` lists them.
The LlamaIndex, CrewAI, smolagents and `langgraph-*` recordings have one weather agent each, and no `expected`.
"""

import functools
import io
import json
import tarfile
from pathlib import Path

from spanlab.formats import read_batches
from spanlab.model import Batch

DATA = Path(__file__).parent.parent / "data"


@functools.cache
def _recordings():
    found = {}
    for path in sorted(DATA.glob("corpus*.tar.xz")):
        with tarfile.open(path) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                name, file = member.name.split("/")
                found.setdefault(name, {})[file] = archive.extractfile(member).read()
    return found


def recordings():
    return sorted(_recordings())


def names():
    """The recordings that come with right answers."""
    return sorted(name for name, held in _recordings().items() if "expected.json" in held)


def expected(name):
    return json.loads(_recordings()[name]["expected.json"])


def _otlp(name):
    return {file: data for file, data in _recordings()[name].items() if file.endswith(".otlp.jsonl")}


def files(name, folder):
    """Write a recording's OTLP/JSON files under a folder, and give their paths."""
    (folder / name).mkdir(exist_ok=True)
    for file, data in _otlp(name).items():
        (folder / name / file).write_bytes(data)
    return sorted((folder / name).iterdir())


@functools.cache
def batch(name):
    """A recording's raw spans and log records."""
    read = [each for data in _otlp(name).values() for each in read_batches(io.BytesIO(data))]
    return Batch(tuple(s for each in read for s in each.spans), tuple(log for each in read for log in each.logs))


@functools.cache
def traces(name):
    from spanlab.store import to_traces

    return tuple(to_traces(batch(name)))


def trace(name, scenario):
    """The trace that holds a scenario's first span."""
    span_id = next(span["span_id"] for span in expected(name)["spans"] if span["scenario"] == scenario)
    return next(each for each in traces(name) if span_id in each.by_id)
