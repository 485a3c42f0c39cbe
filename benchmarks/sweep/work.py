"""What the sweep times, in order. A name in braces stands for something in the store: see `worker.describe`.

A leading `*` marks a further pass over the whole store, which is left out at a million spans.
"""

SUITE = """
from spanlab.evals import Suite

def is_brief(ctx) -> bool:
    return len(ctx.output) < 300

Suite("replies", [is_brief], kind="llm")
"""
PROGRAM = """
import spanlab

@spanlab.tool
def ask(question):
    return question

if __name__ == "__main__":
    for number in range(100):
        ask(number)
"""

# These leave the scores and runs that the pages show.
SCORING = ["eval", "judge --judge judge-model"]

COMMANDS = [
    "spans",
    "spans --search {common}",
    "spans --search {rare}",
    "spans --errors --tags team-3",
    "spans --sort cost",
    "spans --limit 0",
    "*spans --limit 0 --format json",
    "*spans --limit 0 --format csv",
    "traces",
    "traces --limit 0",
    "span {span}",
    "span {root} --format json",
    "trace {trace}",
    "trace {trace} --format json",
    "diff {trace} {other}",
    "count",
    "metrics --by model",
    "triage",
    "*triage --limit 0 -o triage.html",
    "dashboard --export page.html",
    "doctor",
    "eval --suite replies",  # unchanged since the first
    "evals",
    "evals {run}",
    "evals {run} -o run.html",
    "label -o labels.csv",
    "label filled.csv",
    "calibrate",
    "replay {span} --model other-model",
    "pin {trace} --call program:ask --live-tools -o test_pinned.py",
    "dataset --limit 100 -o some.yaml",
    "*dataset -o calls.yaml",
    "*dataset --level run -o runs.json",
    "export --trace {trace} -o trace.jsonl",
    "export",
    "*export --endpoint {receiver}",
    "*copy --from spans.db --to copy.db",
]

PYTHON = [
    "store.spans(limit=20)",
    "store.traces(limit=20)",
    "store.span(span)",
    "store.trace(trace)",
    "store.metrics(by='model')",
    "store.scores(trace_id=trace)",
    "store.score_stats()",
    "*sum(1 for _ in store.iter_spans())",
    "*sum(1 for _ in store.iter_traces())",
    "*spanlab.read_spans('input.jsonl')",
    "spanlab.to_dataset(store.spans(kind='llm', limit=100))",
    "spanlab.score(store.spans(kind='llm', limit=100), [is_brief])",
    "evaluate(store.trace(trace), expect_completed())",
]

ROUTES = [
    "/",
    "/?search={common}",
    "/traces",
    "/traces?order=-cost",
    "/spans",
    "/spans?search={common}",
    "/conversations",
    "/conversation?id={conversation}",
    "/triage",
    "/traces/{trace}",
    "/traces/{trace}/spans/{span}",
    "/traces/{trace}/case",
    "/diff?a={trace}&b={other}",
    "/evals",
    "/evals/{run}",
    "/evals/diff?a={run}&b={run}",
    "/label",
    "/static/style.css",
    "/api/traces",
    "/api/traces/{trace}",
    "/api/spans",
    "/api/spans/{span}",
    "/api/conversations",
    "/api/metrics?by=day",
    "/api/runs",
    "/api/runs/{run}",
    "/api/scores",
    "/api/diff?a={trace}&b={other}",
    "/api/triage",
]

# Each with its body's file and type.
POSTS = {
    "/api/labels": ("label.json", "application/json"),
    "/v1/traces": ("spans.pb", "application/x-protobuf"),
}

CHANGING = ["run -- {python} program.py", "prune --older-than {middle}", "clear --yes"]
