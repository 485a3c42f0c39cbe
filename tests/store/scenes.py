"""Ways in which frameworks record model calls, each with its true number of calls and input tokens."""

import json
from dataclasses import replace

from spanlab.model import Resource
from tests.support.spans import agent, llm, span, tool

OTHER_PROCESS = Resource({"service.name": "another"})


def logfire_stream(name, at, ask="Hi"):
    """A request span with no usage and, in another trace and after a gap, a result span of no length."""
    request_data = json.dumps({"model": "gpt-4o-mini", "stream": True})
    common = {
        "by": "logfire.openai",
        "attributes": {"request_data": request_data, "logfire.span_type": "span", "duration": 3.0},
    }
    request = llm(f"{name} request", ask, None, trace=f"{name} a", at=at, ms=20, tokens=None, **common)
    result = llm(f"{name} result", ask, trace=f"{name} b", at=at + 3021, ms=0, **common)
    return [request, replace(result, name="streaming response from 'gpt-4o-mini' took 3.00s")]


def twice(name, *, at=0, nested=True, **facts):
    """One call as a framework and the client's own instrumentation both record it."""
    place = {"parent": name} if nested else {"trace": f"{name} alone"}
    outer = llm(name, at=at, parent="run", by="framework", **facts)
    return [outer, llm(f"{name} inner", at=at + 2, ms=95, by="client", **place, **facts)]


SCENES = {
    "nested duplicate": ([agent("run"), *twice("a")], 1, 10),
    "three deep": ([agent("run"), *twice("a"), llm("sdk", at=3, ms=90, parent="a inner", by="sdk")], 1, 10),
    "nested by one instrumentation": ([llm("a"), llm("b", at=1, ms=90, parent="a")], 1, 10),
    "duplicate in another trace": ([agent("run"), *twice("a", nested=False, reply_id="r1")], 1, 10),
    "the same with no response id": ([agent("run"), *twice("a", nested=False)], 1, 10),
    "a failure in two traces": ([agent("run"), *twice("a", nested=False, tokens=None, error="429")], 1, None),
    "a framework that waits two minutes for a rate limit": (
        [
            llm("a", ms=125_000, by="framework", reply_id="r1"),
            llm("b", at=120_000, ms=4_990, by="client", trace="u", reply_id="r1"),
            llm("another", at=60_000, by="client", trace="v", reply_id="r1"),
        ],
        2,
        20,
    ),
    "a child with its parent's times and an id of its own": (
        [llm("a", reply_id="made up"), llm("b", parent="a", reply_id="r1")],
        1,
        10,
    ),
    "through an http span": (
        [llm("a", by="framework"), span("POST", at=1, ms=98, parent="a"), llm("b", at=2, ms=90, parent="POST", by="c")],
        1,
        10,
    ),
    "split stream": (logfire_stream("s", 0), 1, 10),
    "two split streams at once": (logfire_stream("s", 0) + logfire_stream("z", 1), 2, 20),
    "parallel identical prompts": ([agent("run"), *(llm(f"c{i}", at=i, parent="run") for i in range(3))], 3, 30),
    "the same, each recorded twice": (
        [agent("run"), *(s for i in range(3) for s in twice(f"c{i}", at=i, nested=False, reply_id="same"))],
        3,
        30,
    ),
    "the same, nested": ([agent("run"), *(s for i in range(3) for s in twice(f"c{i}", at=i, reply_id="same"))], 3, 30),
    "a server that repeats one id": ([llm(f"c{i}", at=200 * i, by=f"i{i % 2}", reply_id="1") for i in range(4)], 4, 40),
    "overlapping calls with their own ids": (
        [llm("a", reply_id="1"), llm("b", at=1, ms=50, by="c", reply_id="2")],
        2,
        20,
    ),
    "overlapping calls to two models": ([llm("a"), llm("b", at=1, ms=50, by="c", model="gpt-4o")], 2, 20),
    "alike calls in two processes": (
        [llm("a"), llm("b", at=1, ms=50, by="c", trace="u", resource=OTHER_PROCESS)],
        2,
        20,
    ),
    "retries under one framework span": (
        [
            llm("a", ms=900, by="framework"),
            llm("first", at=1, parent="a", by="client", tokens=None, error="429"),
            llm("second", at=500, parent="a", by="client"),
        ],
        2,
        10,
    ),
    "a wrapper that sums two calls": (
        [llm("a", ms=900, by="w", tokens=(20, 10)), llm("b", at=1, parent="a"), llm("c", at=500, parent="a")],
        2,
        20,
    ),
    "a call made while a stream is read": (
        [llm("a", ms=900, reply_id="1"), llm("b", at=50, parent="a", reply_id="2", tokens=(3, 1))],
        2,
        13,
    ),
    "the same, on a server that repeats one id": (
        [llm("a", ms=900, reply_id="1"), llm("b", at=50, parent="a", reply_id="1", tokens=(3, 1))],
        2,
        13,
    ),
    "totals repeated on parents": (
        [
            agent("run", tokens=(20, 10)),
            agent("helper", parent="run", tokens=(10, 5), ms=300),
            span("step", parent="helper", ms=200),
            llm("a", parent="step"),
            llm("b", at=500, parent="run"),
        ],
        2,
        20,
    ),
    "totals above a lost span": ([agent("run", tokens=(10, 5)), llm("a", at=5, parent="lost")], 1, 10),
    "only the parent has usage": ([agent("run", tokens=(70, 5)), llm("a", parent="run", tokens=None)], 1, 70),
    "one child of two has usage": (
        [agent("run", tokens=(70, 9)), llm("a", parent="run", tokens=None), llm("b", at=200, parent="run")],
        2,
        70,
    ),
    "a stray call that turns out to be another agent's": (
        [
            agent("run", tokens=(80, 10)),
            agent("opaque", parent="run", tokens=(70, 5)),
            span("step", parent="run"),
            llm("a", at=5, parent="step"),
        ],
        1,
        80,
    ),
    "a sub-agent under a tool under a call": (
        [llm("a", ms=900), tool("ask", at=200, ms=500, parent="a"), llm("b", at=250, parent="ask")],
        2,
        20,
    ),
}
