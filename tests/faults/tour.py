"""Every way in and every way out, with planted keys and hostile text in all that goes in."""

import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import httpx2

from spanlab.formats import to_otlp_json
from spanlab.model import Batch, Link, LogRecord, Resource, Scope
from spanlab.store import open_store
from tests.faults.programs import python
from tests.faults.texts import HOSTILE, key, planted, shapeless
from tests.support import pages
from tests.support.collector import Collector, Serve
from tests.support.gateway import Gateway
from tests.support.provider import Provider, Turn
from tests.support.spans import EPOCH_NS, span_id, trace_id

PLANTED = Path(__file__).parent / "planted"
SHOP = "tests.faults.planted.shop"
TABLES = "txt", "json", "csv"
REPORTS = {"json": "json", "junit": "xml", "markdown": "md", "html": "html"}


def reply(request):
    """A refusal quotes the key that it was sent, as real providers' do."""
    if request.json["messages"][-1]["content"] == "Refuse":
        return Turn(status=400, error=f"{planted('refusal')} with {request.headers['authorization'][7:]}")
    if request.json["model"] == "referee":
        return json.dumps({"reason": planted("verdict"), "score": len(request.body) % 10})
    return planted("reply")


def foreign(name):
    """What another tool sends, with a log record."""
    resource = Resource({"service.name": planted("service"), "db.password": shapeless("resource")})
    link = Link(trace_id("other"), span_id("other"), {"note": key("link")})
    more = {"resource": resource, "scope": Scope(planted("scope")), "links": (link,), "trace_state": key("state")}
    spans = [replace(raw, **more) for raw in pages.hostile_trace(name, planted("foreign"))]
    body, attributes = {"content": planted("logbody")}, {"note": key("logattribute")}
    log = LogRecord(spans[1].trace_id, spans[1].span_id, EPOCH_NS, "gen_ai.user.message", body, attributes, resource)
    return Batch(spans), Batch([], [log])


class Tour:
    """Runs in the project. What users write themselves is in ../given, and all else is spanlab's doing."""

    def __init__(self, command, patch):
        self._command, self._given = command, Path("../given")
        self.said, self.pages, self.sent = {}, {}, b""
        self._given.mkdir()
        with Provider(default=reply) as provider, Collector() as collector, Collector(*[(503, {}, b"")] * 99) as down:
            settings = provider.environment | {"OPENAI_API_KEY": shapeless("environment"), "SPANLAB_JUDGE": "referee"}
            settings["OTEL_RESOURCE_ATTRIBUTES"] = f"note={key('variable')}"
            settings["OTEL_EXPORTER_OTLP_HEADERS"] = f"x-team={shapeless('otlp')}"
            for name, value in settings.items():
                patch.setenv(name, value)
            self.trace(down)
            self.take_in(provider)
            self.evaluate()
            self.look()
            self.browse()
            self.run("export", "--endpoint", collector.url)
            self.sent = repr([collector.spans, collector.logs]).encode()
            self.run("export", "--endpoint", f"http://me:{shapeless('endpoint')}@127.0.0.1:{collector.port}")

    def run(self, *words, codes=(0,)):
        done = self._command(*words)
        assert (done.code in codes, "Traceback" in done.err) == (True, False), (words, done)
        self.said[ascii(shlex.join(map(str, words)))[:80]] = done.out + done.err

    def in_each(self, formats, name, *words, codes=(0,)):
        for extension in formats:
            self.run(*words, *(["-v"] if extension == "txt" else ["-o", f"out/{name}.{extension}"]), codes=codes)

    def reported(self, name, *words):
        reports = [f"--report={kind}=out/{name}.{extension}" for kind, extension in REPORTS.items()]
        self.run(*words, "-v", *reports, codes=(0, 5))

    def given(self, name, text):
        (self._given / name).write_text(text, encoding="utf-8")
        return self._given / name

    def trace(self, collector):
        done = python("-m", SHOP, OTEL_EXPORTER_OTLP_ENDPOINT=f"{collector.url}/?token={shapeless('forward')}")
        assert done.code == 0, done.err
        self.said["the program"] = done.out + done.err

    def take_in(self, provider):
        lines = [to_otlp_json(part).decode() for part in foreign("imported")]
        bad = [{"name": "x", "span_id": "1", "start": planted("badline")}, {"prompt": planted("row"), "output": "x"}]
        self.run("import", self.given("foreign.jsonl", "\n".join(lines)))
        self.run("import", self.given("bad.jsonl", "\n".join(map(json.dumps, bad))), codes=(1,))
        with Gateway("--upstream", provider.url) as gateway:
            headers = {"authorization": f"Bearer {shapeless('gateway')}", "x-spanlab-tags": key("gatewaytag")}
            for said in planted("proxied"), "Refuse":
                body = {"model": "gpt-5-mini", "messages": [{"role": "user", "content": said}]}
                httpx2.post(f"{gateway.url}/chat/completions?key={key('gatewayurl')}", json=body, headers=headers)
        self.said["gateway"] = gateway.messages

    def evaluate(self):
        cases = [{"name": f"{n} {planted('case')}", "inputs": planted("inputs")} for n in range(2)]
        cases.append({"inputs": key("unnamed"), "metadata": {"note": planted("casenote")}})
        cases = [case | {"expected_output": planted("answer")} for case in cases]
        dataset = self.given("cases.json", json.dumps({"name": planted("dataset"), "cases": cases}))
        suites = PLANTED / "suites.py"
        self.reported("eval", "eval", "--suites-path", suites)
        self.run("eval", "--suites-path", suites, "--suite", "tasks", "-o", "out/eval.csv", codes=(5,))
        self.reported("test", "test", "run", suites)
        candidates = "--candidate", f"{SHOP}:echo", "--candidate", f"{SHOP}:crash"
        self.reported("compare", "compare", "--dataset", dataset, *candidates, "--save-baseline", "out/variants.json")
        agent = shlex.join([sys.executable, "-c", "import sys; sys.exit(sys.argv[1])", key("command")])
        self.reported("agents", "compare", "-p", planted("prompt"), "-r", 1, "--agent", agent, "--agent", "cat")
        self.reported("ab", "ab", planted("prompt"), "--model-a", "one", "--model-b", "two", "-r", 1)
        self.reported("replay", "replay", "runs.jsonl", "--candidate", f"{SHOP}:echo")
        self.reported("judge", "judge", "-c", planted("criterion"), "--save-baseline", "out/baseline.json")
        self.run("label", "-o", "out/sheet.csv")
        with open_store() as store:
            judged = store.scores(run_id=store.runs(limit=1)[0].run_id)
        labels = ({"id": score.span_id, "label": not score.passed, "note": planted("note")} for score in judged)
        self.run("label", self.given("labels.jsonl", "\n".join(map(json.dumps, labels))))
        self.in_each(("txt", "json"), "calibrate", "calibrate")
        self.run("label", self.given("bad.csv", f"id,label\n{key('badlabel')},{key('badlabel')}\n"), codes=(1,))

    def look(self):
        with open_store() as store:
            own = store.traces(name="answer")[0]
            run = store.runs(kind="eval")[-1].run_id
        call, other = own.spans[-1].span_id, trace_id("imported")
        for name in "spans", "traces":
            self.in_each(TABLES, name, name, "-l", 0, "--judge-traces")
        self.run("spans")
        self.run("traces")
        for by in "model", "name", "tag":
            self.in_each(("txt", "csv"), by, "metrics", "--by", by)
        for name, found in ("span", call), ("span", span_id("imported call")), ("trace", other):
            self.in_each(("txt", "json"), found, name, found)
        self.in_each(("txt", "json"), "diff", "diff", own.trace_id, other)
        self.in_each(("txt", "json", "html"), "triage", "triage")
        self.in_each(TABLES, "history", "evals")
        self.in_each(TABLES, "run", "evals", run)
        self.in_each(("txt", "html"), "resent", "replay", call, "--input", planted("resent"))
        self.run("spans", "--search", HOSTILE)
        self.run("doctor", codes=(0, 1))
        self.run("dashboard", "--export", "out/dashboard.html")
        self.run("dataset", "-o", "out/cases.yaml", "--tool-calls")
        self.run("export", "-o", "out/export.jsonl")
        self.run("pin", own.trace_id, "--call", f"{SHOP}:answer", "-o", "out/test_pinned.py")

    def browse(self):
        """Sends spans and a label to the receiver, then follows one link of each shape from the first page on."""
        token = shapeless("token")
        with Serve(SPANLAB_TOKEN=token) as serve, httpx2.Client(base_url=serve.url, timeout=60) as web:
            web.headers.update({"authorization": f"Bearer {token}", "content-type": "application/json"})
            for path, part in zip(("/v1/traces", "/v1/logs"), foreign("received"), strict=True):
                assert web.post(path, content=to_otlp_json(part)).status_code == 200
            bad = {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": planted("badbody")}]}]}]}
            assert web.post("/v1/traces", json=bad).status_code == 400
            label = {"trace_id": trace_id("received"), "passed": False, "note": planted("webnote")}
            assert web.post("/api/labels", json=label).is_success
            waiting = ["/", "/label", f"/traces/{trace_id('received')}", "/api/scores", "/api/runs", "/api/spans"]
            for address in waiting:
                answer = web.get(address)
                assert answer.status_code < 500, address
                if "html" in answer.headers["content-type"]:
                    links = pages.Parsed(answer.text).values("href", "a")
                    known = {link.partition("?")[0] for link in waiting}
                    found = {link.partition("?")[0]: link for link in links if link.startswith("/")}
                    new = [link for path, link in found.items() if path not in known and "/spans/" not in path]
                    waiting += new[:12]
                self.pages[address] = answer
            for path in "/traces", "/spans", "/api/spans":
                self.pages[f"a search of {path}"] = web.get(path, params={"search": HOSTILE}).raise_for_status()
        self.said["serve"] = serve.messages
