import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from starlette.testclient import TestClient

import spanlab
from spanlab.evals import load_dataset
from spanlab.model import Batch, Run, Score
from spanlab.server import create_app
from spanlab.server.dashboard import routes
from spanlab.web import Access
from tests.support import corpus, pages, spans
from tests.support.pages import HOSTILE, Parsed

ORDER = spans.trace_id("order 0")


@pytest.fixture
def store():
    with spanlab.open_store() as opened:
        yield opened


@pytest.fixture
def web(store):
    return TestClient(create_app(store), base_url="http://127.0.0.1")


@pytest.fixture
def orders(store):
    """Five traces a minute apart. The later ones are shorter, and the last has a failed tool."""
    for n in range(5):
        at = {"trace": f"order {n}", "at": 60_000 * n}
        about = {"gen_ai.conversation.id": f"chat/{n % 2}"}
        made = [
            spans.agent("shop", id=f"shop {n}", ms=5000 - 100 * n, attributes=about, **at),
            spans.llm(f"call {n}", f"Where is order {n}?" + " Refund it." * (n == 2), parent=f"shop {n}", **at),
            spans.tool("track", {"n": n}, "late", id=f"tool {n}", parent=f"shop {n}", error="Lost" * (n == 4), **at),
        ]
        store.add(Batch(made))


def listed(answer):
    ids = {spans.trace_id(f"order {n}"): n for n in range(5)}
    return [ids[row] for row in Parsed(answer.text).values("data-row")]


def test_an_empty_store_shows_how_to_send_a_trace_and_is_not_created(web, store):
    for path in ("/", "/traces", "/spans", "/conversations", "/triage"):
        assert "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1 " in Parsed(web.get(path).text).text
    assert "No runs yet" in web.get("/evals").text
    assert web.get("/api/traces").json() == {"traces": [], "next": None}
    assert not Path(store.location).exists()


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("", [4, 3, 2, 1, 0]),
        ("order=-duration&limit=2", [0, 1]),
        ("order=-duration&limit=2&offset=4", [4]),
        ("search=REFUND", [2]),
        ("errors=1&kind=Tool&model=", [4]),
        ("errors=false&conversation=chat/1", [3, 1]),
        ("since=2027-01-01T00:01&until=2027-01-01T00:03", [2, 1]),
        ("name=nobody", []),
    ],
)
def test_the_address_holds_a_lists_filters_order_and_page(web, orders, parameters, expected):
    assert listed(web.get(f"/traces?{parameters}")) == expected


def test_paging_and_sorting_keep_the_filters(web, orders):
    links = Parsed(web.get("/traces?kind=llm&limit=2&offset=2").text).values("href", "a")
    assert {"/traces?kind=llm&limit=2", "/traces?kind=llm&limit=2&offset=4"} < set(links)
    for path in ("/traces", "/spans"):
        sorting = [link for link in Parsed(web.get(f"{path}?kind=llm").text).values("href", "a") if "order=" in link]
        assert len(sorting) >= 8
        assert {(web.get(link).status_code, "kind=llm" in link) for link in sorting} == {(200, True)}


def test_the_overview_adds_up_and_each_period_links_to_its_traces(web, orders):
    page = Parsed(web.get("/").text)
    assert "Traces 5 15 spans Model calls 5 each counted once Errors 1 7% of spans Tokens 75 50 in, 25 out" in page.text
    assert "By tool Name Calls Errors Mean time track 5 1 100 ms" in page.text
    assert "Jan 01 00:04:00\nmodel calls: 1\nerrors: 1" in page.values("data-tip")
    assert listed(web.get([link for link in page.values("href", "a") if "since=" in link][-1])) == [4]


def test_a_large_selections_counts_come_from_totals_and_not_from_the_sample(web, store, monkeypatch):
    monkeypatch.setattr("spanlab.reports.html.overview.SAMPLE", 10)
    store.add(Batch([spans.llm(f"c{n}", trace=n, at=36_000 * n) for n in range(200)]))
    page = Parsed(web.get("/").text)
    assert [tip for tip in page.values("data-tip") if "calls" in tip] == [
        f"Jan 01 0{h}:00\nmodel calls: 100" for h in "01"
    ]
    assert "from a sample" in page.text


def test_the_api_gives_what_the_commands_do(web, orders, cli):
    call, other = spans.span_id("call 0"), spans.trace_id("order 1")
    pairs = {
        f"traces/{ORDER[:8]}": ("trace", ORDER),
        f"spans/{call}": ("span", call),
        f"spans/{call}?trace={ORDER}": ("span", call),
        "metrics?by=model": ("metrics", "--by", "model"),
        f"diff?a={ORDER}&b={other}": ("diff", ORDER, other),
        "triage": ("triage",),
    }
    for path, command in pairs.items():
        assert web.get(f"/api/{path}").json() == json.loads(cli(*command, "--format", "json").stdout)
    for name in ("traces", "spans"):
        first = web.get(f"/api/{name}?kind=llm&limit=3").json()
        rest = web.get(first["next"]).json()
        assert first[name] + rest[name] == json.loads(cli(name, "-t", "llm", "--format", "json").stdout)
        assert rest["next"] is None
    found = web.get("/api/conversations").json()["conversations"]
    assert [(one["conversation"], one["traces"], one["errors"]) for one in found] == [
        ("chat/0", 3, 1),
        ("chat/1", 2, 0),
    ]


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("traces?since=yesterday-ish", 400, "Cannot read the time 'yesterday-ish'"),
        ("traces?order=colour", 400, "Cannot sort by 'colour'"),
        ("spans?limit=100000", 400, "limit must be a whole number from 1 to 1,000."),
        ("spans?offset=-1", 400, "offset must be a whole number"),
        ("spans?search=%22*", 400, "holds no letters or digits"),
        ("traces/ffff", 404, "No trace has an id that starts with 'ffff'"),
        ("traces/" + "z" * 32, 404, "No trace has an id that starts with"),
        ("diff", 400, "The parameter a is missing."),
        ("triage?score=x", 404, "No score is named 'x'"),
    ],
)
def test_a_bad_request_gets_one_clear_line(web, orders, path, status, message):
    page, api = web.get(f"/{path}"), web.get(f"/api/{path}")
    assert (page.status_code, api.status_code) == (status, status)
    assert message in Parsed(page.text).text
    assert message in api.json()["error"]


def test_a_run_or_a_call_downloads_as_a_dataset_case(web, orders, project):
    for parameters in ("", f"?span={spans.span_id('call 0')}"):
        (project / "case.yaml").write_bytes(web.get(f"/traces/{ORDER}/case{parameters}").content)
        (case,) = load_dataset(project / "case.yaml").cases
        assert (case.inputs, case.expected_output) == ("Where is order 0?", "Hello")
    assert web.get(f"/traces/{ORDER}/case?span={spans.span_id('tool 0')}").status_code == 422


def test_a_trace_that_grows_is_read_again(web, orders, store):
    assert len(Parsed(web.get(f"/traces/{ORDER}").text).values("aria-level")) == 3
    store.add(Batch([spans.tool("late", trace="order 0", parent="tool 0", at=10)]))
    assert sorted(Parsed(web.get(f"/traces/{ORDER}").text).values("aria-level")) == ["1", "2", "2", "3"]
    store.clear()
    assert web.get(f"/traces/{ORDER}").status_code == 404


def test_a_long_alignment_is_paged_and_links_to_its_first_divergence(web, store):
    for name in "ab":
        steps = [spans.tool("look", {"n": n}, name * (n == 7), id=f"s{n}", trace=name, at=200 * n) for n in range(9)]
        store.add(Batch(steps))
    page = Parsed(web.get("/diff", params={"a": spans.trace_id("a"), "b": spans.trace_id("b"), "limit": 5}).text)
    assert (page.text.count(" same "), "first" in page.values("id")) == (5, False)
    (link,) = [link for link in page.values("href", "a") if link.endswith("#first")]
    assert "8 look 7 look 7 changed Output - a + b" in Parsed(web.get(link).text).text


def test_the_latest_label_of_a_trace_is_the_one_shown(web, orders):
    for passed in (True, False):
        assert (
            web.post("/api/labels", json={"trace_id": ORDER[:8], "passed": passed, "note": "Rude"}).status_code == 201
        )
    page = Parsed(web.get(f"/traces/{ORDER}").text)
    assert (page.values("aria-pressed"), page.text.count("Rude")) == (["false", "true"], 1)
    saved = web.get("/api/scores?source=human").json()["scores"]
    assert [(one["name"], one["trace_id"], one["passed"]) for one in saved] == [
        ("human", ORDER, p) for p in (False, True)
    ]


@pytest.mark.parametrize(
    ("request_parts", "status"),
    [
        ({"headers": {"origin": "http://elsewhere.example"}}, 403),
        ({"headers": {"sec-fetch-site": "cross-site"}}, 403),
        ({"headers": {"host": "elsewhere.example"}}, 403),
        ({"headers": {"content-type": "text/plain"}}, 415),
        ({"json": {"trace_id": ORDER, "passed": "false"}}, 400),
        ({"json": {"trace_id": ORDER, "passed": True, "note": "x" * 70_000}}, 413),
        ({"json": {"trace_id": ORDER, "passed": True, "span_id": "0"}}, 404),
    ],
)
def test_a_write_from_another_site_or_a_bad_one_saves_nothing(web, orders, store, request_parts, status):
    assert (
        web.post("/api/labels", **{"json": {"trace_id": ORDER, "passed": True}} | request_parts).status_code == status
    )
    assert store.scores() == []


def test_every_route_needs_the_token(store):
    web = TestClient(create_app(store, Access(token="sesame")), base_url="http://127.0.0.1")
    answers = {web.request(min(route.methods), re.sub("{.*?}", "a", route.path)).status_code for route in routes(store)}
    assert answers == {401}
    assert web.get("/traces?token=sesame").status_code == 200


def test_the_queue_hides_the_judge_and_feeds_calibrate(web, store, cli):
    store.add(corpus.batch("pydantic-ai-v5"))
    runs = pages.evaluate(store, items=4)
    judged = {score.trace_id: score for score in store.scores(run_id=runs.after, source="judge") if not score.skipped}
    for _ in judged:
        page = Parsed(web.get("/label").text)
        assert "Is helpful: " not in page.text.partition("How the judge agrees")[0]
        item = json.loads(page.values("data-item")[0])
        web.post("/api/labels", json=item | {"passed": judged[item["trace_id"]].passed}).raise_for_status()
    assert (
        "Nothing is left to label. How the judge agrees with you Agreement 100%" in Parsed(web.get("/label").text).text
    )
    (measured,) = json.loads(cli("calibrate", "--format", "json").stdout)["judges"]
    assert (measured["labels"], measured["agreement"]) == (len(judged), 1)


def test_runs_their_trends_and_two_side_by_side(web, orders, store):
    def run(*passing):
        def right(ctx) -> bool:
            return any(f"order {n}" in ctx.inputs for n in passing)

        return spanlab.score(store.traces(), [right], store=store, force=True).run_id

    before, after = run(0, 1, 2, 3), run(0, 4)
    store.save_run(Run("0123", "eval", 0))
    history = Parsed(web.get("/evals").text)
    assert [tip.splitlines()[1] for tip in history.values("data-tip")] == [
        "score: 0.80 (0.38–0.96)",
        "score: 0.40 (0.12–0.77)",
    ]
    assert [row["result"] for row in web.get("/api/runs").json()["runs"]] == ["failed", "failed", "unfinished"]
    assert web.get(f"/api/runs/{after}").json()["overall_score"] == 0.4
    assert "has not finished" in web.get("/evals/0123").text
    assert re.findall("(pass|fail) right Where", Parsed(web.get(f"/evals/{after}").text).text) == 3 * ["fail"] + 2 * [
        "pass"
    ]
    both = Parsed(web.get(f"/evals/diff?a={after}&b={before}&sorted=1").text).text
    assert "right cannot tell 0.80 0.40 −0.40" in both
    assert re.findall(r"→ (\d)\.00 right", both) == ["0", "0", "0", "1"]


def test_hostile_text_stays_text_on_every_page(web, store):
    pages.add_hostile(store)
    for name, address in pages.addresses(store, pages.evaluate(store, pages.HOSTILE_NAME)).items():
        answer = web.get(address)
        assert answer.status_code == 200, name
        assert answer.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")
        page = Parsed(answer.text)
        page.assert_inert()
        assert "</script>" in page.text, name
    Parsed(web.get("/traces", params={"search": HOSTILE, "since": HOSTILE, "kind": HOSTILE}).text).assert_inert()


def test_viewing_imports_no_evaluation_library(store):
    store.add(corpus.batch("pydantic-ai-v5"))
    pages.add_hostile(store)
    program = f"""
import sys, spanlab, spanlab.server
from starlette.testclient import TestClient
web = TestClient(spanlab.server.create_app(spanlab.open_store()), base_url="http://127.0.0.1")
assert "jinja2" not in sys.modules
assert all(web.get(address).is_success for address in {list(pages.addresses(store, pages.evaluate(store)).values())})
print([name for name in ("pydantic_evals", "pydantic_ai") if name in sys.modules])"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


@pytest.mark.parametrize(("order", "expected"), [("", "cba"), ("name", "abc"), ("-traces", "bca"), ("end", "abc")])
def test_conversations_sort_by_a_column(web, store, order, expected):
    def turn(at, name):
        return spans.llm(f"call {at}", trace=at, at=at * 1000, attributes={"gen_ai.conversation.id": name})

    store.add(Batch([turn(at, name) for at, name in enumerate("abbbcc")]))
    listed = web.get("/api/conversations", params={"order": order}).json()["conversations"]
    page = Parsed(web.get("/conversations", params={"order": order}).text)
    assert [row["conversation"] for row in listed] == page.values("data-row") == list(expected)
    assert page.values("aria-sort") == ["ascending" if order[:1].isalpha() else "descending"]
    assert "/conversations?order=-cost" in page.values("href")


def test_the_api_refuses_a_misspelt_filter(web, orders):
    answer = web.get("/api/traces?erors=1")
    assert (answer.status_code, answer.json()) == (400, {"error": "There is no parameter 'erors'."})


def test_a_withdrawn_label_is_no_verdict_in_triage(web, store):
    store.add(Batch([spans.agent("bot")]))
    about = {"source": "human", "trace_id": spans.trace_id("t")}
    store.save_scores([Score("tone", 0.0, False, **about)])
    assert web.get("/api/triage?score=tone").json()["failed"] == 1
    assert Parsed(web.get(f"/traces/{spans.trace_id('t')}").text).values("aria-pressed") == ["false", "false"]
    store.save_scores([Score("tone", skipped=True, **about)])
    assert web.get("/api/triage?score=tone").json()["judged"] == 0
