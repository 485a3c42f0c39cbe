"""Stores for the dashboard's tests, and the address of every page that such a store has."""

import json
import re
from html.parser import HTMLParser
from types import SimpleNamespace
from urllib.parse import urlencode

from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.function import FunctionModel

import spanlab
from spanlab.evals import Judge
from spanlab.model import Batch, Event, Score
from tests.support import spans

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
HOSTILE = (
    "\"'></template></script></title></textarea></svg><script>window.owned=1</script>"
    '<img class="owned" src="/owned" onerror="window.owned=1"><a class="owned" href="javascript:window.owned=1">x</a>'
    "{{7*7}}\x00\x1b[31m\u202e"
)
HOSTILE_NAME = HOSTILE.replace("\x00", "")
"""For a metric, whose name is typed into code or a command."""


def hostile_trace(name, text=HOSTILE, at=0):
    """The text is in every field that a page shows."""
    parts = [
        {"type": "text", "content": text},
        {"type": "reasoning", "content": text},
        {"type": "tool_call", "id": text, "name": text, "arguments": {text: text}},
        {"type": "blob", "modality": "image", "mime_type": "image/png", "content": PIXEL},
        {"type": "blob", "modality": "image", "mime_type": f"image/png{text}", "content": text},
        {"type": "uri", "modality": "image", "uri": "/owned.png"},
        {"type": "uri", "modality": "image", "uri": "javascript:window.owned=1"},
        {"type": text, text: text},
    ]
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "id": text, "response": text}]}
    said = {
        "gen_ai.system_instructions": json.dumps(parts[:1]),
        "gen_ai.input.messages": json.dumps([{"role": text, "parts": parts}, result, {"role": "user", "parts": parts}]),
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": text, "description": text}]),
        "gen_ai.response.finish_reasons": ["length"],
    }
    about = {"gen_ai.conversation.id": text, "spanlab.tags": [text], "spanlab.interrupt": text, text: text}
    under = {"trace": name, "parent": f"{name} root"}
    return [
        spans.agent(
            text, id=f"{name} root", trace=name, at=at, attributes=about, events=(Event(text, 1, {text: text}),)
        ),
        spans.llm(f"{name} call", answer=f"{name} {text}", model=text, at=at + 1, attributes=said, **under),
        *(
            spans.tool(text, {text: text}, text, id=f"{name} {n}", at=at + 200 + n, error=text, **under)
            for n in range(3)
        ),
    ]


def add_hostile(store):
    store.add(Batch([*hostile_trace("first"), *hostile_trace("second", at=5000)]))
    store.save_scores([Score(HOSTILE_NAME, 0.0, False, reason=HOSTILE, trace_id=spans.trace_id("first"))])


def evaluate(store, text="Is helpful", items=12):
    """Two judged runs of the newest traces and a comparison, with `text` as the criterion, a reason and a variant."""

    def judged(leniency):
        def answer(messages, _):
            score = 9 if len(str(messages[-1].parts[-1].content)) % 4 < leniency else 2
            return ModelResponse(parts=[TextPart(json.dumps({"reason": f"{text}: {score}", "score": score}))])

        judge = Judge(text, model=FunctionModel(answer, model_name=f"referee-{leniency}"))
        return spanlab.score(traces, [judge, brief], name="support", store=store).run_id

    def brief(ctx) -> bool:
        return len(str(ctx.output)) < 250

    def echoes(ctx) -> bool:
        return ctx.output == ctx.inputs

    traces = store.traces(limit=items)
    before, after = judged(4), judged(2)
    cases = [f"{number} {text}" for number in range(12)]
    variants = {"echo": lambda asked: asked, text: lambda asked: asked if asked < "2" else asked.upper()}
    result = spanlab.compare(cases, variants, evaluators=[echoes], runs=2, seed=1, store=store)
    return SimpleNamespace(before=before, after=after, comparison=result)


def addresses(store, runs):
    first, second = store.traces(limit=2)
    conversation = store.conversations(limit=1)[0].conversation
    return {
        "overview": "/",
        "traces": "/traces",
        "spans": "/spans",
        "conversations": "/conversations",
        "conversation": "/conversation?" + urlencode({"id": conversation}),
        "trace": f"/traces/{first.trace_id}",
        "call": f"/traces/{first.trace_id}?span={first.spans[min(len(first.spans) - 1, 6)].span_id}",
        "diff": f"/diff?a={first.trace_id}&b={second.trace_id}",
        "triage": "/triage?" + urlencode({"score": store.scores()[0].name}),
        "evals": "/evals",
        "run": f"/evals/{runs.after}",
        "two-runs": f"/evals/diff?a={runs.before}&b={runs.after}",
        "comparison": f"/evals/{runs.comparison.run_id}",
        "label": "/label",
    }


class Parsed(HTMLParser):
    """A page's elements as (tag, attributes), and its text with white space collapsed."""

    def __init__(self, markup):
        super().__init__()
        self.elements, self._text = [], []
        self.feed(markup)
        self.text = " ".join(" ".join(self._text).split())

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.lasttag not in ("script", "style"):
            self._text.append(data)

    def values(self, attribute, tag=None):
        return [found[attribute] for name, found in self.elements if attribute in found and tag in (None, name)]

    def assert_inert(self):
        """None of the hostile text became an element, a handler or an address."""
        assert [tag for tag, _ in self.elements].count("script") == 1
        assert "owned" not in self.values("class")
        assert not [name for _, found in self.elements for name in found if name.startswith("on") or name == "style"]
        assert all(address.startswith(("data:image/png;base64,", "/static/")) for address in self.values("src"))
        assert all(re.match("#|/(?!/|owned)", address) for address in self.values("href", "a"))
