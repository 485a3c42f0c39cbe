"""What the sweep times, in order, under the titles of the table's rows.

A name in braces stands for something in the store: see `worker.describe`.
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
CASES = """
from spanlab.evals import Suite, case

echo = Suite("echo", task=lambda question: question)

@case(echo, input="Hello")
def test_echo(response):
    assert response == "Hello"
"""
FILES = {"evals/replies.py": SUITE, "program.py": PROGRAM, "cases.py": CASES}

# These leave the scores and runs that the pages show.
FIRST_EVAL = "`eval`, the first time", "eval"
JUDGING = "`judge`, 20 calls", "judge --judge judge-model --force"

COMMANDS = {
    "`spans`, `traces`: one page, with any filter": [
        "spans",
        "spans --search {common}",
        "spans --search {rare}",
        "spans --errors --tags team-3",
        "traces",
    ],
    "`spans --sort cost`": ["spans --sort cost"],
    "`span`, `trace`, `export --trace`": [
        "span {span}",
        "span {root} --format json",
        "trace {trace}",
        "trace {trace} --format json",
        "export --trace {trace} -o trace.jsonl",
    ],
    "`diff`": ["diff {trace} {other}"],
    "`count`, `metrics`, `doctor`": ["count", "metrics --by model", "doctor"],
    "`spans --limit 0`, in any format": [
        "spans --limit 0",
        "*spans --limit 0 --format json",
        "*spans --limit 0 --format csv",
    ],
    "`traces --limit 0`": ["traces --limit 0"],
    "`triage`, `dashboard --export`": ["triage", "*triage --limit 0 -o triage.html", "dashboard --export page.html"],
    "`eval`, unchanged": ["eval --suite replies"],
    "`evals`, with or without a run": ["evals", "evals {run}", "evals {run} -o run.html"],
    "`label`, `calibrate`": ["label -o labels.csv", "label filled.csv", "calibrate"],
    "`replay`, `pin`": [
        "replay {span} --model other-model",
        "pin {trace} --call program:ask --live-tools -o test_pinned.py",
    ],
    "`dataset --limit 100`": ["dataset --limit 100 -o some.yaml"],
    "`dataset`": ["*dataset -o calls.yaml", "*dataset --level run -o runs.json"],
    "`export`, to a file or a receiver": ["export", "*export --endpoint {receiver}"],
    "`copy`": ["*copy --from spans.db --to copy.db"],
}

PYTHON = {
    "Python: 20 spans or traces": ["store.spans(limit=20)", "store.traces(limit=20)"],
    "Python: one span or trace, or `evaluate` on it": [
        "store.span(span)",
        "store.trace(trace)",
        "store.scores(trace_id=trace)",
        "evaluate(store.trace(trace), expect_completed())",
    ],
    "Python: `metrics`, `score_stats`": ["store.metrics(by='model')", "store.score_stats()"],
    "Python: `to_dataset` or `score`, 100 calls": [
        "spanlab.to_dataset(store.spans(kind='llm', limit=100))",
        "spanlab.score(store.spans(kind='llm', limit=100), [is_brief])",
    ],
    "Python: `iter_spans`, `iter_traces`": [
        "*sum(1 for _ in store.iter_spans())",
        "*sum(1 for _ in store.iter_traces())",
    ],
    "Python: `read_spans`": ["*spanlab.read_spans('input.jsonl')"],
}

ROUTES = {
    "HTTP: the overview, totals": ["/", "/api/metrics?by=day"],
    "HTTP: the overview of a common word": ["/?search={common}"],
    "HTTP: one page of a list": [
        "/traces",
        "/traces?order=-cost",
        "/spans",
        "/spans?search={common}",
        "/conversations",
        "/evals",
        "/api/traces",
        "/api/spans",
        "/api/conversations",
        "/api/runs",
        "/api/scores",
    ],
    "HTTP: one span, trace or conversation": [
        "/traces/{trace}",
        "/traces/{trace}/spans/{span}",
        "/traces/{trace}/case",
        "/conversation?id={conversation}",
        "/api/traces/{trace}",
        "/api/spans/{span}",
    ],
    "HTTP: two traces, triage": [
        "/diff?a={trace}&b={other}",
        "/api/diff?a={trace}&b={other}",
        "/triage",
        "/api/triage",
    ],
    "HTTP: one run, the labelling queue": ["/evals/{run}", "/api/runs/{run}", "/label"],
    "HTTP: two runs side by side": ["/evals/diff?a={run}&b={run}"],
}

POSTS = {"HTTP: a label, 100 spans, a gateway call": ["/api/labels", "/v1/traces", "/v1/chat/completions"]}
BODIES = {
    "/api/labels": ("label.json", "application/json"),
    "/v1/traces": ("spans.pb", "application/x-protobuf"),
    "/v1/chat/completions": ("call.json", "application/json"),
}

# These read no stored span, so only a store's size could matter to them.
ADDING = {
    "`run`": ["run -- {python} program.py"],
    "`test run`, `compare`, one case": ["test run cases.py", "compare -p Hello -m one,other -r 1 --judge judge-model"],
}

DELETING = {
    "`prune`, half the store": ["prune --older-than {middle}"],
    "`clear`, the other half": ["clear --yes"],
}
