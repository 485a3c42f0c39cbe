"""The parts of the sweep that import spanlab. Each runs in a process of its own, so that the sweep stays small."""

import json
import os
import sys
import time
from itertools import batched
from pathlib import Path

import spanlab
from benchmarks.sweep import inputs
from spanlab.formats import to_otlp_lines
from spanlab.formats.otlp_protobuf_writer import to_otlp_requests
from spanlab.model import Batch, iso_time
from spanlab.wire import write_request

SPANS = {
    "100": lambda: inputs.desk(100),
    "10000": lambda: inputs.desk(10_000),
    "million": lambda: inputs.desk(1_000_000),
    "trace": inputs.long_traces,
    "conversation": inputs.conversation,
    "images": inputs.images,
}


def lines(name):
    """A store's spans as OTLP/JSON lines."""
    for some in batched(SPANS[name](), 4 if name in ("conversation", "images") else 500):
        sys.stdout.buffer.writelines(to_otlp_lines(Batch(some)))


def describe():
    """Prints what the names in braces stand for, and writes the bodies to post."""
    with spanlab.open_store() as store:
        trace, other, *_ = (one for one in store.traces(limit=3) if one.status == "ok")
        call, oldest = trace.model_calls[-1], store.trace_summaries(limit=1, order="start")[0]
        (run,), judged = store.runs(kind="eval", limit=1), store.scores(source="judge", limit=10)
    labels = [f"{score.span_id},{'pass' if number % 3 else 'fail'}\n" for number, score in enumerate(judged)]
    Path("filled.csv").write_text("".join(["id,label\n", *labels]))
    Path("label.json").write_text(json.dumps({"trace_id": trace.trace_id, "passed": True}))
    Path("call.json").write_text(json.dumps(write_request("chat", "other-model", call.prompt)))
    (request,) = to_otlp_requests(Batch(list(inputs.Run(200_000).spans(steps=99))), 2**30)
    Path("spans.pb").write_bytes(request.body)
    facts = {
        "trace": trace.trace_id,
        "other": other.trace_id,
        "span": call.span_id,
        "root": trace.root.span_id,
        "conversation": trace.conversation,
        "run": run.run_id,
        "common": inputs.COMMON_WORD,
        "rare": "t1",
        "middle": iso_time((oldest.start_ns + trace.root.raw.end_ns) // 2),
    }
    print(json.dumps(facts))


def evaluate_each(facts, *expressions):
    """Prints each one's seconds, CPU seconds and peak. A fork for each gives it its own peak, with imports done."""
    from spanlab.evals import evaluate, expect_completed

    names = {"spanlab": spanlab, "evaluate": evaluate, "expect_completed": expect_completed, "is_brief": is_brief}
    for expression in expressions:
        if not (child := os.fork()):
            with spanlab.open_store() as store:
                store.count()
                wall, cpu = time.perf_counter(), time.process_time()
                eval(expression, json.loads(facts) | names | {"store": store})
                print(time.perf_counter() - wall, time.process_time() - cpu, end=" ", flush=True)
            os._exit(0)
        _, status, usage = os.wait4(child, 0)
        assert status == 0, expression
        print(usage.ru_maxrss / 1e3, flush=True)


def is_brief(ctx) -> bool:
    return len(ctx.output) < 300


if __name__ == "__main__":
    {"lines": lines, "describe": describe, "evaluate": evaluate_each}[sys.argv[1]](*sys.argv[2:])
