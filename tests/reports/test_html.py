import base64
import hashlib
import json
import re
from dataclasses import replace

import pytest

import spanlab
from spanlab.model import Batch
from spanlab.model.comparison import CallReplay, CallResult
from spanlab.model.report import RunReport, SuiteReport
from spanlab.reports.html import replay_page, run_page
from spanlab.reports.html.traces import TraceView
from spanlab.reports.html.values import shown
from spanlab.store import to_traces
from tests.support import corpus, pages, spans
from tests.support.pages import HOSTILE, PIXEL, Parsed


@pytest.fixture
def store():
    with spanlab.open_store() as opened:
        yield opened


def standalone(markup):
    """Parses a page, after checking that it is inert and that its policy admits just its own script and styles."""
    page = Parsed(markup)
    page.assert_inert()
    inline = [re.search(f"<{tag}>(.*?)</{tag}>", markup, re.DOTALL)[1] for tag in ("script", "style")]
    script, style = (base64.b64encode(hashlib.sha256(text.encode()).digest()).decode() for text in inline)
    assert page.values("content")[0].startswith(
        f"default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}';"
    )
    assert {f"t{link[1:33]}" for link in page.values("href", "a") if link != "#"} <= set(page.values("id", "template"))
    return page


def export(cli, project, *options):
    done = cli("dashboard", "--export", "out/report.html", *options)
    return done, standalone((project / "out/report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("<b>", "&lt;b&gt;"),
        (None, ""),
        ("a" * 205, "a" * 200 + '<em class="cut">… and 5 more characters</em>'),
        ({"<": "a" * 80}, '<code class="json">{\n  <i>&#34;&lt;&#34;</i>: &#34;' + "a" * 80 + "&#34;\n}</code>"),
        ("[" + "9" * 80 + "]", "[" + "9" * 80 + "]"),
    ],
)
def test_values_are_escaped_indented_and_cut(value, expected):
    assert shown(value, 200) == expected


def test_the_waterfall_places_each_step_and_skips_second_records_of_a_call():
    made = [
        spans.agent("bot"),
        spans.llm("outer", parent="bot", at=100, ms=500, by="framework"),
        spans.llm("inner", parent="outer", at=100, ms=500, by="client"),
        spans.tool("look", {"city": "Oslo"}, parent="bot", at=750, ms=250, error="Down"),
    ]
    steps = TraceView(*to_traces(Batch(made))).steps
    assert [(s.level, s.classes, s.label, s.hint, s.left, s.width, s.parent) for s in steps] == [
        (1, "agent d0", "bot", "", 0, 100, True),
        (2, "llm d1", "gpt-4o-mini", "Hello", 10, 50, False),
        (2, "tool d1 failed", "look", "Down", 75, 25, False),
    ]


def test_the_export_takes_the_selection_and_says_when_it_is_capped(cli, store, project):
    assert cli("dashboard", "--export", "report.html").exit_code == 1
    assert cli("dashboard", "--export", "spans.db").exit_code == 2
    assert not [*project.glob("report.html"), *project.glob("spans.db")]
    store.add(Batch([spans.llm(f"c{n}", f"Question {n}", trace=n, at=n, model=f"m{n % 2}") for n in range(6)]))
    done, page = export(cli, project, "--model", "m1")
    assert (page.values("data-row"), done.stderr.count("\n")) == ([spans.trace_id(n) for n in (5, 3, 1)], 1)
    assert "Capped" not in page.text
    assert "Question 4" not in page.text
    done, page = export(cli, project, "-l", 2)
    assert "Capped: this file holds the newest 2 of 6 matching traces" in page.text
    assert done.stderr.splitlines()[1] in page.text


def test_the_export_stops_at_its_size_limit(cli, store, project, monkeypatch):
    monkeypatch.setattr("spanlab.reports.html.traces.MOST_CHARACTERS", 1)
    pages.add_hostile(store)
    _, page = export(cli, project)
    assert "the newest 1 of 2 matching traces, and the totals cover all that match. No more fit" in page.text
    assert set(page.values("src")) == {f"data:image/png;base64,{PIXEL}"}


def test_the_export_does_not_repeat_a_conversations_history_for_each_call(cli, store, project):
    def said(n):
        return {"role": ("user", "assistant")[n % 2], "parts": [{"type": "text", "content": f"{'x' * 400} turn {n}."}]}

    def call(n):
        history = {"gen_ai.input.messages": json.dumps([said(turn) for turn in range(2 * n + 1)])}
        return spans.llm(f"c{n}", parent="bot", at=n, attributes=history)

    store.add(Batch([spans.agent("bot"), *map(call, range(30))]))
    assert export(cli, project)[1].text.count(" turn 2.") == 2


@pytest.mark.parametrize("name", ["vercel-ai-7", "openinference-langchain"])
def test_the_export_has_a_panel_for_every_span(cli, store, project, name):
    store.add(corpus.batch(name))
    held = set(export(cli, project)[1].values("id", "template"))
    assert {key[1:] for key in held if key[0] == "p"} == {span.span_id for span in corpus.batch(name).spans}


def test_run_and_comparison_reports_stand_alone_with_hostile_text(cli, store, project):
    pages.add_hostile(store)
    runs = pages.evaluate(store, pages.HOSTILE_NAME)
    cli("evals", runs.after, "-o", "run.html")
    page = standalone((project / "run.html").read_text(encoding="utf-8"))
    assert page.text.index("Failures") < page.text.index("first \"'></template>")
    page = standalone(runs.comparison.to_html())
    assert page.text.count("🏆") == 1
    assert "1 echo 🏆 winner 1.00 0.00 0.76–1.00 1.00" in page.text
    assert page.text.count("Open the trace") == 48


def test_a_report_with_only_some_scores_still_shows_failures_and_says_so(store):
    store.add(Batch([spans.llm(f"c{n}", answer=f"Answer {n}", trace=n) for n in range(4)]))

    def odd(ctx) -> bool:
        return ctx.output[-1] in "123"

    report = spanlab.score(store.spans(), [odd])
    passing = [score for score in report.scores if score.passed]
    page = standalone(run_page(RunReport.from_json(report.as_json()), passing[:1], (), ()))
    assert "Failures fail odd Hi 0.00 Input Hi Output Answer 0" in page.text
    assert "This file holds 2 of the run's 4 scores." in page.text


def test_no_trophy_without_evidence():
    def same(ctx) -> bool:
        return ctx.output == ctx.inputs

    result = spanlab.compare(
        ["a", "b"], {"same": lambda x: x, "loud": lambda x: x.replace("a", "A")}, evaluators=[same]
    )
    text = standalone(result.to_html()).text
    assert "same highest mean" in text
    assert "🏆" not in text


def test_a_replay_shows_both_sides_and_the_diff():
    old, new = (CallResult(HOSTILE, HOSTILE, said, (), 5.0, 3, 4, None, None, "a" * 32, "b" * 16) for said in "xy")
    page = standalone(replay_page(CallReplay("run", old, new, False, ("---", "+++", "-x", "+y"))))
    assert "The output changed." in page.text
    assert [name for name in page.values("class") if name in ("added", "removed")] == ["removed", "added"]


def test_the_export_holds_little_of_a_long_history_and_no_large_image(cli, store, project):
    flat = {"openinference.span.kind": "LLM", "llm.model_name": "m"}
    for n in range(101):
        flat[f"llm.input_messages.{n}.message.role"] = ("user", "assistant")[n % 2]
        flat[f"llm.input_messages.{n}.message.content"] = f"Turn {n}."
    photo = {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "AAAA" * 400_000}
    shown = {"gen_ai.input.messages": json.dumps([{"role": "user", "parts": [photo]}])}
    long = replace(spans.llm("long", trace="long"), attributes=flat)
    store.add(Batch([long, spans.llm("photo", attributes=shown)]))
    _, page = export(cli, project)
    assert re.findall(r"Turn (\d+)\.", page.text.partition("earlier messages")[2])[:21] == list(
        map(str, range(80, 101))
    )
    assert "This file holds the last 20." in page.text
    assert "llm.model_name" in page.text
    assert "llm.input_messages" not in page.text
    assert "image/png, too large for this file" in page.text
    assert not page.values("src")


def test_a_report_shows_what_report_evaluators_found():
    table = {"type": "table", "title": "By topic", "columns": ["topic", "share"], "rows": [[HOSTILE[:20], "half"]]}
    report = RunReport("run", "eval", "2027-01-01T00:00:00Z", 1, suites={"s": SuiteReport(analyses=(table,))})
    text = Parsed(run_page(report, [], [], [])).text
    assert all(shown in text for shown in ("s: By topic", "share", HOSTILE[:20], "half"))
