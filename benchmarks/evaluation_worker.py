"""Does one piece of evaluation work, and prints what it took as JSON. evaluation.py runs it in an empty folder."""

import json
import resource
import sys
import time
from pathlib import Path

ANSWER = "Order {} left the warehouse today and should arrive on Friday. " * 6
STORED = """
from spanlab.evals import Suite

def mentions_order(ctx) -> bool:
    return "order" in ctx.output.lower()

Suite("replies", [mentions_order], kind="llm")
"""
TASK = """
from spanlab.evals import Suite

Suite("echo", task=lambda text: text.upper(), dataset="cases.jsonl")
"""


def mentions_order(ctx) -> bool:
    return "order" in ctx.output.lower()


def timed(work):
    cpu, wall = time.process_time(), time.perf_counter()
    work()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall, "peak_mb": peak}


def fill(count):
    """Model calls of about 3.6 KB, ten to a trace."""
    from spanlab.model import Batch, RawSpan
    from spanlab.store import open_store

    def message(role, text):
        return {"role": role, "parts": [{"type": "text", "content": text}]}

    history = [message("system", "You answer questions about orders. " * 70)]

    def span(n):
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.request.model": "gpt-4o-mini",
            "gen_ai.input.messages": json.dumps([*history, message("user", f"Where is order {n}? " * 20)]),
            "gen_ai.output.messages": json.dumps([message("assistant", ANSWER.replace("{}", str(n)))]),
            "gen_ai.usage.input_tokens": 700,
            "gen_ai.usage.output_tokens": 80,
        }
        start = 1_790_000_000 * 10**9 + n * 10**9
        return RawSpan(f"{n // 10 + 1:032x}", f"{n + 1:016x}", None, "chat", start, start + 10**8, attributes)

    with open_store() as store:
        for first in range(0, count, 1000):
            store.add(Batch([span(n) for n in range(first, min(first + 1000, count))]))
    return {}


def evaluate(suite, count):
    """The whole command but its imports: reading, scoring, saving, the trend and the reports."""
    import spanlab.cli.running  # noqa: F401
    from spanlab.cli.app import app

    Path("suite.py").write_text(suite, encoding="utf-8")
    words = ["eval", "--suites-path", "suite.py", "--require-all-pass", "-q", "-o", "report.json"]
    took = timed(lambda: app.main(words, standalone_mode=False))
    report = json.loads(Path("report.json").read_text(encoding="utf-8"))
    assert (report["items"], report["passed"]) == (count, True), report["gates"]
    return took | {"cached": report["cached"]}


def run_cases(count):
    rows = (json.dumps({"input": f"case {n}", "expected": f"CASE {n}"}) for n in range(count))
    Path("cases.jsonl").write_text("\n".join(rows), encoding="utf-8")
    return evaluate(TASK, count)


def upstream(count):
    """In memory, with a task that only hands the recorded answer on."""
    from pydantic_evals import Case, Dataset

    async def recorded(answer):
        return answer

    cases = [Case(name=str(n), inputs=ANSWER.replace("{}", str(n))) for n in range(count)]
    dataset, reports = Dataset(name="replies", cases=cases, evaluators=[mentions_order]), []
    took = timed(lambda: reports.append(dataset.evaluate_sync(recorded, progress=False)))
    assert sum(case.assertions["mentions_order"].value for case in reports[0].cases) == count
    return took


if __name__ == "__main__":
    jobs = {"fill": fill, "eval": lambda count: evaluate(STORED, count), "cases": run_cases, "upstream": upstream}
    print(json.dumps(jobs[sys.argv[1]](int(sys.argv[2]))))
