"""One library's tool decorator in a process of its own, for `decorators.py`.

Each line of input asks for a round of that many calls. The answer is the CPU of one call, in microseconds: on the
caller's thread, and on all threads until the spans are stored.
"""

import json
import sys
import time


def search(query: str, limit: int = 5) -> dict:
    return {"query": query, "hits": [{"title": "Refunds", "text": "Refunds take five working days. " * 6}]}


def use_spanlab(_sink):
    import spanlab

    spanlab.instrument()
    return spanlab.tool(search), spanlab.flush


def use_logfire(sink):
    import os

    os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{sink}/v1/traces"
    import logfire

    logfire.configure(send_to_logfire=False, console=False)
    return logfire.instrument(record_return=True)(search), logfire.force_flush


def use_treval(_sink):
    import treval

    return treval.tool(search), lambda: True


def main(library, sink):
    tool, flush = globals()[f"use_{library}"](sink)
    for line in sys.stdin:
        calls = int(line)
        caller, everything = time.thread_time(), time.process_time()
        for number in range(calls):
            tool(f"How long does the refund of order {number} take?", limit=3)
        caller = time.thread_time() - caller
        if not flush():
            sys.exit(f"{library} did not write all its spans")
        everything = time.process_time() - everything
        print(json.dumps({"caller": caller / calls * 1e6, "stored": everything / calls * 1e6}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
