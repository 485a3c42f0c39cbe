import csv
import io
import json
import subprocess
import sys

import pytest

from spanlab.model import Batch, Score
from spanlab.store import open_store
from tests.store.scenes import twice
from tests.support.spans import agent, llm, span_id, tool, trace_id

HOSTILE = "=cmd()\x1b[2J\x9b1m[bold red]\u202e"


@pytest.fixture
def store():
    with open_store() as opened:
        refund = tool("refund", {"order": 7}, parent="run", at=500, ms=250, error="Bank is down")
        opened.add(Batch([agent("run"), *twice("a", ask="Refund order 7", answer="Trying"), refund]))
        yield opened


def test_the_tree(cli, store, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    assert cli("trace", trace_id("t")[:4]).stdout == TREE


def test_json_keeps_duplicates_and_tables_hide_them(cli, store):
    listed = json.loads(cli("spans", "--format", "json", "-t", "LLM").stdout)
    assert [(one["duplicate_of"], one["input_tokens"]) for one in listed] == [(span_id("a"), None), (None, 10)]
    assert listed[1]["messages"] == [{"role": "user", "parts": [{"type": "text", "content": "Refund order 7"}]}]
    assert [line[:8] for line in cli("spans", "-t", "llm").stdout.splitlines()[1:]] == [span_id("a")[:8]]
    assert cli("count").stdout == "4\n"
    totals = json.loads(cli("metrics", "--format", "json").stdout)
    assert [totals[name] for name in ("spans", "traces", "errors", "model_calls", "cost_usd")] == [4, 1, 1, 1, 4.5e-06]


def test_one_span_in_full(cli, store):
    store.save_scores([Score("tone", 0.5, reason="Curt", trace_id=trace_id("t"), span_id=span_id("a"))])
    shown = cli("span", span_id("a")[:6]).stdout
    assert "User\n  Refund order 7\n\nReply\n  Trying\n\nScores\n  tone: 0.50  Curt\n" in shown
    record = json.loads(cli("span", span_id("run"), "--format", "json").stdout)
    assert [child["kind"] for child in record["children"]] == ["llm", "tool"]
    assert record["attributes"]["gen_ai.agent.name"] == "run"


def test_the_extension_picks_the_format(cli, store, project):
    assert cli("traces", "-o", "out/traces.CSV").stderr.startswith("Wrote out")
    [row] = csv.DictReader((project / "out/traces.CSV").read_text(encoding="utf-8").splitlines())
    assert (row["status"], row["input"], row["cost_usd"]) == ("ok", "Refund order 7", "4.5e-06")


def test_users_text_stays_text(cli):
    open_store().add(
        Batch([tool(HOSTILE, {HOSTILE: 1}, HOSTILE, id="x", error=HOSTILE), llm("a", HOSTILE, model=HOSTILE)])
    )
    commands = (
        ["spans"],
        ["traces"],
        ["trace", trace_id("t"), "-v"],
        ["span", span_id("x"), "-v"],
        ["metrics", "--by=model"],
    )
    for words in commands:
        shown = cli(*words).stdout
        assert ("\\x1b[2J" in shown, set(shown) & {"\x1b", "\x9b", "\u202e"}) == (True, set())
    cells = [cell for row in csv.reader(io.StringIO(cli("spans", "--format", "csv").stdout)) for cell in row]
    assert [cell for cell in cells if cell.startswith("=")] == []
    assert json.loads(cli("span", span_id("x"), "--format", "json").stdout)["error"] == HOSTILE


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        ("span ffff", 1, "No span has an id that starts with 'ffff'"),
        ("trace nope", 1, "No trace has an id"),
        ("spans -t lm", 2, "Unknown kind 'lm'"),
        ("spans --since 01/02/2027", 2, "Cannot read the time"),
        ("spans --limit -1", 2, "--limit"),
        ("spans --limt 3", 2, "--limit"),
        ("spans -o x.pdf", 2, "End it in .json, .csv, .txt"),
        ("spans --search ???", 2, "no letters or digits"),
        ("spnas", 2, "Did you mean 'spans'?"),
        ("spans --store .", 1, "is a folder"),
        ("spans --store postgres://u:secret@h/db", 3, "not postgres://."),
        ("spans --store clickhouse://u:sec/ret@h/db", 3, "percent-encoded"),
        ("spans --config none.toml", 3, "does not exist"),
        ("spans --name nobody", 0, "Nothing matches among the 4 spans"),
        ("traces --store other.db", 0, "other.db does not exist"),
    ],
)
def test_one_helpful_line(cli, store, words, code, message):
    result = cli(*words.split())
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (code, "", 1)
    assert message in result.stderr
    assert "sec" not in result.stderr.replace("such", "")


@pytest.mark.parametrize(
    ("words", "code"),
    [("count", 0), ("prune --older-than 1d", 0), ("clear -y", 0), ("trace ab", 1), ("triage", 1), ("export", 1)],
)
def test_a_mistyped_store_is_named(cli, store, project, words, code):
    result = cli(*words.split(), "--store", "typo.db")
    assert (result.exit_code, (project / "typo.db").exists()) == (code, False)
    assert "typo.db does not exist" in result.stderr
    assert "does not exist" not in cli(*words.split(), "--store", store.location).stderr


def test_a_new_store_is_not_blamed_for_a_failed_import(cli, project):
    (project / "rows.csv").write_text("a,b\n")
    result = cli("import", "rows.csv", "--store", "new.db")
    assert (result.exit_code, "does not exist" in result.stderr) == (1, False)


def test_an_empty_list_is_still_json(cli):
    assert (json.loads(cli("spans", "--format", "json").stdout), cli("count").stdout) == ([], "0\n")


def test_clear_asks_first_and_keeps_results_unless_told(cli, store, project):
    results = project / ".spanlab" / "results"
    results.mkdir()
    (results / "summary.json").write_text("{}")
    store.save_scores([Score("tone", 1.0)])
    assert (cli("clear", input="n\n").exit_code, cli("clear").exit_code, store.count()) == (1, 1, 4)
    assert (cli("prune", "--older-than", "2026-12-31").stderr, store.count()) == ("Deleted 0 spans; 4 remain.\n", 4)
    assert (cli("clear", input="y\n").exit_code, store.count(), len(store.scores())) == (0, 0, 1)
    assert (cli("clear", "--all", "--yes").exit_code, store.scores(), list(results.iterdir())) == (0, [], [])


def test_tracing_and_viewing_import_nothing_heavy(store):
    program = f"""
import sys, spanlab
from spanlab.cli.app import app
for words in (["spans"], ["traces"], ["metrics"], ["trace", {trace_id("t")!r}], ["span", {span_id("a")!r}]):
    app(words, standalone_mode=False)
heavy = lambda *names: sorted(name for name in names if name in sys.modules)
viewing = heavy("pydantic", "opentelemetry", "genai_prices", "openai", "urllib.request", "rich")
spanlab.instrument()
spanlab.tool(len)("x")
spanlab.flush()
print(viewing, heavy("pydantic_ai", "pydantic_evals"))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.splitlines()[-1] == "[] []"


TREE = f"""\
Trace {trace_id("t")}  2027-01-01 00:00:00 UTC
ok · 1.00 s · 1 model call · 1 tool call · 10 → 5 tokens · $0.000005

{span_id("run")[:8]}  invoke_agent run        agent  ━━━━━━━━━━━━━━━━━━━━━━━━━━━━━━    1.00 s
{span_id("a")[:8]}  ├─ chat gpt-4o-mini     llm    ━━━                               100 ms  10 → 5  $0.000005
{span_id("refund")[:8]}  └─ execute_tool refund  tool                  ━━━━━━━━           250 ms
               error: Bank is down

Input   Refund order 7
Output  Trying
"""


def test_a_narrow_terminal_keeps_names_whole(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    name = "update_reservation_baggage_allowance"
    with open_store() as store:
        store.add(Batch([agent("bot"), llm("ask", parent="bot"), tool(name, {"order": 7}, "Sent", parent="bot", at=9)]))
    commands = ["trace", trace_id("t")], ["spans"], ["metrics", "--by=step"], ["traces"]
    shown = [cli(*words).stdout for words in commands]
    assert max(len(line) for text in shown for line in text.splitlines()) <= 80
    assert [f"{name} " in text for text in shown[:3]] == [True] * 3
    assert "├─ gpt-4o-mini " in shown[0]
    assert shown[3].split("\n")[0].split() == ["Trace", "Name", "Status", "Time", "Cost", "Input"]


def test_a_late_row_of_a_long_list_is_not_cut(cli):
    with open_store() as store:
        store.add(Batch([agent("a_long_and_early_name"), *(tool("t", id=str(n), at=n + 1) for n in range(200))]))
    assert " agent  invoke_agent a_long_and_early_name " in cli("spans", "-l", "0").stdout.splitlines()[-1]


def test_metrics_explains_its_span_total(cli):
    with open_store() as store:
        store.add(Batch([*twice("own"), llm("verdict", trace="judge", attributes={"spanlab.judge": True})]))
    assert "judge" not in cli("metrics", "--judge-traces").stdout
    explained = "3 (1 of a judge's own or replayed and 1 recording a call again, left out of the other totals)\n"
    assert explained in cli("metrics", "--by", "day").stdout
